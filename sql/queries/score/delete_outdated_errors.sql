-- Delete the errors of forecasts that are superseded or on another scale or frequency, or whose
-- observed value was revised or withdrawn.
delete from internal.errors
where rowid in (
    select errors.rowid
    from internal.errors
    anti join paired using (forecast_id, observed)
    where job = $job
);
