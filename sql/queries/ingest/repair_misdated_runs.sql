-- Correct the dates of runs whose clock was ahead. No value or forecast is deleted.
update runs set status = 'misdated' where as_of > $today;

-- These periods had not ended. Known-ahead values return with the next download.
update observation_history
set replaced_on = $day, replaced_at = as_of_time
where as_of > $today and date > $today and replaced_on is null;

-- An instant becomes the start of $day. Only subdaily rows have one.
update observation_history
set as_of = $day, as_of_time = if("time" is null, null, least(now(), $day::date::timestamptz))
where as_of > $today;

update observation_history
set
    replaced_on = $day,
    replaced_at = if("time" is null, null, greatest(as_of_time, least(now(), $day::date::timestamptz)))
where replaced_on > $today or (replaced_on = $day and replaced_at > now());
update internal.breaks set changed_on = $day where changed_on > $today;

update internal.sources
set fingerprint = null, download_ends = null, loaded_on = $day
where loaded_on > $today;

update internal.issued set superseded_by = $run_id where as_of > $today and superseded_by is null;
update internal.attempts set superseded_by = $run_id where as_of > $today and superseded_by is null;
delete from internal.findings where as_of > $today;
delete from internal.fingerprints;
