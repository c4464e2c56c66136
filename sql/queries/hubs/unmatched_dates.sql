-- The Wednesdays of the scored rounds for which the workspace has no forecast to compare.
with peer as (
    select distinct job, metric, as_of, target_date, steps from internal.errors where mode = 'hub'
),

matched as (
    select job, metric, peer.as_of
    from peer
    join internal.errors as issued using (job, metric, target_date, steps)
    where issued.mode != 'hub' and abs(issued.as_of - peer.as_of) <= 3
)

select distinct as_of
from peer
anti join matched using (job, metric, as_of)
order by as_of;
