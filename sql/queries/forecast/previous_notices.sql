-- The notices about $subjects of the refresh before $run_id, unless that run has repeated them.
select kind, subject, message, is_failure
from notices
where list_contains($subjects::varchar[], subject)
    and run_id = (
        select arg_max(run_id, rowid) from runs where mode = 'live' and status in ('ok', 'failed')
    )
except
select kind, subject, message, is_failure from notices where run_id = $run_id;
