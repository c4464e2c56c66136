-- When the last refresh of all jobs ended, and the last of any kind. An hourly run skips daily jobs.
select
    arg_max(finished_at, rowid) filter (not is_hourly) as full_end,
    arg_max(finished_at, rowid) as any_end,
    exists (from internal.job_metrics where frequency like '%hour%') as has_hourly_jobs
from runs
where mode = 'live' and status not in ('interrupted', 'misdated');
