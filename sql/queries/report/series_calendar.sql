-- One row per series in `requested`, with the constants that the other series_* queries share.
-- To reduce size, they encode a label as a `step`: units of `step_seconds` since `start`.
with series as (
    select
        job, metric, location, frequency, as_of, as_of_time,
        model = 'adjusted' as is_adjusted,
        if(model = 'adjusted', lead_model, model) as model,
        -- Four significant digits, for values that are plotted but never printed.
        greatest(0, 3 - floor(log10(greatest(max(abs(quantiles[22])), 1e-9))))::int as decimals
    from internal.latest
    join internal.job_metrics using (job, metric, frequency)
    semi join requested using (job, metric, location)
    group by all
)

select
    series.*,
    min(coalesce(epoch("time"), epoch(date))) as start,
    case frequency
        when 'day' then 86400
        when 'week' then 7 * 86400
        when 'month' then 365.25 / 12 * 86400
        else 3600
    end::double as step_seconds,
    is_year_plan
from series
join internal.recent_actuals using (job, metric, location)
join requested using (job, metric, location)
group by all;
