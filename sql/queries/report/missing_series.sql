-- The series that were requested at their job's latest live as_of and have no forecast.
select job, metric, location, coalesce(names.name, location) as location_name
from (
    from fits
    join internal.job_metrics using (job, metric)
    where mode = 'live' and model = lead_model
    qualify rank() over (partition by job order by as_of desc, as_of_time desc) = 1
)
anti join internal.latest using (job, metric, location)
left join internal.locations as names using (metric, location)
where status != 'ok'
order by location_name, metric;
