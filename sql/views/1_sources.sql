create or replace view observations as
select
    metric, location, coalesce(names.name, location) as location_name, date, value, as_of,
    "time", as_of_time
from observation_history
left join internal.locations as names using (metric, location)
where replaced_on is null;

create or replace macro observations_as_of(known_on) as table
select
    metric, location, coalesce(names.name, location) as location_name, date, value, as_of,
    "time", as_of_time
from observation_history
left join internal.locations as names using (metric, location)
where as_of <= known_on::date and (replaced_on is null or replaced_on > known_on::date);

create or replace view source_status as
select
    source, sources.status, reason, run_id,
    runs.as_of as checked_on,
    loaded_on, newest_date,
    coalesce(
        now() > due_at, timezone(time_zone, now())::date - newest_period_end > stale_after
    ) as is_stale,
    newest_period_end + stale_after as due_by,
    newest_time, due_at
from internal.sources
join runs using (run_id);

create or replace view internal.last_refresh as
from runs
where mode = 'live' and status not in ('interrupted', 'misdated')
order by rowid desc
limit 1;

comment on view internal.last_refresh is 'The latest refresh that has published, or is about to.';

create or replace view internal.comparable as
from internal.issued
-- With an inequality, `not exists` would hold every forecast in memory.
anti join internal.breaks
    on breaks.metric = issued.metric
    and breaks.location = issued.location
    and issued.forecast_id <= breaks.last_forecast_id
where superseded_by is null;

comment on view internal.comparable is 'The forecasts on the current scale, not superseded.';
