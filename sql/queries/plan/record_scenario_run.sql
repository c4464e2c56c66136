-- Attribute a scenario to $run_id, unless its rows are those of an earlier run.
insert into internal.scenario_runs values ($scenario, $checksum, $run_id)
on conflict do update set checksum = excluded.checksum, run_id = excluded.run_id
where checksum != excluded.checksum;
