-- Delete the chances of a job that the rows of `issued` replace.
delete from capacity_chances as stored
using issued
where job = $job
    and stored.metric = issued.metric
    and stored.location = issued.location
    and stored.first_date = issued.first_date
    and stored.first_time is not distinct from issued.first_time;
