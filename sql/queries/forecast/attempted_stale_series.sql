-- The stale series that all $models have attempted since their last value.
select metric, location, last_observed, last_observed_time
from internal.attempts
where mode = 'live'
    and job = $job
    and was_stale
    and superseded_by is null
    and not exists (
        from internal.breaks
        where breaks.metric = attempts.metric
            and breaks.location = attempts.location
            and attempts.run_id not in (
                select run_id from internal.issued where forecast_id > breaks.last_forecast_id
            )
    )
    and status != 'failed'
    and list_contains($models, model)
group by all
having count(distinct model) = len($models);
