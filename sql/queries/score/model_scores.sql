-- Each model's scores over the targets that it shares with the baseline.
--
-- Mode `hub` has other teams' models, dated a round's Wednesday, and the workspace's models on the
-- same targets. The latter are from that week and from data up to the same date: live before
-- backtest, then the nearest day. A team with no shared target has no relative score.
with rounds as (
    select distinct job, metric, location, as_of as round_date, target_date, steps
    from forecast_errors
    where mode = 'hub'
),

entries as (
    select mode, job, metric, location, as_of, target_date, round_date, wis as baseline_wis
    from forecast_errors
    join rounds using (job, metric, location, target_date, steps)
    where model = $baseline and abs(as_of - round_date) <= 3
    qualify row_number() over (
        partition by job, metric, location, round_date, target_date
        order by mode = 'live' desc, abs(as_of - round_date), as_of
    ) = 1
),

baseline as (
    select
        mode, job, metric, location, as_of, target_date, wis as baseline_wis,
        hash(as_of_time, target_time) as instants
    from forecast_errors
    where model = $baseline
),

paired as (
    -- The hash is equal for two nulls, so days and hours share one join.
    from (select *, hash(as_of_time, target_time) as instants from forecast_errors)
    join baseline using (mode, job, metric, location, as_of, target_date, instants)

    union all by name
    -- The filter is implied, but keeps the join from holding every error in memory.
    select issued.* replace ('hub' as mode), baseline_wis
    from (from forecast_errors where as_of >= (select min(as_of) from entries)) as issued
    join entries using (mode, job, metric, location, as_of, target_date)

    union all by name
    select teams.*, baseline_wis
    from (from forecast_errors where mode = 'hub') as teams
    left join (select * replace (round_date as as_of) from entries)
        using (job, metric, location, as_of, target_date)
    qualify baseline_wis is not null or count(baseline_wis) over (partition by job, metric, model) = 0
)

select
    mode, job, metric, model,
    count(*) as n,
    avg(abs(error)) as mae,
    sqrt(avg(squared_error)) as rmse,
    avg(squared_error) as msfe,
    avg(wis) as wis,
    avg(log_wis) as log_wis,
    sum(wis) / nullif(sum(baseline_wis), 0) as relative_wis,
    avg(in_50::int) as coverage_50,
    avg(in_95::int) as coverage_95
from paired
group by all
order by mode, job, metric, relative_wis;
