-- The series to chart, in order of priority: likely to reach capacity, not stale, and large.
-- Each job's most urgent series comes first, so that no job is left out.
with series as (
    select
        job, metric, location, location_name, model, is_stale,
        count(target_time) > 0 as is_subdaily, max(mean) as size
    from latest_forecasts
    group by all
),

ranked as (
    select
        series.*,
        row_number() over (
            order by probability_ever_full desc nulls last, is_stale, size desc, job, metric, location
        ) as rank
    from series
    left join capacity_outlook using (job, metric, location)
)

select
    job, metric, location, is_subdaily,
    location_name || ': ' || metric || if(model = 'adjusted', ' (adjusted)', '') as title
from ranked
order by rank > min(rank) over (partition by job), rank
limit $limit;
