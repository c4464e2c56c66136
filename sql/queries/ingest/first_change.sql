-- The first instant of the earliest UTC day on which a series in `downloaded` differs from the
-- store. Stored values from before the series' first instant in `downloaded` are not compared.
with new_days as materialized (
    select
        metric, location, epoch_us("time") // 86400000000 as day,
        min("time") as first_time, sum(hash("time", value)) as checksum
    from downloaded
    group by all
),

starts as (
    select metric, location, min(first_time) as start_time from new_days group by all
),

stored_days as (
    select
        metric, location, epoch_us("time") // 86400000000 as day,
        min("time") as first_time, sum(hash("time", value)) as checksum
    from observation_history
    join starts using (metric, location)
    where replaced_on is null and "time" >= start_time
    group by all
)

select min(least(new_days.first_time, stored_days.first_time)) as "time"
from new_days
full join stored_days using (metric, location, day)
where new_days.checksum is distinct from stored_days.checksum;
