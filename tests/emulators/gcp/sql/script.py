"""Query jobs: one statement, or a script with variables, branches and transactions."""

import secrets
from contextlib import suppress

import duckdb

from ..bigquery.catalog import Conflict
from ..bigquery.engine import translate_error
from ..bigquery.job_context import JobContext
from ..bigquery.names import Ref
from ..bigquery.writes import Destination
from ..errors import (
    ApiError,
    Json,
    make_invalid_error,
    make_query_error,
    make_unsupported_error,
    require_member,
)
from .analysis import Names, find_ddl_target, list_read_paths
from .expressions import STRING, Value
from .statements import Session
from .tree import Node
from .zetasql import ZetaSql

MAX_SQL_LENGTH = 1 << 20
CONTROL_STATEMENTS = ("VariableDeclaration", "IfStatement", "BeginEndBlock", "RaiseStatement")


class Return(Exception):
    """RETURN ends a script."""


def check_query(config: Json) -> None:
    """Reject what BigQuery rejects before it creates the job."""
    sql = require_member(config, "query")
    if len(sql) > MAX_SQL_LENGTH:
        raise make_invalid_error(
            "The query is too large. The maximum query length is 1024.00K characters."
        )
    if config.get("priority") not in (None, "INTERACTIVE", "BATCH"):
        raise make_invalid_error(
            f"Invalid value for priority: {config['priority']} is not a valid value"
        )
    if config.get("useLegacySql") is not False and not sql.lower().startswith("#standardsql"):
        raise make_query_error("The query would run as legacy SQL: useLegacySql defaults to true.")
    if config.get("destinationTable"):
        Destination.from_config("query", config)


def parse(zetasql: ZetaSql, sql: str) -> list[Node]:
    reply = zetasql.call("Parse", sql_statement=sql, options=zetasql.language, allow_script=True)
    return list(Node(reply.parsed_script).statement_list_node.statement_list)


def is_temporary(statement: Node) -> bool:
    return statement.kind == "CreateTableStatement" and statement.scope == "TEMPORARY"


def list_referenced_tables(zetasql: ZetaSql, project: str, config: Json) -> list[Ref]:
    """For finding the job's location; what is wrong with the SQL fails the job later."""
    names, refs, paths = Names(project, config.get("defaultDataset")), [], []
    with suppress(ApiError):
        paths = list_read_paths(zetasql, config["query"]) or [
            find_ddl_target(node) for top in parse(zetasql, config["query"]) for node in top.walk()
        ]
    for path in filter(None, paths):
        with suppress(ApiError):
            refs.append(names.resolve_path(path))
    return refs


def run(context: JobContext, config: Json) -> None:
    statements, session = parse(context.backend.zetasql, config["query"]), Session(context, config)
    if not statements:
        raise make_query_error("Syntax error: Unexpected end of script")
    first = statements[0]
    if len(statements) == 1 and first.kind not in CONTROL_STATEMENTS and not is_temporary(first):
        context.statistics["query"] = session.execute(config["query"], find_ddl_target(first))
    elif config.get("destinationTable"):
        raise make_invalid_error("configuration.query.destinationTable cannot be set for scripts")
    else:
        Script(session).run(statements)
    context.statistics["totalBytesProcessed"] = str(session.processed)


class Script:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.context = session.context
        self.source = session.config["query"].encode()
        self.scratch = Ref(self.context.project, f"_script{secrets.token_hex(8)}", "")
        self.handling: ApiError | None = None
        self.position = 0

    def run(self, statements: list[Node]) -> None:
        """A transaction that is still open at the end is rolled back."""
        try:
            with suppress(Return):
                self.run_block(statements)
        except ApiError as error:
            if error.reason != "invalidQuery":
                raise
            *lines, last = self.source[: self.position].split(b"\n")
            source_location = f"[{len(lines) + 1}:{len(last) + 1}]"
            raise make_query_error(f"Query error: {error.message} at {source_location}") from None
        finally:
            self.drop_temporary_tables()
            self.context.statistics["numChildJobs"] = str(len(self.context.children))
            self.context.statistics["query"] = {
                "statementType": "SCRIPT",
                "totalBytesProcessed": str(self.session.processed),
                "totalBytesBilled": str(self.session.billed),
            }

    def get_source_text(self, node: Node) -> str:
        source_location = node.parse_location_range
        return str(self.source[source_location.start : source_location.end].decode())

    def run_block(self, statements: list[Node]) -> None:
        declared = set(self.session.values)
        for statement in statements:
            self.position = statement.parse_location_range.start
            try:
                self.run_statement(statement)
            except duckdb.Error as error:
                raise translate_error(error) from None
        for name in self.session.values.keys() - declared:
            del self.session.values[name]

    def run_statement(self, node: Node) -> None:
        match node.kind:
            case "BeginStatement" | "CommitStatement" | "RollbackStatement":
                self.run_transaction_control(node.kind)
            case "VariableDeclaration":
                self.declare(node)
            case "SingleAssignment":
                self.assign([node.variable], f"STRUCT({self.get_source_text(node.expression)})")
            case "AssignmentFromStruct":
                self.assign(
                    node.variables.identifier_list, self.get_source_text(node.struct_expression)
                )
            case "IfStatement":
                self.run_branch(node)
            case "BeginEndBlock":
                self.run_with_handler(node)
            case "RaiseStatement":
                if self.handling and not node.message:
                    raise self.handling
                if not self.context.dry_run:
                    raise make_query_error(self.evaluate(self.get_source_text(node.message)).value)
            case "ReturnStatement":
                raise Return
            case "WhileStatement" | "RepeatStatement" | "ForInStatement" | "CaseStatement":
                raise make_unsupported_error(f"the script statement {node.kind}")
            case _:
                if is_temporary(node):
                    self.add_temporary_table(".".join(find_ddl_target(node)))
                sql = self.get_source_text(node)
                self.context.children.append(
                    (sql, self.session.execute(sql, find_ddl_target(node)))
                )

    def run_transaction_control(self, kind: str) -> None:
        if self.session.in_transaction == (kind == "BeginStatement"):
            raise make_query_error("Transactions cannot be nested, nor ended before they begin.")
        self.session.in_transaction = kind == "BeginStatement"
        if self.context.dry_run:
            return
        try:
            if kind == "CommitStatement":
                self.context.commit()
        except Conflict as conflict:
            raise conflict.to_transaction_error() from None
        self.context.begin()

    def evaluate(self, expression: str) -> Value:
        """In a dry run every value is NULL."""
        last_result = self.context.result
        self.session.execute(f"SELECT ({expression}\n), 0")
        result, self.context.result = self.context.result, last_result
        assert result is not None
        return Value(result.columns[0].type, next(iter(result.rows[0].to_pylist()), None))

    def declare(self, node: Node) -> None:
        value = self.get_source_text(node.default_value) if node.default_value else "NULL"
        if node.type:
            # A typed struct coerces its field as an assignment does; CAST would do more.
            value = f"STRUCT<{self.get_source_text(node.type)}>({value})[OFFSET(0)]"
        initial = self.evaluate(value)
        for name in (variable.id_string.lower() for variable in node.variable_list.identifier_list):
            if name in self.session.values:
                raise make_query_error(f"Variable '{name}' redeclaration")
            self.session.values[name] = initial

    def assign(self, variables: list[Node], struct: str) -> None:
        names = [variable.id_string.lower() for variable in variables]
        if undeclared := set(names) - self.session.values.keys():
            raise make_query_error(f"Undeclared variable: {undeclared.pop()}")
        current = ", ".join(f"`{name}`" for name in names)
        new = self.evaluate(f"IF(TRUE, {struct}, STRUCT({current}))")
        for index, name in enumerate(names):
            type = self.session.values[name].type
            if new.type.fields[index].type.strip_attributes() != type.strip_attributes():
                raise make_query_error(f"Cannot coerce the value to the type of {name}")
            self.session.values[name] = Value(type, new.value and new.value[f"f{index}"])

    def run_branch(self, node: Node) -> None:
        others = node.elseif_clauses.elseif_clauses if node.elseif_clauses else []
        for test, body in [
            (node.condition, node.then_list),
            *((c.condition, c.body) for c in others),
        ]:
            if self.evaluate(f"({self.get_source_text(test)}) IS TRUE").value:
                self.run_block(body.statement_list)
                return
        if node.else_list:
            self.run_block(node.else_list.statement_list)

    def run_with_handler(self, node: Node) -> None:
        try:
            self.run_block(node.statement_list_node.statement_list)
        except ApiError as error:
            if not node.handler_list or error.reason in ("stopped", "notImplemented"):
                raise
            self.handling = error
            self.session.values["@@error.message"] = Value(STRING, error.message)
            self.run_block(
                node.handler_list.exception_handler_list[0].statement_list.statement_list
            )

    def add_temporary_table(self, name: str) -> None:
        project, dataset = self.scratch.project, self.scratch.dataset
        self.context.backend.catalog.datasets[project, dataset] = {
            "location": self.context.location
        }
        self.session.names.temporary[name] = Ref(project, dataset, name)

    def drop_temporary_tables(self) -> None:
        catalog = self.context.backend.catalog
        for ref in self.session.names.temporary.values():
            catalog.change_table(ref, lambda _: None)
        catalog.datasets.pop((self.scratch.project, self.scratch.dataset), None)
