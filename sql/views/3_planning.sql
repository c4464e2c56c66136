create or replace view forecast_paths as
select
    job, metric, location, as_of,
    unnest(range(1, len(paths) + 1)) as path,
    target_date,
    unnest(paths) as value,
    as_of_time, target_time
from internal.paths;

create or replace view scenario_forecasts as
select
    changed.scenario, coalesce(scenario_runs.run_id, latest.run_id) as run_id,
    mode, latest.job, model, latest.metric, latest.location, latest.location_name, as_of,
    last_observed, latest.target_date, steps,
    changed.median, changed.lower_50, changed.upper_50, changed.lower_95, changed.upper_95,
    flag, has_real_revisions, is_stale, changed.mean,
    capacity, probability_full, beds_needed, assumption,
    as_of_time, last_observed_time, latest.target_time
from internal.scenarios as changed
join latest_forecasts as latest
    on changed.job = latest.job
    and changed.metric = latest.metric
    and changed.location = latest.location
    and changed.target_date = latest.target_date
    and changed.target_time is not distinct from latest.target_time
left join internal.scenario_runs on scenario_runs.scenario = changed.scenario;

create or replace view actuals as
select job, metric, location, coalesce(names.name, location) as location_name, date, value, "time"
from internal.recent_actuals
left join internal.locations as names using (metric, location);

create or replace view capacity_reliability as
select
    job, metric,
    least(floor(probability_ever_full * 5), 4) / 5 as band,
    count(*) as n,
    avg(probability_ever_full) as stated_probability,
    avg(was_full::int) as observed_frequency
from capacity_chances
where was_full is not null
group by all;
