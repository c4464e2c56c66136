-- Each location of one job's metric, with its latest live forecast and paths if it has them.
with locations as (
    select job, metric, location, stale_after, max(value) as largest
    from internal.recent_actuals
    join internal.job_metrics using (job, metric)
    where job = $job and metric = $metric
    group by all
)

select
    location, as_of, last_observed, target_date, quantiles, paths.paths, flag, largest,
    $day::date - last_observed > stale_after as is_stale
from locations
left join internal.latest using (job, metric, location)
left join internal.paths using (job, model, metric, location, as_of, target_date)
order by location, target_date;
