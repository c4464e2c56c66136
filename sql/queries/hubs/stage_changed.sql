-- The incoming forecasts of each model and round that differs from the stored one.
create or replace temp table changed as
with stored as (
    select job, model, metric, as_of, location, target_date, quantiles
    from internal.comparable
    semi join incoming using (job, model, metric, as_of)
    where mode = 'hub'
),

submitted as (
    select job, model, metric, as_of, location, target_date, quantiles
    from incoming
),

differences as (
    (from stored except from submitted) union all (from submitted except from stored)
)

from incoming
semi join differences using (job, model, metric, as_of);
