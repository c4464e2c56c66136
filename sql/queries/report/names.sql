-- The names from the settings that the report shows.
select job from internal.job_metrics
union
select metric from internal.job_metrics
union
select scenario from internal.scenarios
union
select staffing from staffing_plan
union
select if(kind = 'effect', name, label) from internal.findings
where mode = 'live' and (kind = 'effect' or name = 'almon_weight');
