-- Withdraw every value of the series in `break_series`.
update observation_history
set replaced_on = $day, replaced_at = $instant::timestamptz
where replaced_on is null and (metric, location) in (select (metric, location) from break_series);
