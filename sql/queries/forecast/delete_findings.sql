-- Delete one date's live findings for the models and series in `new`.
delete from internal.findings as old
where mode = 'live'
    and job = $job
    and as_of = $as_of
    and as_of_time is not distinct from $as_of_time::timestamptz
    and exists (
        from new
        where new.model = old.model
            and new.metric is not distinct from old.metric
            and new.location is not distinct from old.location
    );
