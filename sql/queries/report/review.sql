-- One row per series: the forecasts that were published for its last $days days, against outcomes.
-- The published forecast is the adjusted one where there is one, and otherwise the lead model's.
with errors as (
    select
        mode, job, metric, location, target_date, observed, median, in_95, model,
        model = lead_model as is_lead,
        coalesce(epoch(as_of_time), epoch(as_of)) as origin,
        coalesce(epoch(target_time), epoch(target_date)) as target
    from internal.errors
    join internal.job_metrics using (job, metric, frequency)
    join (select job, max(target_date) as last_date from internal.errors group by job) using (job)
    where model in (lead_model, 'adjusted', $rule) and mode in ('live', 'backtest')
        -- February is shorter than $days days, but a monthly job is reviewed on one month.
        and target_date > last_date - if(frequency = 'month', 1, $days::int)
),

-- If an origin has both a live forecast and a backtest, the live forecast is used.
targets as (
    select
        mode, job, metric, location, origin, target, target_date,
        any_value(observed) as observed,
        any_value(median) filter (is_lead) as unadjusted,
        coalesce(any_value(median) filter (model = 'adjusted'), unadjusted) as published,
        coalesce(any_value(in_95) filter (model = 'adjusted'), any_value(in_95) filter (is_lead))
            as in_95,
        any_value(median) filter (model = $rule) as rule
    from errors
    semi join (
        select job, metric, location, origin, max(mode) as mode from errors where is_lead group by all
    ) using (job, metric, location, origin, mode)
    group by mode, job, metric, location, origin, target, target_date
    having bool_or(is_lead)
),

-- Where the rule made any forecast, both are scored on the targets that both forecast.
compared as (
    from targets
    qualify rule is not null or count(rule) over (partition by job, metric, location) = 0
)

select
    job, metric, location, coalesce(names.name, location) as location_name,
    min(target_date) as first_date, max(target_date) as last_date,
    count(distinct origin) as forecasts,
    count(distinct origin) filter (mode = 'backtest') as backtests,
    avg(observed) as mean_observed,
    avg(published) as mean_forecast,
    avg(abs(published - observed)) as mean_miss,
    avg(abs(rule - observed)) as rule_mean_miss,
    avg(in_95::int) as coverage_95,
    count(*) filter (published != unadjusted) as adjusted_targets,
    avg(abs(published - observed)) filter (published != unadjusted) as adjusted_mean_miss,
    avg(abs(unadjusted - observed)) filter (published != unadjusted) as unadjusted_mean_miss
from compared
left join internal.locations as names using (metric, location)
group by all
order by job, metric, location_name, location;
