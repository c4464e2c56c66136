-- A row that is quarantined in every download is listed once, under the latest run.
delete from quarantine as old
using rejected as new
where old.source = new.source
    and old."row" = new."row"
    and old.metric is not distinct from new.metric;
