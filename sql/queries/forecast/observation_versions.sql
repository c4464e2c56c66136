-- Every version of a metric's values, except those on a series' earlier scale.
select location, date, value, as_of, replaced_on, "time", as_of_time, replaced_at
from observation_history as versions
anti join internal.breaks
    on breaks.metric = versions.metric
    and breaks.location = versions.location
    and versions.replaced_on <= breaks.changed_on
where metric = $metric;
