-- One row per series in `calendar`: its accuracy, earlier forecasts and driver effects, as a struct.
-- An hourly job makes 24 times as many forecasts, so its record covers $subdaily_days only.
with errors as (
    select
        forecast_id, mode, job, metric, location, errors.model, wis, in_95,
        errors.model = calendar.model as is_lead,
        coalesce(epoch(errors.as_of_time), epoch(errors.as_of)) as origin,
        coalesce(epoch(target_time), epoch(target_date)) as target,
        abs(median - observed) as abs_error
    from internal.errors
    join calendar using (job, metric, location, frequency)
    where errors.model in (calendar.model, $rule, $baseline)
        and (target_time is null or errors.as_of >= calendar.as_of - $subdaily_days::int)
),

-- If an origin has both a live forecast and a backtest, the live forecast is used.
scored as (
    select
        mode, job, metric, location, origin, target,
        any_value(forecast_id) filter (is_lead) as forecast_id,
        any_value(abs_error) filter (is_lead) as abs_error,
        any_value(wis) filter (is_lead) as wis,
        any_value(in_95) filter (is_lead) as in_95,
        any_value(abs_error) filter (model = $rule) as rule_error,
        any_value(wis) filter (model = $baseline) as baseline_wis
    from errors
    semi join (
        select job, metric, location, origin, max(mode) as mode from errors where is_lead group by all
    ) using (job, metric, location, origin, mode)
    group by all
    having bool_or(is_lead)
),

-- The spreadsheet rule is compared only on the targets that both forecast.
accuracy as (
    select
        job, metric, location,
        {
            'since': min(origin),
            -- Forecast count, target count, MAE, 95% coverage, backtest count, relative WIS.
            'overall': [
                count(distinct origin), count(distinct target), avg(abs_error), avg(in_95::int),
                count(distinct origin) filter (mode = 'backtest'),
                sum(wis) filter (baseline_wis is not null) / nullif(sum(baseline_wis), 0)
            ],
            -- Forecast count, target count, MAE, the rule's MAE.
            'paired': [
                count(distinct origin) filter (rule_error is not null),
                count(distinct target) filter (rule_error is not null),
                avg(abs_error) filter (rule_error is not null), avg(rule_error)
            ]
        } as accuracy
    from scored
    group by all
),

-- Past forecasts are binned by age. Keeping one per bin limits their overlap on the chart.
binned as (
    select
        job, metric, location, origin, frequency,
        floor(
            (max(origin) over (partition by job, metric, location) - origin) / 86400
            / case when frequency = 'day' then 14 when step_seconds = 3600 then 2 else 28 end
        ) as age_bin
    from (select distinct job, metric, location, origin from scored)
    join calendar using (job, metric, location)
),

selected as (
    select forecast_id
    from scored
    semi join (
        from binned
        where age_bin < if(frequency in ('week', 'month'), 8, 4)
        qualify origin = max(origin) over (partition by job, metric, location, age_bin)
    ) using (job, metric, location, origin)
),

past as (
    select job, metric, location, list_sort(list(forecast)) as past
    from (
        select
            job, metric, location, issued.as_of, issued.as_of_time,
            list_sort(list([
                round((coalesce(epoch(target_time), epoch(target_date)) - start) / step_seconds),
                round(quantiles[2], decimals), quantiles[12], round(quantiles[22], decimals)
            ])) as forecast
        from internal.issued
        semi join selected using (forecast_id)
        join calendar using (job, metric, location)
        where coalesce(epoch(target_time), epoch(target_date)) >= start
        group by all
    )
    group by all
),

effects as (
    select job, metric, location, list(lag_profile order by lag_profile) as effects
    from (
        select
            job, metric, location,
            {
                'kind': kind, 'model': model, 'driver': if(kind = 'effect', name, label),
                'lags': list_sort(list(list_transform(
                    [position, value, lower_95, upper_95],
                    lambda size: printf('%.4g', size::double)::double
                )))
            } as lag_profile
        from internal.findings
        semi join calendar
            on (findings.job, findings.metric, findings.location, findings.as_of)
                = (calendar.job, calendar.metric, calendar.location, calendar.as_of)
            and findings.as_of_time is not distinct from calendar.as_of_time
        where mode = 'live' and (kind = 'effect' or name = 'almon_weight') and position is not null
        group by job, metric, location, kind, model, if(kind = 'effect', name, label)
    )
    group by all
)

select
    job, metric, location,
    {'accuracy': accuracy.accuracy, 'past': past.past, 'effects': effects.effects} as details
from calendar
left join accuracy using (job, metric, location)
left join past using (job, metric, location)
left join effects using (job, metric, location)
where accuracy.accuracy is not null or effects.effects is not null;
