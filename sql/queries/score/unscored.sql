-- The unscored forecasts with ids from $1 to $2, and their observed values.
select
    forecast_id, run_id, mode, job, model, metric, location, as_of, frequency, target_date, steps,
    observed, quantiles, as_of_time, target_time
from internal.issued
join unscored using (forecast_id)
where forecast_id between $1 and $2
order by forecast_id;
