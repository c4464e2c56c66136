-- A job's latest forecasts of $metrics, with their paths and each series' last value.
select
    latest.metric, latest.location, latest.target_date, latest.as_of, last_observed,
    actuals.value as last_value, run_id, latest.model, steps, flag, mean, quantiles, paths.paths,
    latest.as_of_time, last_observed_time, latest.target_time
from internal.latest
left join internal.paths
    on paths.job = latest.job
    and paths.model = latest.model
    and paths.metric = latest.metric
    and paths.location = latest.location
    and paths.as_of = latest.as_of
    and paths.as_of_time is not distinct from latest.as_of_time
    and paths.target_date = latest.target_date
    and paths.target_time is not distinct from latest.target_time
left join internal.recent_actuals as actuals
    on actuals.job = latest.job
    and actuals.metric = latest.metric
    and actuals.location = latest.location
    and actuals.date = last_observed
    and actuals."time" is not distinct from last_observed_time
where latest.job = $job and list_contains($metrics::varchar[], latest.metric)
order by latest.metric, latest.location, latest.target_date, latest.target_time;
