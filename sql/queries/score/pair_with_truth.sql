-- Each comparable forecast of a job whose target date has a value in `truth`.
create or replace temp table paired as
select forecast_id, truth.value as observed
from internal.comparable as issued
join truth on truth.metric = issued.metric
    and truth.location = issued.location
    and truth.date = issued.target_date
    and truth."time" is not distinct from issued.target_time
where job = $job and frequency = $frequency;
