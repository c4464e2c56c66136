-- Skipped and failed fits at each job's latest live as_of, with the most frequent reason.
with latest_as_of as (
    select job, max(coalesce(epoch(as_of_time), epoch(as_of))) as origin
    from internal.attempts
    semi join internal.job_metrics using (job)
    where mode = 'live' and superseded_by is null
    group by all
),

reasons as (
    select job, model, status, reason, count(*) as series
    from (select *, coalesce(epoch(as_of_time), epoch(as_of)) as origin from fits)
    semi join latest_as_of using (job, origin)
    where mode = 'live' and status != 'ok'
    group by all
),

by_model as (
    select job, model, status, sum(series) as series, first(reason order by series desc, reason) as reason
    from reasons
    group by all
)

select job, list(model order by model) as models, status, series, reason
from by_model
group by all
order by job, status, models;
