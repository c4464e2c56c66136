-- The current version of each value of $metrics, from the instant $start unless that is null.
select metric, location, date, value, as_of, "time", as_of_time
from observation_history
where replaced_on is null
    and list_contains($metrics::varchar[], metric)
    and ($start::timestamptz is null or "time" >= $start::timestamptz);
