create or replace view adjustment_scores as
select
    job, metric,
    count(*) as n,
    avg(adjusted.wis) as wis_adjusted,
    avg(unadjusted.wis) as wis_unadjusted,
    avg(abs(adjusted.error)) as mae_adjusted,
    avg(abs(unadjusted.error)) as mae_unadjusted
from forecast_errors as adjusted
join forecast_errors as unadjusted using (run_id, job, metric, location, as_of, steps)
join internal.job_metrics using (job, metric)
where adjusted.model = 'adjusted'
    and unadjusted.model = lead_model
    and unadjusted.mode = 'live'
    and adjusted.wis != unadjusted.wis
group by all;

create or replace view forecast_components as
select job, metric, location, as_of, target_date, component, value, as_of_time, target_time
from internal.components
semi join internal.latest using (job, metric, location, as_of);
