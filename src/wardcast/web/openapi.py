"""The OpenAPI description. Each table's rows and filters are derived from the warehouse schema."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from wardcast.sql import load_dictionary
from wardcast.warehouse.connection import open_database
from wardcast.warehouse.schema import apply_migrations
from wardcast.web.table_queries import COMPARISONS, read_column_types
from wardcast.web.table_routes import (
    COUNT_HEADER,
    SNAPSHOT_HEADER,
    PageOptions,
    describe_tables,
    map_paths_to_relations,
)

type Schema = dict[str, Any]

API_PREFIX = "/api/v1"
# By the start of a SQL type's name.
JSON_TYPES: dict[str, Schema] = {
    "VARCHAR": {"type": "string"},
    "BOOLEAN": {"type": "boolean"},
    "DATE": {"type": "string", "format": "date"},
    "TIMESTAMP": {"type": "string", "format": "date-time"},
    "INTEGER": {"type": "integer"},
    "BIGINT": {"type": "integer"},
    "": {"type": "number"},
}
PAGE_HEADERS = {
    COUNT_HEADER: "The number of rows that match the filters.",
    SNAPSHOT_HEADER: "The id of the snapshot that the rows are from.",
    "Link": 'The next page, as rel="next", if there is one.',
}


def build_description(app: FastAPI) -> Schema:
    """Return the OpenAPI description of the routes of `app` under `API_PREFIX`."""
    description = get_openapi(title="wardcast", version=version("wardcast"), routes=app.routes)
    paths, schemas = description["paths"], description["components"]["schemas"]
    template = paths[f"{API_PREFIX}/forecasts"]["get"]
    with open_database(Path(":memory:")) as db:
        apply_migrations(db, 0)
        for path, relation in map_paths_to_relations().items():
            name, types = path.rpartition("/")[2], read_column_types(db, relation)
            key = name if path.startswith("/tables/") else f"api_{name}"
            schemas[key] = _describe_row(relation.strip('"'), types)
            summary = {"summary": describe_tables().get(name), "operationId": f"get_{name}"}
            operation = paths.get(API_PREFIX + path, {"get": template | summary})["get"]
            paths[API_PREFIX + path] = {"get": _describe_operation(operation, key, types)}
    responses = paths[f"{API_PREFIX}/scenarios/evaluate"]["post"]["responses"]
    responses["200"]["content"] = _describe_content("scenario_forecasts")
    description["components"]["securitySchemes"] = {"basic": {"type": "http", "scheme": "basic"}}
    return description | {"security": [{}, {"basic": []}]}


def _describe_operation(operation: Schema, schema_name: str, types: dict[str, str]) -> Schema:
    filters = [
        {"name": column + suffix, "in": "query", "schema": schema}
        for column, sql_type in types.items()
        if (schema := _to_json_schema(sql_type))["type"] != "array"
        for suffix in ("", *(COMPARISONS if sql_type not in ("VARCHAR", "BOOLEAN") else ()))
        if column + suffix not in PageOptions.model_fields
    ]
    success = {
        "description": "The matching rows.",
        "headers": {
            name: {"description": text, "schema": {"type": "string"}}
            for name, text in PAGE_HEADERS.items()
        },
        "content": _describe_content(schema_name) | {"text/csv": {"schema": {"type": "string"}}},
    }
    return operation | {
        "parameters": [*operation["parameters"], *filters],
        "responses": operation["responses"] | {"200": success},
    }


def _describe_content(schema_name: str) -> Schema:
    rows = {"type": "array", "items": {"$ref": f"#/components/schemas/{schema_name}"}}
    return {"application/json": {"schema": rows}}


def _describe_row(table: str, types: dict[str, str]) -> Schema:
    meanings = load_dictionary()["columns"]
    properties = {}
    for column, sql_type in types.items():
        schema = _to_json_schema(sql_type)
        meaning = meanings.get(f"{table}.{column}") or meanings.get(column, "")
        properties[column] = schema | {"type": [schema["type"], "null"], "description": meaning}
    return {
        "type": "object",
        "properties": properties,
        "required": list(types),
        "additionalProperties": False,
    }


def _to_json_schema(sql_type: str) -> Schema:
    if sql_type.endswith("]"):
        return {"type": "array", "items": _to_json_schema(sql_type.rpartition("[")[0])}
    return next(schema for prefix, schema in JSON_TYPES.items() if sql_type.startswith(prefix))
