-- The latest forecasts that changed by at least 1 and by $min_relative_change, largest change first.
select job, metric, location, previous, current, change, previous_as_of, previous_as_of_time
from forecast_changes
semi join internal.latest using (job, metric, location, as_of)
where abs(change) >= greatest(1, $min_relative_change * abs(previous))
order by abs(change) / greatest(abs(previous), 1) desc, job, metric, location;
