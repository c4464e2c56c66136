-- The latest published run, with its number of successful fits.
select
    runs.*,
    (select count(*) from internal.attempts where run_id = runs.run_id and status = 'ok') as fit_count
from runs
where status != 'interrupted'
order by rowid desc
limit 1;
