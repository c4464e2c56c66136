-- Each configured series' latest live forecast by its job's lead model, with any adjustments.
insert into internal.latest
with lead_forecasts as (
    select forecast_id, job, metric, location, as_of
    from internal.comparable
    join internal.job_metrics using (job, metric, frequency)
    -- A series whose values have all been withdrawn has no current forecast.
    semi join internal.recent_actuals using (job, metric, location)
    where mode = 'live'
        and model in (lead_model, 'adjusted')
        and (locations is null or list_contains(locations, location))
    qualify rank() over (
        partition by job, metric, location
        order by as_of desc, as_of_time desc, model = 'adjusted' desc
    ) = 1
)

from internal.issued
semi join lead_forecasts using (forecast_id)
order by job, metric, location, target_date;
