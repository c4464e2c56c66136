-- What each row and column means is in dictionary/.

-- One row is what the settings said of a metric when its values were last let in.
create table internal.metrics (
    metric varchar not null,
    frequency varchar not null,
    kind varchar not null,
    unit varchar
);

-- One row is a structural break: a series changed its unit, frequency or kind.
create table internal.breaks (
    metric varchar not null,
    location varchar not null,
    -- The day on which its stored values were withdrawn; null if they still hold.
    changed_on date,
    -- The first date on the new scale, where the download also had dates on the old one.
    starts_on date,
    -- The forecasts up to this one are on the old scale.
    last_forecast_id bigint not null
);

-- Checksums of a source's settings and files at its last pull, and when an ended one is next due.
alter table internal.sources add column pulled_settings varchar;
alter table internal.sources add column pulled_files varchar;
alter table internal.sources add column next_pull_on date;

-- A forecast that was issued without a mean gets the one that its quantiles imply.
alter table internal.issued add column mean double;
update internal.issued set mean = list_dot_product(quantiles::double[], [
    0.01648, 0.01983, 0.03649, 0.05102, 0.05042, 0.05023, 0.05015, 0.05011, 0.05009,
    0.05008, 0.05007, 0.05006, 0.05007, 0.05008, 0.05009, 0.05011, 0.05015, 0.05023,
    0.05042, 0.05102, 0.03649, 0.01983, 0.01648
]::double[]);
create or replace table internal.latest as
from internal.issued semi join internal.latest using (forecast_id);

-- One row is a target date of a series' newest live forecast, with its value on every path.
create table internal.paths (
    job varchar not null,
    model varchar not null,
    metric varchar not null,
    location varchar not null,
    as_of date not null,
    target_date date not null,
    paths double[200] not null
);

-- One row counts a place's stays of one length: those that have ended, and those that have not.
create table internal.stay_lengths (
    metric varchar not null,
    location varchar not null,
    nights integer not null,
    discharged bigint not null,
    still_in bigint not null
);

create table capacity_outlook (
    job varchar not null,
    metric varchar not null,
    location varchar not null,
    location_name varchar not null,
    as_of date not null,
    status varchar not null,
    probability_ever_full double,
    first_likely_date date,
    likely_by_date date,
    expected_days_full double,
    last_observed date not null,
    last_value double,
    capacity double,
    lowest_capacity double,
    full_at double not null,
    beds_needed double,
    note varchar
);

create table bed_plan (
    job varchar not null,
    metric varchar not null,
    location varchar not null,
    location_name varchar not null,
    as_of date not null,
    target_date date not null,
    capacity double,
    beds_needed double not null,
    beds_short double,
    is_beyond_capacity boolean,
    target_occupancy double not null,
    confidence double not null,
    note varchar
);

-- One row is a target date under a scenario.
create table internal.scenarios (
    scenario varchar not null,
    job varchar not null,
    metric varchar not null,
    location varchar not null,
    location_name varchar not null,
    target_date date not null,
    median double not null,
    lower_50 double not null,
    upper_50 double not null,
    lower_95 double not null,
    upper_95 double not null,
    mean double not null,
    capacity double,
    probability_full double,
    beds_needed double,
    assumption varchar
);

create table forecast_changes (
    job varchar not null,
    metric varchar not null,
    location varchar not null,
    location_name varchar not null,
    as_of date not null,
    previous_as_of date not null,
    first_date date not null,
    last_date date not null,
    previous double not null,
    current double not null,
    change double not null,
    from_new_values double not null,
    from_revisions double not null,
    from_plan double not null,
    from_settings double not null
);

create table location_totals (
    job varchar not null,
    metric varchar not null,
    total varchar not null,
    location varchar not null
);

-- One row is a configured scenario, in a planner's words.
create table internal.scenario_terms (scenario varchar not null, terms varchar not null);

-- One row is a series, as queries/report/outlook.sql gave it in the newest run.
create table internal.outlook (
    job varchar not null,
    metric varchar not null,
    location varchar not null,
    location_name varchar not null,
    model varchar not null,
    frequency varchar not null,
    unit varchar,
    as_of date not null,
    last_observed date not null,
    last_value double,
    target_date date not null,
    flag varchar,
    median double not null,
    lower_95 double not null,
    upper_95 double not null,
    change double,
    recent_level double,
    coming_level double,
    rise double,
    is_stale boolean,
    is_late boolean not null,
    status varchar,
    probability_ever_full double,
    first_likely_date date,
    likely_by_date date,
    capacity double,
    lowest_capacity double,
    full_at double,
    note varchar
);
