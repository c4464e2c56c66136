-- The versions of adjustments: first those that apply, then the latest of the rest.
select
    adjustment_history.*,
    case
        when withdrawn_at is not null then 'Withdrawn or replaced'
        when until < today then 'Ended'
        else 'In force'
    end as state
from adjustment_history, (select max(as_of) as today from internal.last_refresh)
order by state = 'In force' desc, created_at desc, adjustment
limit $limit;
