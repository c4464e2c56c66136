-- The held sources that a user can accept: those that were validated in the run that held them.
-- A download that could not be fetched or parsed has no result but `download_is_let_in`.
select source
from (
    select subject as source, arg_max(run_id, rowid) as run_id
    from notices
    where kind = 'source' and is_failure
    group by all
)
semi join (
    from validation_results where expectation != 'download_is_let_in'
) using (source, run_id)
semi join (from source_status where status = 'held') using (source)
order by source;
