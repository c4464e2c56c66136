-- One row per total, with its member locations.
select job, metric, total, list(location order by location)
from location_totals
group by all
order by all;
