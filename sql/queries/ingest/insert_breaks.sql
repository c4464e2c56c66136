-- Mark all existing forecasts of the series in `break_series` as being on an earlier scale.
insert into internal.breaks by name
select
    metric, location, date as starts_on, "time" as starts_at,
    $day::date as changed_on,
    (select coalesce(max(forecast_id), 0) from internal.issued) as last_forecast_id
from break_series;
