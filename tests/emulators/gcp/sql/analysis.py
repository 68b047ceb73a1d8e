"""Gives ZetaSQL the tables and values that a statement names, and returns its resolved tree."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..bigquery.catalog import Table
from ..bigquery.names import Ref
from ..bigquery.parsing import DECODER, PARSE_ERRORS, make_parser
from ..bigquery.schema import ALIASES, ENGINE_TYPES, Column, Type
from ..errors import (
    Json,
    make_invalid_error,
    make_query_error,
    make_unsupported_error,
    require_member,
)
from .expressions import TIMESTAMP, Value
from .protos import encode_type, encode_value
from .tree import Node
from .zetasql import BUILTIN_POOL, ZetaSql

Path = tuple[str, ...]
DDL_TARGETS = {
    "AlterTableStatement": "path",
    "CreateTableStatement": "name",
    "DropStatement": "name",
}


@dataclass
class Names:
    """How a job completes the names of tables."""

    project: str
    default_dataset: Json | None
    temporary: dict[str, Ref] = field(default_factory=dict)

    def resolve_path(self, path: Iterable[str]) -> Ref:
        text = ".".join(path)
        parts = text.split(".")
        if "INFORMATION_SCHEMA" in parts or parts[-1].endswith(("*", "__TABLES__")):
            raise make_unsupported_error(f"the table {text}")
        if text in self.temporary:
            return self.temporary[text]
        if len(parts) == 1 and self.default_dataset:
            project = self.default_dataset.get("projectId") or self.project
            return Ref(project, require_member(self.default_dataset, "datasetId"), text)
        if len(parts) == 1:
            raise make_invalid_error(
                f'Table "{text}" must be qualified with a dataset (e.g. dataset.table).'
            )
        if len(parts) > 3 or ":" in text or "$" in text:
            raise make_query_error(f"Invalid table name: {text}")
        return Ref(*[self.project, *parts][-3:])


def list_read_paths(zetasql: ZetaSql, sql: str) -> list[Path]:
    reply = zetasql.call(
        "ExtractTableNamesFromStatement",
        sql_statement=sql,
        options=zetasql.language,
        allow_script=True,
    )
    return [tuple(name.table_name_segment) for name in reply.table_name]


def find_ddl_target(statement: Node) -> Path:
    """The table that a parsed statement creates, alters or drops, if any."""
    if statement.kind not in DDL_TARGETS:
        return ()
    return tuple(name.id_string for name in getattr(statement, DDL_TARGETS[statement.kind]).names)


def build_table_message(table: Table, name: str, number: int) -> Json:
    columns: list[Json] = [{"name": c.name, "type": encode_type(c.type)} for c in table.columns]
    if table.partitioning.unit and not table.partitioning.field:
        pseudo = {
            "name": "_PARTITIONTIME",
            "type": encode_type(TIMESTAMP),
            "is_pseudo_column": True,
        }
        columns.append(pseudo)
    writable = [column | {"is_writable_column": True} for column in columns]
    return {"name": name, "serialization_id": number, "column": writable}


def build_catalog_message(tables: dict[Path, Table], values: dict[str, Value]) -> Json:
    root: Json = {"name": "bigquery"}
    for number, (path, table) in enumerate(tables.items()):
        catalog = root
        for name in path[:-1]:
            inner = catalog.setdefault("catalog", [])
            if name not in [other["name"] for other in inner]:
                inner.append({"name": name})
            catalog = next(other for other in inner if other["name"] == name)
        catalog.setdefault("table", []).append(build_table_message(table, path[-1], number))
    root["constant"] = [
        {"name_path": [name], "type": encode_type(v.type), "value": encode_value(v.value, v.type)}
        for name, v in values.items()
        if name[0] != "@"
    ]
    return root


def analyze(
    zetasql: ZetaSql, sql: str, tables: dict[Path, Table], values: dict[str, Value]
) -> Node:
    """A table's serialization_id in the result is its index in `tables`."""
    types = {name: encode_type(value.type) for name, value in values.items()}
    parameters = {n[1:]: type for n, type in types.items() if n[0] == "@" and n[1] != "@"}
    options = zetasql.options({} if "1" in parameters else parameters)
    if "1" in parameters:
        options |= {
            "parameter_mode": "PARAMETER_POSITIONAL",
            "positional_query_parameters": list(parameters.values()),
        }
    options["system_variables"] = [
        {"name_path": name[2:].split("."), "type": type}
        for name, type in types.items()
        if name.startswith("@@")
    ]
    reply = zetasql.call(
        "Analyze",
        sql_statement=sql,
        options=options,
        simple_catalog=build_catalog_message(tables, values) | zetasql.functions,
        descriptor_pool_list=BUILTIN_POOL,
    )
    return Node(reply.resolved_statement)


def parse_parameter_type(spec: Json) -> Type:
    kind = ALIASES.get(require_member(spec, "type").upper(), spec["type"].upper())
    if kind == "ARRAY":
        return Type.from_element(parse_parameter_type(require_member(spec, "arrayType")))
    if kind == "STRUCT":
        fields = require_member(spec, "structTypes")
        return Type(
            kind, tuple(Column(f.get("name", ""), parse_parameter_type(f["type"])) for f in fields)
        )
    if kind not in ENGINE_TYPES:
        raise make_invalid_error(f"Invalid value for type: {kind} is not a valid value")
    return Type(kind)


def parse_parameter_value(spec: Json, type: Type) -> Any:
    if type.kind == "ARRAY":
        return [parse_parameter_value(item, type.element) for item in spec.get("arrayValues") or []]
    if type.kind == "STRUCT":
        members = require_member(spec, "structValues")
        return {
            f"f{i}": parse_parameter_value(members[f.name], f.type)
            for i, f in enumerate(type.fields)
        }
    if (text := spec.get("value")) is None:
        return None
    try:
        return make_parser(Column("", type))(DECODER.decode(text) if type.kind == "JSON" else text)
    except PARSE_ERRORS:
        raise make_query_error(f"Unparseable query parameter in type {type.kind}: {text}") from None


def parse_parameters(config: Json) -> dict[str, Value]:
    values = {}
    for number, parameter in enumerate(config.get("queryParameters") or [], 1):
        name = f"@{parameter.get('name') or number}".lower()
        if name in values:
            raise make_invalid_error(f"Duplicate query parameter {name}")
        type = parse_parameter_type(require_member(parameter, "parameterType"))
        values[name] = Value(
            type, parse_parameter_value(parameter.get("parameterValue") or {}, type)
        )
    return values
