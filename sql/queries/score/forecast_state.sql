-- Values that change whenever the comparable forecasts of a job do.
select
    count(*), count(superseded_by), max(forecast_id), (select sum(last_forecast_id) from internal.breaks)
from internal.issued
where job = $job;
