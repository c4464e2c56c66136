-- A hub accepts forecasts only before their targets are observed, so they have real revisions.
insert into internal.issued by name
select $run_id as run_id, 'hub' as mode, 'week' as frequency, true as has_real_revisions, *
from changed
order by job, model, metric, as_of, location, target_date;
