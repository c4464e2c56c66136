-- One row per series, with its parent: the smallest forecast total that contains all its members.
-- If two totals have the same members (a hospital and a group of one), the shorter name is the parent.
with totals as (
    select
        job, metric, total, location,
        (count(*) over (partition by job, metric, total), -length(total), total) as rank
    from location_totals
    semi join (select job, metric, location as total from internal.latest) using (job, metric, total)
),

members as (
    from totals
    union all
    select distinct job, metric, location, location, (1, -1000000, '') from totals
),

ancestors as (
    select job, metric, members.total as location, totals.total as parent, totals.rank
    from members
    join totals using (job, metric, location)
    where totals.rank > members.rank
    group by job, metric, members.total, members.rank, totals.total, totals.rank
    having count(*) = members.rank[1]
)

-- A total whose name prefixes the location's takes precedence, so a ward stays under its hospital.
select
    job, metric, location,
    arg_min(parent, (not starts_with(location, parent), rank)) as parent
from ancestors
group by all;
