-- For each series with a break, the first date on its current scale, if its download had others.
select metric, location, starts_on as date, starts_at as "time"
from internal.breaks
where changed_on is not null
qualify rowid = max(rowid) over (partition by metric, location);
