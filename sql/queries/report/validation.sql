-- Each source's latest validation results. They are from an earlier run if the source is unchanged.
select source, expectation, if(is_passed, 'passed', 'FAILED'), failed_rows, checked_rows
from validation_results
semi join internal.sources using (source)
qualify run_id = arg_max(run_id, validation_results.rowid) over (partition by source)
order by is_passed, source, expectation;
