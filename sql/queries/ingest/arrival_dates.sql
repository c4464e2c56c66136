-- Each period with a value of $metrics, and the moment at which its first version arrived.
select date, min(as_of) as as_of, "time", min(as_of_time) as as_of_time
from observation_history
where list_contains($metrics::varchar[], metric)
group by date, "time"
having bool_or(replaced_on is null);
