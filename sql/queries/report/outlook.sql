-- One row per series: its last value, its latest forecast at the last target, and its risk.
-- Staleness is evaluated at the last refresh's as_of, so that a replay reproduces that day's report.
-- A `position` is a period's label in epoch seconds, whether that label is a date or an instant.
with last_run as (
    select coalesce(max(as_of), (select max(as_of) from internal.latest)) as day
    from internal.last_refresh
),

targets as (
    select *, coalesce(epoch(target_time), epoch(target_date)) as position
    from latest_forecasts
),

-- One period is too noisy to give a trend, so levels are means over a day of hours or a week of days.
final_target as (
    select
        *,
        min(position) over series as first_position,
        coalesce(epoch(last_observed_time), epoch(last_observed)) as last_position,
        86400 * if(target_time is null, 7, 1) as window_seconds
    from targets
    window series as (partition by job, metric, location)
    qualify position = max(position) over series
),

recent as (
    select
        job, metric, location, avg(value) as recent_level,
        any_value(value) filter (age = 0) as last_value
    from (
        select
            job, metric, location, value, window_seconds,
            last_position - coalesce(epoch("time"), epoch(date)) as age
        from internal.recent_actuals
        join final_target using (job, metric, location)
    )
    where age >= 0 and age < window_seconds
    group by all
),

coming as (
    select job, metric, location, avg(targets.median) as coming_level
    from targets
    join final_target using (job, metric, location)
    where targets.position > final_target.position - window_seconds
    group by all
),

risk as (
    select
        job, metric, location, status, probability_ever_full, first_likely_date, likely_by_date,
        capacity, lowest_capacity, full_at, note, first_likely_time, likely_by_time
    from capacity_outlook
)

select
    job, metric, location, location_name, model, frequency, unit, as_of, last_observed,
    last_value, target_date, flag,
    round_even(median, decimals) as median,
    round_even(lower_95, decimals) as lower_95,
    round_even(upper_95, decimals) as upper_95,
    if(recent_level > 0, coming_level / recent_level - 1, null) as change,
    recent_level, coming_level,
    coming_level - recent_level as rise,
    day - if(frequency = 'month', last_day(last_observed), last_observed) > stale_after as is_stale,
    -- A series is also late if most of its peers have reported a period that it still forecasts.
    coalesce(regexp_matches(flag, '(^|; )late: '), false)
        or first_position <= median(last_position) over (partition by job, metric) as is_late,
    as_of_time, last_observed_time, target_time, time_zone,
    risk.* exclude (job, metric, location)
from final_target
join internal.job_metrics using (job, metric)
left join recent using (job, metric, location)
left join coming using (job, metric, location)
left join risk using (job, metric, location)
cross join last_run
-- A forecast of a count is rounded to an integer from 10 upward.
cross join lateral (select if(last_value % 1 = 0 and final_target.median >= 10, 0, 9) as decimals)
order by job, metric, location_name, location;
