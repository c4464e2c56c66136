-- The first date of a job's chances that ended in the last week, whose values may still be revised,
-- or that ended in the last year and have no outcome.
select min(first_date)
from capacity_chances
where job = $job
    and last_date between $day::date - case when was_full is null then 365 else 7 end and $day::date;
