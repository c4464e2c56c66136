-- A lead model's scores on its recent targets and on its earlier ones.
-- A date that was both backtested and forecast live counts once.
with errors as not materialized (
    select *, hash(as_of_time, target_time) as instants from internal.errors
),

scored as (
    select
        job, metric, as_of, target_date, lead.wis, lead.log_wis, lead.in_95,
        baseline.wis as baseline_wis,
        max(target_date) over (partition by job, metric) - target_date
            < case frequency when 'month' then 85 when 'week' then 28 else 14 end as is_recent
    from errors as lead
    join internal.job_metrics using (job, metric, frequency)
    join (from errors where model = $baseline) as baseline
        using (mode, job, metric, frequency, location, as_of, target_date, instants)
    where lead.model = lead_model
    qualify mode = max(mode) over (partition by job, metric, as_of)
),

periods as (
    select
        job, metric, is_recent,
        sum(wis) / nullif(sum(baseline_wis), 0) as relative_wis,
        avg(log_wis) as log_wis,
        avg(in_95::int) as coverage_95
    from scored
    group by all
    having count(*) >= $forecasts and count(distinct as_of) >= $dates
)

select
    job, metric,
    recent.relative_wis as recent_relative_wis,
    earlier.relative_wis as earlier_relative_wis,
    recent.log_wis / nullif(earlier.log_wis, 0) as error_ratio,
    recent.coverage_95 as recent_coverage,
    earlier.coverage_95 as earlier_coverage
from periods as recent
join periods as earlier using (job, metric)
where recent.is_recent and not earlier.is_recent
order by all;
