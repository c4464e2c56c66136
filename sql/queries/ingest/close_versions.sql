-- Close each current version that is changed or withdrawn.
update observation_history as stored
set replaced_on = closing.closed_on, replaced_at = closing.closed_at
from (
    select metric, location, date, "time", min(closed_on) as closed_on, min(closed_at) as closed_at
    from (
        select metric, location, date, "time", as_of as closed_on, as_of_time as closed_at
        from changes
        where has_current
        union all
        select metric, location, date, "time", $day, $instant::timestamptz from withdrawn
    )
    group by all
) as closing
where stored.replaced_on is null
    and stored.metric = closing.metric
    and stored.location = closing.location
    and stored.date = closing.date
    and stored."time" is not distinct from closing."time";
