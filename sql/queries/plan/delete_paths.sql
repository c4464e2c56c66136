-- Delete the paths of the series in `new`.
delete from internal.paths
where job = $job and (metric, location) in (select distinct (metric, location) from new);
