-- The sorted list of the locations that have a current value of $metrics.
select list(location order by location)
from (
    select distinct location
    from observation_history
    where replaced_on is null and list_contains($metrics::varchar[], metric)
);
