-- The subdaily live origins before $first_date, except one for each job and day.
-- A hash selects that one, so that the retained record covers every time of day.
select job, as_of_time
from (
    select distinct job, as_of, as_of_time
    from internal.attempts
    where mode = 'live' and as_of_time is not null and as_of < $first_date
)
anti join internal.latest using (job, as_of_time)
qualify row_number() over (partition by job, as_of order by hash(as_of_time)) > 1;
