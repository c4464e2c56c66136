-- Set `was_full` of the chances from $first on, once `outcomes` reaches the end of their periods.
with latest as (
    select metric, location, max(target_date) as latest_date, max(target_time) as latest_time
    from outcomes
    group by all
),

resolved as (
    select chances.rowid as row_id, bool_or(is_full) as was_full
    from capacity_chances as chances
    join latest using (metric, location)
    join outcomes using (metric, location)
    where job = $job
        and first_date >= $first
        and coalesce(last_time <= latest_time, last_date <= latest_date)
        and coalesce(
            target_time between first_time and last_time,
            target_date between first_date and last_date
        )
    group by all
)

update capacity_chances
set was_full = resolved.was_full
from resolved
where capacity_chances.rowid = row_id and capacity_chances.was_full is distinct from resolved.was_full;
