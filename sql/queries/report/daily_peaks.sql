-- The daily peaks, by series. The series that are most likely to be full, or largest, are first.
select daily_peaks.*, time_zone
from daily_peaks
join internal.job_metrics using (job, metric)
order by
    max(probability_full) over (partition by job, metric, location) desc nulls last,
    max(peak) over (partition by job, metric, location) desc,
    job, metric, location, target_date;
