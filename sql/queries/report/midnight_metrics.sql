-- The occupancy metrics that are counted from stays once a day, which is at midnight.
select distinct metric
from internal.stay_lengths
semi join internal.job_metrics using (metric)
where metric not in (select metric from observation_history where "time" is not null)
order by metric;
