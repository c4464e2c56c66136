-- Insert the new rows of `counts`, and correct those that changed.
merge into internal.elapsed_stays as stored
using counts using (metric, location, "time")
when matched and (
    stored.at_least_4_hours != counts.at_least_4_hours
    or stored.at_least_24_hours != counts.at_least_24_hours
) then update set
    at_least_4_hours = counts.at_least_4_hours,
    at_least_24_hours = counts.at_least_24_hours
when not matched then insert by name;
