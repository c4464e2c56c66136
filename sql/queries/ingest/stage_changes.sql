-- The versions in `incoming` that are not stored. A changed value without a later as_of gets the
-- run's moment, so that what was known earlier is never rewritten. Moments are compared as numbers.
create or replace temp table changes as
with stored as (
    select
        metric, location, date, "time",
        max(coalesce(
            epoch_us(replaced_at), epoch_us(replaced_on), epoch_us(as_of_time), epoch_us(as_of)
        )) as changed,
        any_value(value) filter (replaced_on is null) as current_value
    from observation_history
    where metric in (select distinct metric from incoming)
        and date >= (select min(date) from incoming)
    group by all
),

compared as (
    select
        incoming.*, current_value,
        coalesce(coalesce(epoch_us(as_of_time), epoch_us(as_of)) <= changed, false) as is_earlier
    from incoming
    left join stored
        on stored.metric = incoming.metric
        and stored.location = incoming.location
        and stored.date = incoming.date
        and stored."time" is not distinct from incoming."time"
),

candidates as (
    select * replace (
        if(is_earlier, $day, as_of) as as_of,
        if(is_earlier, $instant::timestamptz, as_of_time) as as_of_time
    )
    from compared
    where not is_earlier or replaced_on is null
),

first_candidates as (
    select metric, location, date, "time", min(coalesce(epoch_us(as_of_time), epoch_us(as_of))) as known
    from candidates
    where replaced_on is not null
    group by all
)

select candidates.* exclude (current_value, is_earlier), current_value is not null as has_current
from candidates
left join first_candidates as earliest
    on earliest.metric = candidates.metric
    and earliest.location = candidates.location
    and earliest.date = candidates.date
    and earliest."time" is not distinct from candidates."time"
where value is distinct from current_value
    or coalesce(epoch_us(as_of_time), epoch_us(as_of)) > earliest.known;
