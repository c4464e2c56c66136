-- Values that change whenever the stored forecasts, or the tables that select among them, do.
-- The last run's id distinguishes two stores that have numbered their forecasts alike.
select
    count(*), count(superseded_by), sum(hash(forecast_id, mode, as_of)), arg_max(run_id, forecast_id),
    (select count(*) from internal.findings),
    (select sum(hash(breaks)) from internal.breaks),
    (select sum(hash(job_metrics)) from internal.job_metrics),
    (select sum(hash(names)) from internal.locations as names),
    (select sum(hash(job, metric, location)) from internal.recent_actuals),
    (select views from internal.format)
from internal.issued;
