-- Supersede one date's live rows for the series in `new`. A stale series is not refit, so its
-- rows remain. {table} is `issued` or `attempts`.
update internal.{table} as old
set superseded_by = $run_id
where mode = 'live'
    and job = $job
    and as_of = $as_of
    and as_of_time is not distinct from $as_of_time::timestamptz
    and superseded_by is null
    -- An adjusted forecast is superseded with the forecast that it was derived from.
    and (if(model = 'adjusted', $lead_model, model), metric, location)
        in (select (model, metric, location) from new);
