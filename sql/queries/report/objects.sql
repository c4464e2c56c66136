-- The views, tables and macros of a warehouse. A replaced object gets a new oid.
select 'view', view_name, view_oid, schema_name from duckdb_views() where not internal
union all
select 'table', table_name, table_oid, schema_name from duckdb_tables()
union all
select if(function_type = 'macro', 'macro', 'macro table'), function_name, function_oid, schema_name
from duckdb_functions()
where not internal;
