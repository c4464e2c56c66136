-- Delete one date's backtest of $models before it is replaced.
-- {table} is `issued`, `attempts` or `findings`.
delete from internal.{table}
where mode = 'backtest'
    and job = $job
    and as_of = $as_of
    and as_of_time is not distinct from $as_of_time::timestamptz
    and list_contains($models, model);
