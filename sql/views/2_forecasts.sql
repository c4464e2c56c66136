create or replace view issued_forecasts as
select
    run_id, mode, job, model, metric, location, as_of, last_observed, target_date, steps,
    quantiles[12] as median,
    quantiles[7] as lower_50,
    quantiles[17] as upper_50,
    quantiles[2] as lower_95,
    quantiles[22] as upper_95,
    flag, has_real_revisions, superseded_by, mean,
    as_of_time, last_observed_time, target_time
from internal.issued;

create or replace view forecasts as
select
    run_id, mode, job, model, metric, location, as_of, last_observed, target_date, steps,
    median, lower_50, upper_50, lower_95, upper_95, flag, has_real_revisions, mean,
    as_of_time, last_observed_time, target_time
from issued_forecasts
where superseded_by is null;

create or replace view forecast_quantiles as
select
    run_id, mode, job, model, metric, location, as_of, target_date,
    unnest($levels) as quantile,
    unnest(quantiles) as value,
    as_of_time, target_time
from internal.issued
where superseded_by is null;

create or replace view latest_forecasts as
select
    run_id, mode, job, model, metric, location,
    coalesce(names.name, location) as location_name,
    as_of, last_observed, target_date, steps,
    quantiles[12] as median,
    quantiles[7] as lower_50,
    quantiles[17] as upper_50,
    quantiles[2] as lower_95,
    quantiles[22] as upper_95,
    flag, has_real_revisions,
    timezone(time_zone, now())::date
        - case frequency when 'month' then last_day(last_observed) else last_observed end
        > stale_after as is_stale,
    mean, as_of_time, last_observed_time, target_time
from internal.latest
join internal.job_metrics using (job, metric, frequency)
left join internal.locations as names using (metric, location);

create or replace view forecast_errors as
select
    run_id, mode, job, model, metric, location, as_of, target_date, steps, observed, median,
    median - observed as error,
    (median - observed) ** 2 as squared_error,
    wis::double as wis,
    log_wis::double as log_wis,
    in_50, in_95, as_of_time, target_time
from internal.errors;

create or replace view fits as
select run_id, mode, job, model, metric, location, as_of, status, reason, as_of_time
from internal.attempts
where superseded_by is null;

create or replace view lag_effects as
select
    run_id, mode, job, model, metric, location, as_of,
    name as driver,
    position as lag,
    position is null as is_long_run,
    value as effect,
    std_error, p_value, lower_95, upper_95, as_of_time
from internal.findings
where kind = 'effect';

create or replace view lag_correlations as
select
    run_id, mode, job, model, metric, location, as_of,
    name as driver, position as lag, date, value as correlation, as_of_time, "time"
from internal.findings
where kind = 'correlation';

create or replace view feature_importance as
select
    run_id, mode, job, model, metric, location, as_of,
    name as feature, value as importance, as_of_time
from internal.findings
where kind = 'importance';

create or replace view model_parameters as
select
    run_id, mode, job, model, metric, location, as_of,
    name as parameter, label, position, value, as_of_time
from internal.findings
where kind = 'parameter';

create or replace view ensemble_weights as
select
    run_id, mode, job, as_of,
    label as member, position as steps, value as weight, as_of_time
from model_parameters
where parameter = 'weight' and model = 'ensemble';
