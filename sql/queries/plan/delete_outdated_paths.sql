-- Delete the paths and changes that no longer belong to a row of latest_forecasts.
delete from internal.paths
where rowid in (
    select paths.rowid
    from internal.paths
    anti join internal.latest
        on paths.job = latest.job
        and paths.model = latest.model
        and paths.metric = latest.metric
        and paths.location = latest.location
        and paths.as_of = latest.as_of
        and paths.as_of_time is not distinct from latest.as_of_time
        and paths.target_date = latest.target_date
        and paths.target_time is not distinct from latest.target_time
);

delete from forecast_changes
where not exists (
    from internal.latest
    where latest.job = forecast_changes.job
        and latest.metric = forecast_changes.metric
        and latest.location = forecast_changes.location
        and latest.as_of = forecast_changes.as_of
        and latest.as_of_time is not distinct from forecast_changes.as_of_time
);
