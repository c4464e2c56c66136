-- Tables that users query are in `main`; those behind the views are in `internal`.
-- What each row and column means is in dictionary.toml.

create table runs (
    run_id varchar primary key,
    mode varchar not null,
    as_of date not null,
    is_replay boolean not null,
    is_simulated boolean not null,
    status varchar not null,
    started_at timestamp not null,
    finished_at timestamp,
    time_zone varchar not null,
    code_version varchar not null
);

create table notices (
    run_id varchar not null,
    kind varchar not null,
    subject varchar not null,
    message varchar not null,
    is_failure boolean not null
);

create table observation_history (
    metric varchar not null,
    location varchar not null,
    date date not null,
    value double not null,
    as_of date not null,
    replaced_on date
);

create table validation_results (
    run_id varchar not null,
    source varchar not null,
    expectation varchar not null,
    is_passed boolean not null,
    failed_rows bigint not null,
    checked_rows bigint not null
);

create table quarantine (
    run_id varchar not null,
    source varchar not null,
    metric varchar,
    location varchar,
    date date,
    line bigint,
    "row" varchar,
    reason varchar not null,
    is_current boolean not null
);

create table model_scores (
    mode varchar not null,
    job varchar not null,
    metric varchar not null,
    model varchar not null,
    n bigint not null,
    mae double,
    rmse double,
    msfe double,
    wis double,
    log_wis double,
    relative_wis double,
    coverage_50 double,
    coverage_95 double
);

create table capacity_risk (
    job varchar not null,
    metric varchar not null,
    location varchar not null,
    location_name varchar not null,
    as_of date not null,
    target_date date not null,
    capacity double not null,
    capacity_date date,
    full_at double not null,
    probability_full double not null
);

-- One row is a location's newest name.
create table internal.locations (
    metric varchar not null,
    location varchar not null,
    name varchar not null
);

-- One row is a configured source, and the last download of it that was let in.
create table internal.sources (
    source varchar not null,
    run_id varchar not null,
    status varchar not null,
    reason varchar,
    stale_after integer not null,
    fingerprint varchar,
    download_ends date,
    metrics varchar[],
    locations varchar[],
    warnings varchar[],
    loaded_on date,
    newest_date date,
    newest_period_end date
);

-- One row is a metric of a configured job.
create table internal.job_metrics (
    job varchar not null,
    metric varchar not null,
    frequency varchar not null,
    unit varchar,
    lead_model varchar not null,
    stale_after integer not null,
    time_zone varchar not null,
    locations varchar[]
);

-- One row is a recent value at its job's frequency.
create table internal.recent_actuals (
    job varchar not null,
    metric varchar not null,
    location varchar not null,
    date date not null,
    value double not null
);

create sequence internal.forecast_ids;

-- One row is a forecast as issued. Only `superseded_by` is ever set afterwards.
create table internal.issued (
    forecast_id bigint not null default nextval('internal.forecast_ids'),
    run_id varchar not null,
    mode varchar not null,
    job varchar not null,
    model varchar not null,
    metric varchar not null,
    location varchar not null,
    as_of date not null,
    frequency varchar not null,
    last_observed date not null,
    target_date date not null,
    steps integer not null,
    quantiles double[23] not null,
    flag varchar,
    has_real_revisions boolean not null,
    superseded_by varchar
);

-- A copy of each series' newest live forecast by its lead model, so that reading it is quick.
create table internal.latest as from internal.issued limit 0;

-- One row is a standing forecast against the truth as now known.
create table internal.errors (
    forecast_id bigint not null,
    run_id varchar not null,
    mode varchar not null,
    job varchar not null,
    model varchar not null,
    metric varchar not null,
    location varchar not null,
    as_of date not null,
    frequency varchar not null,
    target_date date not null,
    steps integer not null,
    observed double not null,
    median double not null,
    wis float not null,
    log_wis float,
    in_50 boolean not null,
    in_95 boolean not null
);

-- One row is an attempt at a series by a model.
create table internal.attempts (
    run_id varchar not null,
    mode varchar not null,
    job varchar not null,
    model varchar not null,
    metric varchar not null,
    location varchar not null,
    as_of date not null,
    last_observed date,
    was_stale boolean not null,
    status varchar not null,
    reason varchar,
    superseded_by varchar
);

-- One row is what a model's newest live fit was given, if that fit succeeded.
create table internal.fingerprints (
    job varchar not null,
    model varchar not null,
    fingerprint varchar not null
);

-- One row is something that a model learned. `kind` says which columns it uses.
create table internal.findings (
    run_id varchar not null,
    mode varchar not null,
    job varchar not null,
    model varchar not null,
    metric varchar,
    location varchar,
    as_of date not null,
    kind varchar not null,
    name varchar not null,
    label varchar,
    position integer,
    date date,
    value double,
    std_error double,
    p_value double,
    lower_95 double,
    upper_95 double
);

-- One row is a view, macro or table that a snapshot took from the workspace's views folder.
create table internal.user_objects (kind varchar not null, name varchar not null);
