-- Forecasts by $models of the `sampled` series at the `origins`. Live takes precedence over backtest.
select
    model, metric, location, as_of, target_date, steps::bigint as steps, quantiles,
    as_of_time, target_time
from internal.comparable as issued
semi join sampled using (metric, location)
semi join origins
    on origins.as_of = issued.as_of and origins.as_of_time is not distinct from issued.as_of_time
where job = $job
    and frequency = $frequency
    and as_of >= $first_date
    and list_contains($models, model)
qualify mode = 'live' or not bool_or(mode = 'live') over (partition by model, as_of, as_of_time);
