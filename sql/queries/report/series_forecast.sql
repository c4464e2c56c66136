-- One row per series in `calendar`: its recent values, forecast, scenarios and change, as a struct.
-- Values that the page prints are not rounded here, so that they are rounded only once.
with actuals as (
    select
        job, metric, location,
        list(round(value, decimals + 1) order by step) as actuals,
        -- Only a series with gaps, or with periods of several hours, needs its steps.
        if(count(*) = max(step) + 1, null, list_sort(list(step))) as steps
    from (
        select *, round((coalesce(epoch("time"), epoch(date)) - start) / step_seconds) as step
        from internal.recent_actuals
        join calendar using (job, metric, location)
    )
    group by all
),

-- The tables are stacked and grouped, since a join on a nullable target_time would drop daily rows.
targets as (
    select
        job, metric, location,
        round((coalesce(epoch(target_time), epoch(target_date)) - start) / step_seconds) as step,
        max(columns(['lower_95', 'lower_50', 'median', 'upper_50', 'upper_95', 'mean'])),
        max(columns(['beds_needed', 'capacity', 'probability_full', 'target_occupancy', 'confidence'])),
        max(unadjusted) as unadjusted
    from (
        select
            job, metric, location, target_date, target_time,
            lower_95, lower_50, median, upper_50, upper_95, mean
        from latest_forecasts
        union all by name
        select job, metric, location, target_date, target_time, capacity, probability_full
        from capacity_risk
        union all by name
        select
            job, metric, location, target_date, target_time, beds_needed, target_occupancy, confidence
        from bed_plan
        union all by name
        select job, metric, location, target_date, target_time, median as unadjusted
        from forecasts
        join (from calendar where is_adjusted) as adjusted using (job, model, metric, location, as_of)
        where mode = 'live' and forecasts.as_of_time is not distinct from adjusted.as_of_time
    )
    join calendar using (job, metric, location)
    group by job, metric, location, step
),

forecast_rows as (
    select
        job, metric, location,
        list_sort(list([
            step, lower_95, lower_50, median, upper_50, upper_95, round(mean, decimals + 4),
            beds_needed, capacity, probability_full, unadjusted
        ])) as forecast,
        [any_value(target_occupancy), any_value(confidence)] as bed_target
    from targets
    join calendar using (job, metric, location)
    where median is not null
    group by all
),

scenarios as (
    select
        job, metric, location,
        list({'name': scenario, 'assumption': assumption, 'forecast': forecast} order by scenario)
            as scenarios
    from (
        select
            job, metric, location, scenario, any_value(assumption) as assumption,
            list_sort(list([
                round((coalesce(epoch(target_time), epoch(target_date)) - start) / step_seconds),
                median, beds_needed, capacity, probability_full
            ])) as forecast
        from internal.scenarios
        join calendar using (job, metric, location)
        group by all
    )
    group by all
),

changes as (
    select
        job, metric, location,
        {
            'since': coalesce(epoch(previous_as_of_time), epoch(previous_as_of)),
            'first': coalesce(epoch(first_time), epoch(first_date)),
            'last': coalesce(epoch(last_time), epoch(last_date)),
            'values': [
                previous, current, change, from_new_values, from_revisions, from_plan, from_settings
            ]
        } as change
    from forecast_changes
    join calendar using (job, metric, location, as_of)
)

select
    job, metric, location,
    {
        'start': start, 'actuals': actuals.actuals, 'steps': steps, 'forecast': forecast,
        'bed_target': bed_target, 'scenarios': scenarios.scenarios, 'change': change
    } as details
from calendar
join actuals using (job, metric, location)
join forecast_rows using (job, metric, location)
left join scenarios using (job, metric, location)
left join changes using (job, metric, location);
