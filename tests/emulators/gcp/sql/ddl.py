"""CREATE, ALTER and DROP TABLE."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..bigquery.catalog import Conflict, Table, require_table
from ..bigquery.engine import map_columns_by_name
from ..bigquery.job_context import JobContext
from ..bigquery.names import Ref
from ..bigquery.schema import DECIMAL_DIGITS, Column, Type, find_column_index
from ..bigquery.values import to_microseconds
from ..errors import ApiError, Json, make_invalid_error, make_query_error, make_unsupported_error
from ..policy import DAY
from .functions import CASTS
from .protos import decode_type
from .scans import Compiler
from .tree import Node

WIDENINGS = {"INT64": ("NUMERIC", "BIGNUMERIC", "FLOAT64"), "NUMERIC": ("BIGNUMERIC", "FLOAT64")}
# For each option: its type, its member in the table's resource, and its value there.
OPTIONS: dict[str, tuple[str, str, Callable[[Any], Any]]] = {
    "description": ("STRING", "description", str),
    "friendly_name": ("STRING", "friendlyName", str),
    "kms_key_name": ("STRING", "encryptionConfiguration", lambda key: {"kmsKeyName": key}),
    "require_partition_filter": ("BOOL", "requirePartitionFilter", bool),
    "expiration_timestamp": ("TIMESTAMP", "expirationTime", lambda at: to_microseconds(at) // 1000),
    "labels": ("ARRAY", "labels", lambda pairs: {pair["f0"]: pair["f1"] for pair in pairs}),
}
TYPE_MEMBERS = ("type", "precision", "scale", "maxLength")


def make_parameterized_column(name: str, type: Type, parameters: Any) -> Column:
    column = Column(name, type)
    if parameters and parameters.HasField("numeric_type_parameters"):
        numeric = parameters.numeric_type_parameters
        return replace(column, precision=numeric.precision, scale=numeric.scale)
    if parameters and parameters.HasField("string_type_parameters"):
        return replace(column, max_length=parameters.string_type_parameters.max_length)
    return column


def get_capacity(column: Column) -> tuple[float, ...]:
    """How much a column holds: digits before and after the point, or length."""
    if column.precision is not None:
        return column.precision - column.scale, column.scale
    if column.type.kind in ("INT64", *DECIMAL_DIGITS):
        integer_digits, fraction = DECIMAL_DIGITS.get(column.type.kind, (19, 0))
        return integer_digits + (column.type.kind == "BIGNUMERIC"), fraction
    return (column.max_length or float("inf"),) * 2


def parse_partitioning(key: Node) -> Json:
    name, operands = key.function_name, key.argument_list if key.function_name else [key]
    if operands[0].kind != "ColumnRef":
        raise make_unsupported_error("this PARTITION BY expression")
    field, kind = operands[0].column.name, operands[0].value_type.kind
    if name == "date" or (not name and kind == "DATE"):
        return {"timePartitioning": {"type": "DAY", "field": field}}
    if name.endswith("_trunc"):
        units = {1: "YEAR", 2: "MONTH", 3: "DAY", 7: "HOUR"}
        unit = units.get(operands[1].value.value.enum_value, "another unit")
        return {"timePartitioning": {"type": unit, "field": field}}
    if name == "range_bucket" and operands[1].function_name == "generate_array":
        bounds = [bound.value.value.int64_value for bound in operands[1].argument_list]
        limits = dict(zip(("start", "end", "interval"), map(str, [*bounds, 1]), strict=False))
        return {"rangePartitioning": {"field": field, "range": limits}}
    raise make_query_error(
        "PARTITION BY expression must be a DATE column, DATE(column), a truncation of a column, "
        "or RANGE_BUCKET(column, GENERATE_ARRAY(start, end, interval))"
    )


class Ddl:
    def __init__(self, context: JobContext, compiler: Compiler, ref: Ref) -> None:
        self.context = context
        self.compiler = compiler
        self.ref = ref

    def evaluate_constant(self, node: Node) -> Any:
        return self.context.cursor.execute(
            f"SELECT {self.compiler.compile_expression(node)}"
        ).fetchall()[0][0]

    def evaluate_options(self, options: list[Node], resource: Json) -> Json:
        """Return the members that OPTIONS(...) sets on `resource`."""
        members: Json = {}
        for option in options:
            name, value = option.name.lower(), self.evaluate_constant(option.value)
            if name == "partition_expiration_days" and "timePartitioning" in resource:
                lifetime = {"expirationMs": value and str(int(value * DAY * 1000))}
                members["timePartitioning"] = resource["timePartitioning"] | lifetime
                continue
            if name not in OPTIONS:
                raise make_query_error(f"Unknown option: {option.name}")
            kind, member, convert = OPTIONS[name]
            if value is not None and option.value.value_type.kind != kind:
                raise make_query_error(f"Option {option.name} value must have type {kind}")
            members[member] = None if value is None else convert(value)
        return members

    def build_field(self, definition: Node) -> Json:
        notes = definition.annotations
        column = make_parameterized_column(
            definition.name, definition.value_type, notes and notes.type_parameters
        )
        field = replace(column, required=bool(notes and notes.not_null)).to_json()
        if definition.default_value:
            field["defaultValueExpression"] = definition.default_value.sql
        return field | self.evaluate_options(notes.option_list if notes else [], {})

    def create(self, statement: Node) -> str:
        """Return ddlOperationPerformed, as the other statements do."""
        context, ref, mode = self.context, self.ref, statement.create_mode
        if context.find_table(ref, "tables.create") and mode == "CREATE_IF_NOT_EXISTS":
            return "SKIP"
        table = context.backend.catalog.make_table(ref, self.build_resource(statement))
        if statement.kind == "CreateTableAsSelectStmt" and not context.dry_run:
            columns = [output.column for output in statement.output_column_list]
            rows = self.compiler.compile_rows(statement.query, columns)
            added = context.backend.engine.store_rows(
                context.cursor, rows, table.columns, table.partitioning
            )
            context.check_partitions(ref, len(added.usage))
            table = table.copy_with_changes(segments=(added,))

        def change(current: Table | None) -> Table:
            if current and mode == "CREATE_IF_NOT_EXISTS":
                return current
            if current and mode != "CREATE_OR_REPLACE":
                raise ApiError("duplicate", f"Already Exists: Table {ref}")
            if current and current.partitioning != table.partitioning:
                raise make_invalid_error(
                    "Cannot replace a table with a different partitioning spec."
                )
            return table

        operation = "REPLACE" if context.transaction.find(ref) else "CREATE"
        context.transaction.apply(ref, change)
        return operation

    def build_resource(self, statement: Node) -> Json:
        if statement.like_table.name or (
            statement.kind == "CreateTableStmt" and statement.copy_from
        ):
            raise make_unsupported_error("CREATE TABLE LIKE and COPY")
        fields = [self.build_field(definition) for definition in statement.column_definition_list]
        resource: Json = {"schema": {"fields": fields}}
        for key in statement.partition_by_list:
            resource |= parse_partitioning(key)
        if keys := statement.cluster_by_list:
            if any(key.kind != "ColumnRef" for key in keys):
                raise make_query_error("CLUSTER BY takes only top-level columns")
            resource["clustering"] = {"fields": [key.column.name for key in keys]}
        if primary := statement.primary_key:
            if not primary.unenforced:
                raise make_query_error("Enforcement of primary keys is not supported")
            resource["tableConstraints"] = {
                "primaryKey": {"columns": list(primary.column_name_list)}
            }
        return resource | self.evaluate_options(statement.option_list, resource)

    def drop(self, statement: Node) -> str:
        if statement.object_type.upper() != "TABLE":
            raise make_unsupported_error(f"DROP {statement.object_type}")
        if statement.is_if_exists and not self.context.find_table(self.ref, "tables.delete"):
            return "SKIP"
        self.context.get_table(self.ref, "tables.delete")
        self.context.transaction.apply(self.ref, lambda _: None)
        return "DROP"

    def alter(self, statement: Node) -> str:
        if statement.is_if_exists and not self.context.find_table(self.ref, "tables.update"):
            return "SKIP"
        snapshot_table = table = self.context.get_table(self.ref, "tables.update")
        if statement.kind == "AlterTableSetOptionsStmt":
            table = table.copy_with_members(
                **self.evaluate_options(statement.option_list, table.resource)
            )
        else:
            for action in statement.alter_action_list:
                table = self.apply_alter_action(table, action)

        def change(current: Table | None) -> Table:
            if require_table(current, self.ref).etag != snapshot_table.etag:
                raise Conflict(self.ref)
            return table

        self.context.transaction.apply(self.ref, change)
        return "ALTER"

    def apply_alter_action(self, table: Table, action: Node) -> Table:
        if action.kind == "SetOptionsAction":
            return table.copy_with_members(
                **self.evaluate_options(action.option_list, table.resource)
            )
        if action.kind == "AddColumnAction":
            field = self.build_field(action.column_definition)
            if (
                action.is_if_not_exists
                and find_column_index(table.columns, field["name"]) is not None
            ):
                return table
            if field["mode"] == "REQUIRED":
                raise make_query_error("Cannot add required fields to an existing schema.")
            return table.copy_with_members(schema={"fields": [*table.fields, field]})
        if action.kind != "DropColumnAction" and not action.kind.startswith("AlterColumn"):
            raise make_unsupported_error(f"ALTER TABLE's {action.kind}")
        name = action.name if action.kind == "DropColumnAction" else action.column
        index = find_column_index(table.columns, name)
        if index is None and not action.is_if_exists:
            raise make_query_error(f"Column not found: {name}")
        return table if index is None else self.alter_column(table, index, action)

    def alter_column(self, table: Table, index: int, action: Node) -> Table:
        fields = table.fields
        match action.kind:
            case "AlterColumnOptionsAction":
                fields[index] = fields[index] | self.evaluate_options(action.option_list, {})
            case "AlterColumnDropNotNullAction":
                fields[index] = fields[index] | {"mode": "NULLABLE"}
            case "AlterColumnSetDataTypeAction":
                return self.widen_column(table, index, action)
            case "DropColumnAction":
                del fields[index]
                narrower = table.copy_with_members(schema={"fields": fields})
                return self.rewrite_table(
                    narrower,
                    table.build_rows_sql(),
                    map_columns_by_name(table.columns, narrower.columns),
                )
            case _:
                raise make_unsupported_error(f"ALTER TABLE's {action.kind}")
        return table.copy_with_members(schema={"fields": fields})

    def widen_column(self, table: Table, index: int, action: Node) -> Table:
        old, fields = table.columns[index], table.fields
        new = make_parameterized_column(
            old.name, decode_type(action.updated_type), action.updated_type_parameters
        )
        kinds = old.type.kind, new.type.kind
        if (old.type != new.type and kinds[1] not in WIDENINGS.get(kinds[0], ())) or any(
            after < before
            for before, after in zip(get_capacity(old), get_capacity(new), strict=True)
        ):
            raise make_query_error(
                "ALTER TABLE ALTER COLUMN SET DATA TYPE requires that the existing column type "
                f"({kinds[0]}) is assignable to the new type ({kinds[1]})"
            )
        keys = table.resource.get("tableConstraints", {}).get("primaryKey", {}).get("columns", [])
        if old.key in map(str.lower, keys):
            raise make_query_error(f"Cannot change the type of the key column {old.name}.")
        preserved = {
            name: value for name, value in fields[index].items() if name not in TYPE_MEMBERS
        }
        fields[index] = new.to_json() | preserved
        template = CASTS.get(" ".join(kinds), "{0}::VARCHAR" if kinds[1] == "FLOAT64" else "{0}")
        values = f", * EXCLUDE (rid, part) REPLACE ({template.format(f'c{index}')} AS c{index})"
        return self.rewrite_table(
            table.copy_with_members(schema={"fields": fields}), table.build_rows_sql(), values
        )

    def rewrite_table(self, table: Table, rows: str, values: str) -> Table:
        select = f"SELECT part{values} FROM ({rows})"
        stored = self.context.backend.engine.store_rows(
            self.context.cursor, select, table.columns, table.partitioning
        )
        return table.copy_without_rows().copy_with_changes(segments=(stored,))
