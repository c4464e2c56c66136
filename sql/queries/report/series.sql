-- One row per series that has a current forecast.
select job, metric, location, coalesce(names.name, location) as location_name, frequency, unit
from (select distinct job, metric, location, frequency from internal.latest)
join internal.job_metrics using (job, metric, frequency)
left join internal.locations as names using (metric, location);
