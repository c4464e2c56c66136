-- One row per scenario and metric, with the locations that the scenario affects.
select scenario, job, metric, list(distinct location order by location)
from internal.scenarios
group by all
order by all;
