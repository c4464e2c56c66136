-- A model's last live forecast of a job before $moment.
select as_of, metric, location, target_date, mean, as_of_time, target_time
from internal.comparable
where job = $job and frequency = $frequency and mode = 'live' and model = $model
    and coalesce(as_of_time, as_of) < $moment
qualify rank() over (order by as_of desc, as_of_time desc) = 1;
