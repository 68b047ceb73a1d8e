"""Runs one SQL statement: permissions, quotas, the work, and its bill."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ..bigquery.catalog import Table
from ..bigquery.engine import build_assignment_sql, map_columns_by_name
from ..bigquery.job_context import JobContext, Result
from ..bigquery.names import Ref
from ..bigquery.schema import Column, Columns, Type, validate_fields
from ..bigquery.writes import Destination, Write
from ..errors import ApiError, Json, make_invalid_error, make_query_error, make_unsupported_error
from ..policy import make_rate_limit_error
from .analysis import Names, Path, analyze, list_read_paths, parse_parameters
from .cost import Meter
from .ddl import Ddl
from .dml import Dml
from .expressions import Value
from .scans import Compiler
from .tree import Node

DML = {
    "InsertStmt": "INSERT",
    "UpdateStmt": "UPDATE",
    "DeleteStmt": "DELETE",
    "MergeStmt": "MERGE",
    "TruncateStmt": "TRUNCATE_TABLE",
}
DDL = {
    "CreateTableStmt": "CREATE_TABLE",
    "CreateTableAsSelectStmt": "CREATE_TABLE_AS_SELECT",
    "AlterTableStmt": "ALTER_TABLE",
    "AlterTableSetOptionsStmt": "ALTER_TABLE",
    "DropStmt": "DROP_TABLE",
}
STATEMENT_TYPES = DML | DDL | {"QueryStmt": "SELECT", "AssertStmt": "ASSERT"}


def name_result_columns(outputs: list[Node]) -> Columns:
    """Name the columns as BigQuery does: f0_ for a nameless one, a_1 for a second a."""
    columns: dict[str, Column] = {}
    nameless = (f"f{number}_" for number in range(len(outputs)))
    for output in outputs:
        base = name = next(nameless) if output.name.startswith("$") else output.name
        for number in range(1, len(outputs) + 1):
            if name.lower() not in columns:
                break
            name = f"{base}_{number}"
        columns[name.lower()] = Column(name, add_field_names(output.column.value_type))
    return tuple(columns.values())


def add_field_names(type: Type) -> Type:
    fields = (
        Column(field.name or f"_field_{number}", add_field_names(field.type))
        for number, field in enumerate(type.fields, 1)
    )
    return Type(type.kind, tuple(fields))


def uses_default_zone(node: Node) -> bool:
    if node.kind == "Cast":
        kinds = {node.value_type.kind, node.expr.value_type.kind}
        return len(kinds) == 2 and "TIMESTAMP" in kinds and not node.time_zone
    return node.function_name == "timestamp_trunc" and len(node.argument_list) == 2


class Session:
    """What the statements of one job share."""

    def __init__(self, context: JobContext, config: Json) -> None:
        self.context = context
        self.config = config
        self.names = Names(context.project, config.get("defaultDataset"))
        self.values = parse_parameters(config) | {"@@row_count": Value(Type("INT64"), None)}
        self.in_transaction = False
        self.processed = 0
        self.billed = 0

    def execute(self, sql: str, target: Path = ()) -> Json:
        """Return the statement's statistics. `target` is the table of a DDL statement."""
        with ExitStack() as exit_stack:
            statement = Statement(self, sql, target, exit_stack)
            if self.in_transaction or self.context.dry_run:
                statistics = statement.run()
            else:
                statistics = self.context.run_atomically(statement.run)
        self.processed += int(statistics["totalBytesProcessed"])
        self.billed += int(statistics["totalBytesBilled"])
        if "numDmlAffectedRows" in statistics:
            self.values["@@row_count"] = Value(Type("INT64"), int(statistics["numDmlAffectedRows"]))
        return statistics


class Statement:
    def __init__(self, session: Session, sql: str, target: Path, exit_stack: ExitStack) -> None:
        self.session = session
        self.context = session.context
        self.backend = session.context.backend
        self.sql = sql
        self.target = target
        self.exit_stack = exit_stack
        # A rerun after a conflict uses no more quota.
        self.is_counted = self.context.dry_run

    def run(self) -> Json:
        context, session = self.context, self.session
        paths = list_read_paths(self.backend.zetasql, self.sql)
        tables = {
            path: context.get_table(session.names.resolve_path(path), "tables.getData")
            for path in paths
        }
        if self.target and (
            table := context.find_table(session.names.resolve_path(self.target), "tables.get")
        ):
            tables[self.target] = table
        node = self.analyze(tables)
        if node.kind not in STATEMENT_TYPES:
            raise make_unsupported_error(f"the statement {node.kind}")
        if session.config.get("destinationTable") and node.kind != "QueryStmt":
            raise make_invalid_error(
                "Cannot set destination table in jobs with DML or DDL statements"
            )
        if session.config.get("destinationEncryptionConfiguration") and node.kind != "QueryStmt":
            raise make_invalid_error(
                "Cannot set a destination's key in jobs with DML or DDL statements"
            )
        has_non_utc_zone = (
            self.backend.policy.get_setting("foreign_zone", t.ref.scope) for t in tables.values()
        )
        if any(has_non_utc_zone) and any(map(uses_default_zone, node.walk())):
            raise make_unsupported_error("a default time zone other than UTC")
        self.report_controls(list(tables.values()))
        compiler = Compiler(self.backend.evaluator, session.values, list(tables.values()))
        meter = Meter(compiler, context.cursor)
        context.result = None
        if node.kind in DML:
            self.acquire_dml_quota(compiler.get_table(node.table_scan).ref)
            statistics = Dml(context, compiler, meter, node).run(session.in_transaction)
        else:
            meter.visit(node, [])
            self.check_bill(meter)
            run = {"QueryStmt": self.run_query, "AssertStmt": self.run_assertion}.get(
                node.kind, self.run_ddl
            )
            statistics = run(node, compiler)
        self.check_bill(meter)
        return statistics | {
            "statementType": STATEMENT_TYPES[node.kind],
            "totalBytesProcessed": str(meter.processed),
            "totalBytesBilled": str(0 if context.dry_run else meter.billed),
            "referencedTables": [table.ref.to_json() for table in meter.read],
            "cacheHit": False,
        }

    def report_controls(self, tables: list[Table]) -> None:
        statistics = self.context.statistics
        if any(table.row_policies for table in tables):
            statistics["rowLevelSecurityStatistics"] = {"rowLevelSecurityApplied": True}
        if any(self.backend.policy.get_setting("masked", table.ref.scope) for table in tables):
            statistics["dataMaskingStatistics"] = {"dataMaskingApplied": True}

    def analyze(self, tables: dict[Path, Table]) -> Node:
        try:
            return analyze(self.backend.zetasql, self.sql, tables, self.session.values)
        except ApiError as error:
            if self.target and error.message.startswith("Table not found"):
                self.context.get_table(
                    self.session.names.resolve_path(self.target), "tables.update"
                )
            raise

    def check_bill(self, meter: Meter) -> None:
        limit = int(self.session.config.get("maximumBytesBilled") or 0)
        needed = self.session.billed + meter.billed
        if limit and needed > limit and not self.context.dry_run:
            message = (
                f"Query exceeded limit for bytes billed: {limit}. {needed} or higher required."
            )
            raise ApiError("bytesBilledLimitExceeded", message)

    def acquire_dml_quota(self, ref: Ref) -> None:
        policy, caller = self.backend.policy, self.context.caller
        self.backend.check_permission(caller, "tables.updateData", ref)
        if not (policy.get_setting("billing", self.context.project) or caller.is_control):
            raise ApiError(
                "billingNotEnabled",
                "Billing has not been enabled for this project. DML queries are not allowed in "
                "the free tier. Set up a billing account to remove this restriction.",
            )
        if not self.is_counted:
            self.is_counted = True
            if not policy.consume_quota(
                caller, f"dml {ref}", policy.get_setting("dml_per_10s", ref.scope), 10
            ):
                raise make_rate_limit_error("table dml operations for this table")
            self.backend.count_update(caller, ref, is_dml=True)
            self.exit_stack.enter_context(self.track_outstanding_dml(ref))

    @contextmanager
    def track_outstanding_dml(self, ref: Ref) -> Iterator[None]:
        backend, limit = self.backend, self.backend.policy.get_setting("dml_outstanding", ref.scope)
        with backend.catalog.lock:
            if backend.outstanding_dml[ref] >= limit:
                message = (
                    f"Too many DML statements outstanding against table {ref}, limit is {limit}."
                )
                raise ApiError("resourcesExceeded", message)
            backend.outstanding_dml[ref] += 1
        try:
            yield
        finally:
            with backend.catalog.lock:
                backend.outstanding_dml[ref] -= 1

    def run_query(self, node: Node, compiler: Compiler) -> Json:
        context, outputs = self.context, node.output_column_list
        columns = name_result_columns(outputs)
        rows = compiler.compile_rows(node.query, [output.column for output in outputs])
        if node.is_value_table and columns[0].type.kind == "STRUCT":
            columns = columns[0].type.fields
            values = "".join(f", c0.f{i} AS c{i}" for i in range(len(columns)))
            rows = f"SELECT part{values} FROM ({rows})"
        fields = [column.to_json() for column in columns]
        if self.session.config.get("destinationTable"):
            if len({output.name.lower() for output in outputs}) < len(outputs):
                raise make_query_error("Duplicate column names in the result are not supported.")
            to = Destination.from_config("query", self.session.config)
            if not self.is_counted:
                self.is_counted = True
                self.backend.count_job(context.caller, to.ref)
            written = Write(context, to, validate_fields(fields)).run(rows)
            rows = f"SELECT part{map_columns_by_name(written.columns, columns)} FROM {written.name}"
        values = ", ".join(
            build_assignment_sql(f"c{i}", column) if column.type.kind == "ARRAY" else f"c{i}"
            for i, column in enumerate(columns)
        )
        select = f"SELECT {values} FROM ({rows}){' LIMIT 0' if context.dry_run else ''}"
        context.result = Result(columns, context.cursor.execute(select).to_arrow_table())
        return {"schema": {"fields": fields}}

    def run_assertion(self, node: Node, compiler: Compiler) -> Json:
        select = f"SELECT {compiler.compile_expression(node.expression)}"
        if not self.context.dry_run and not self.context.cursor.execute(select).fetchall()[0][0]:
            raise make_query_error(node.description or "Assertion failed")
        return {}

    def run_ddl(self, node: Node, compiler: Compiler) -> Json:
        names = self.session.names
        ref = names.resolve_path(node.name_path)
        if ref not in names.temporary.values():
            if self.session.in_transaction:
                raise make_query_error("DDL on permanent tables is not supported in a transaction.")
            if not self.is_counted and node.kind != "DropStmt":
                self.is_counted = True
                self.backend.count_update(self.context.caller, ref)
        ddl = Ddl(self.context, compiler, ref)
        actions = {"CREATE": ddl.create, "ALTER": ddl.alter, "DROP": ddl.drop}
        run = actions[DDL[node.kind].partition("_")[0]]
        return {"ddlOperationPerformed": run(node), "ddlTargetTable": ref.to_json()}
