-- When the latest refresh of all jobs ended, or null if it was a replay.
select case when not is_replay then finished_at end
from runs
where mode = 'live' and status not in ('interrupted', 'misdated') and not is_hourly
order by rowid desc
limit 1;
