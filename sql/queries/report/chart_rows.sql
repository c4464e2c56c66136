-- One series by local date and time: its last values, then its forecast and capacity.
with periods as (
    (
        select date, "time", value as reported
        from actuals
        where job = $job and metric = $metric and location = $location
        order by date desc, "time" desc
        limit $past
    )
    union all by name
    select target_date as date, target_time as "time", median as forecast, lower_95, upper_95
    from latest_forecasts
    where job = $job and metric = $metric and location = $location
    union all by name
    select target_date as date, target_time as "time", capacity
    from capacity_risk
    where job = $job and metric = $metric and location = $location
    union all by name
    -- A job that plans a whole year also shows the values of 52 weeks earlier.
    select date + 364 as date, value as last_year
    from observations
    where metric = $metric and location = $location and "time" is null
        and date + 364 in (
            select target_date
            from latest_forecasts
            semi join (from period_plan where period = 'year') using (job)
            where job = $job and metric = $metric and location = $location
            qualify count(*) over () > 120
        )
)

select
    coalesce(timezone(time_zone, "time"), date) as date,
    max(reported) as reported, max(forecast) as forecast,
    max(lower_95) as lower_95, max(upper_95) as upper_95, max(capacity) as capacity,
    max(last_year) as last_year
from periods, (from internal.job_metrics where job = $job and metric = $metric)
group by periods.date, "time", time_zone
order by periods.date, "time";
