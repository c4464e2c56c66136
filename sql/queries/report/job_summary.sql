-- One row per job and metric: the last target date of its forecasts, and its lead model's scores.
with extent as (
    select
        job, metric, count(distinct location) as series,
        max(target_date) as target_date, max(target_time) as target_time
    from internal.latest
    group by all
),

lead_scores as (
    from model_scores
    join internal.job_metrics using (job, metric)
    where model = lead_model
    qualify row_number() over (partition by job, metric order by n desc, mode desc) = 1
)

select
    job, metric, job_metrics.lead_model, coalesce(series, 0) as series,
    target_date, target_time, job_metrics.time_zone,
    mode, n, relative_wis, coverage_95
from internal.job_metrics
left join extent using (job, metric)
left join lead_scores using (job, metric)
order by job, metric;
