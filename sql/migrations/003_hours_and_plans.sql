-- What each row and column means is in dictionary/.

-- A period shorter than a day has its instant beside its local date. Other rows have null.
alter table runs add column as_of_time timestamptz;
alter table observation_history add column "time" timestamptz;
alter table observation_history add column as_of_time timestamptz;
alter table observation_history add column replaced_at timestamptz;
alter table quarantine add column "time" timestamptz;
alter table internal.sources add column newest_time timestamptz;
alter table internal.sources add column due_at timestamptz;
alter table internal.breaks add column starts_at timestamptz;
alter table internal.recent_actuals add column "time" timestamptz;
alter table internal.issued add column as_of_time timestamptz;
alter table internal.issued add column last_observed_time timestamptz;
alter table internal.issued add column target_time timestamptz;
alter table internal.latest add column as_of_time timestamptz;
alter table internal.latest add column last_observed_time timestamptz;
alter table internal.latest add column target_time timestamptz;
alter table internal.errors add column as_of_time timestamptz;
alter table internal.errors add column target_time timestamptz;
alter table internal.attempts add column as_of_time timestamptz;
alter table internal.attempts add column last_observed_time timestamptz;
alter table internal.findings add column as_of_time timestamptz;
alter table internal.findings add column "time" timestamptz;

alter table runs add column is_hourly boolean default false;

-- One row counts the patients who had been at a location for at least so long, at one instant.
create table internal.elapsed_stays (
    metric varchar not null,
    location varchar not null,
    "time" timestamptz not null,
    at_least_4_hours double not null,
    at_least_24_hours double not null
);

-- Format 1 stored the complete text of a rejected row, including columns that no setting names.
update quarantine
set "row" = null
where run_id in (select run_id from runs where code_version like '0.1%');

create table adjustment_history (
    adjustment varchar not null,
    job varchar not null,
    author varchar not null,
    reason varchar not null,
    created_at timestamp not null,
    withdrawn_at timestamp,
    withdrawn_by varchar,
    metric varchar,
    locations varchar[],
    from_date date not null,
    until date not null,
    factor double,
    "offset" double
);

-- One row is a component of a median, in a series' latest live forecast.
create table internal.components (
    job varchar not null,
    metric varchar not null,
    location varchar not null,
    as_of date not null,
    target_date date not null,
    component varchar not null,
    value double not null,
    as_of_time timestamptz,
    target_time timestamptz
);

-- This table is a cache, which is recomputed while it is empty.
truncate internal.outlook;
alter table internal.outlook add column as_of_time timestamptz;
alter table internal.outlook add column last_observed_time timestamptz;
alter table internal.outlook add column target_time timestamptz;
alter table internal.outlook add column first_likely_time timestamptz;
alter table internal.outlook add column likely_by_time timestamptz;
alter table internal.outlook add column time_zone varchar;

alter table internal.paths add column as_of_time timestamptz;
alter table internal.paths add column target_time timestamptz;
alter table capacity_risk add column as_of_time timestamptz;
alter table capacity_risk add column target_time timestamptz;
alter table bed_plan add column as_of_time timestamptz;
alter table bed_plan add column target_time timestamptz;
alter table internal.scenarios add column target_time timestamptz;
alter table capacity_outlook add column as_of_time timestamptz;
alter table capacity_outlook add column last_observed_time timestamptz;
alter table capacity_outlook add column first_likely_time timestamptz;
alter table capacity_outlook add column likely_by_time timestamptz;
alter table forecast_changes add column as_of_time timestamptz;
alter table forecast_changes add column previous_as_of_time timestamptz;
alter table forecast_changes add column first_time timestamptz;
alter table forecast_changes add column last_time timestamptz;

-- One row is a scenario, with the run that first gave its current rows.
create table internal.scenario_runs (
    scenario varchar primary key,
    checksum varchar not null,
    run_id varchar not null
);

create table daily_peaks (
    job varchar not null,
    metric varchar not null,
    location varchar not null,
    location_name varchar not null,
    as_of date not null,
    target_date date not null,
    peak double not null,
    peak_lower_80 double not null,
    peak_upper_80 double not null,
    peak_time timestamptz not null,
    midnight double,
    capacity double,
    probability_full double,
    beds_needed double not null,
    as_of_time timestamptz
);

create table staffing_plan (
    staffing varchar not null,
    job varchar not null,
    metric varchar not null,
    location varchar not null,
    location_name varchar not null,
    as_of date not null,
    target_date date not null,
    shift varchar not null,
    shift_start timestamptz not null,
    shift_end timestamptz not null,
    demand double not null,
    staff_needed double not null,
    staff_rostered double,
    staff_short double,
    staff_hours double not null,
    note varchar,
    as_of_time timestamptz
);

create table period_plan (
    job varchar not null,
    scenario varchar,
    metric varchar not null,
    location varchar not null,
    location_name varchar not null,
    as_of date not null,
    period varchar not null,
    period_start date not null,
    period_end date not null,
    total double not null,
    total_lower_80 double not null,
    total_upper_80 double not null,
    total_last_year double,
    observed_days integer not null,
    peak double not null,
    peak_date date not null,
    capacity double,
    beds_needed double,
    cost double,
    cost_lower_80 double,
    cost_upper_80 double,
    note varchar,
    as_of_time timestamptz
);

create table staff_establishment (
    staffing varchar not null,
    job varchar not null,
    scenario varchar,
    metric varchar not null,
    location varchar not null,
    location_name varchar not null,
    as_of date not null,
    period varchar not null,
    period_start date not null,
    period_end date not null,
    weekly_hours double not null,
    leave double not null,
    contract_hours double not null,
    establishment double not null,
    as_of_time timestamptz
);

create table discharge_plan (
    job varchar not null,
    metric varchar not null,
    location varchar not null,
    location_name varchar not null,
    as_of date not null,
    target_date date not null,
    target_patients double not null,
    expected_arrivals double not null,
    expected_discharges double not null,
    discharges_needed double not null,
    discharges_needed_upper_80 double not null,
    as_of_time timestamptz,
    target_time timestamptz
);
