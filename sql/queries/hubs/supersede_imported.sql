-- Supersede the stored rounds that `changed` replaces.
update internal.issued
set superseded_by = $run_id
where mode = 'hub'
    and superseded_by is null
    and (job, model, metric, as_of) in (select (job, model, metric, as_of) from changed);
