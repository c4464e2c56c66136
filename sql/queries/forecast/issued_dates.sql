-- The dates on which any of $models has a forecast of a job that is not superseded.
select distinct as_of, as_of_time
from internal.comparable
where job = $job
    and frequency = $frequency
    and list_contains($models, model);
