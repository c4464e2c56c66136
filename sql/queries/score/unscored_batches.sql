-- Select the paired forecasts that have no error yet, and give the range of ids of each $size.
create or replace temp table unscored as
from paired anti join internal.errors using (forecast_id);

select min(forecast_id) as first_id, max(forecast_id) as last_id
from (select forecast_id, (row_number() over (order by forecast_id) - 1) // $size as batch from unscored)
group by batch
order by batch;
