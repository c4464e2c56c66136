-- The dates on which all $models have been attempted for a job.
select as_of, as_of_time
from internal.attempts
where job = $job and list_contains($models, model)
group by all
having count(distinct model) = len($models);
