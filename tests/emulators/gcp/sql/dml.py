"""INSERT, UPDATE, DELETE, MERGE and TRUNCATE, as rows removed and rows added."""

from dataclasses import dataclass, field

from ..bigquery.catalog import Conflict, Table, require_table
from ..bigquery.engine import Segment
from ..bigquery.job_context import JobContext
from ..bigquery.schema import find_column_index
from ..errors import ApiError, Json, make_query_error, make_unsupported_error
from .cost import Meter
from .expressions import format_column_name
from .scans import Compiler
from .tree import Node

SEVERAL_MATCHES = "UPDATE/MERGE must match at most one source row for each target row"


@dataclass(frozen=True)
class Clause:
    """One WHEN of a MERGE; UPDATE and DELETE are merges with a single clause."""

    match: str
    action: str
    condition: Node | None = None
    assignments: list[tuple[Node, Node]] = field(default_factory=list)


def list_update_assignments(items: list[Node]) -> list[tuple[Node, Node]]:
    if any(item.target.kind != "ColumnRef" or not item.set_value for item in items):
        raise make_unsupported_error("updating part of a column")
    return [(item.target.column, item.set_value.value) for item in items]


def list_insert_assignments(columns: list[Node], row: Node) -> list[tuple[Node, Node]]:
    return list(zip(columns, (item.value for item in row.value_list), strict=True))


def list_clauses(statement: Node) -> list[Clause]:
    if statement.kind == "UpdateStmt":
        return [
            Clause("MATCHED", "UPDATE", None, list_update_assignments(statement.update_item_list))
        ]
    if statement.kind != "MergeStmt":
        return [Clause("MATCHED", "DELETE")]
    if statement.merge_expr.contains("TableScan", "WithRefScan"):
        raise make_query_error("Unsupported subquery with table in join predicate.")
    clauses = []
    for when in statement.when_clause_list:
        if any(
            node.kind == "SubqueryExpr" and is_correlated_to_table(node) for node in when.walk()
        ):
            raise make_query_error("Correlated Subquery is unsupported in WHEN clause.")
        assignments = list_update_assignments(when.update_item_list)
        if when.insert_row:
            assignments = list_insert_assignments(when.insert_column_list, when.insert_row)
        clauses.append(Clause(when.match_type, when.action_type, when.match_expr, assignments))
    return clauses


def is_correlated_to_table(subquery: Node) -> bool:
    return bool(subquery.parameter_list) and subquery.contains("TableScan")


class Dml:
    def __init__(
        self, context: JobContext, compiler: Compiler, meter: Meter, statement: Node
    ) -> None:
        self.context = context
        self.cursor = context.cursor
        self.compiler = compiler
        self.meter = meter
        self.statement = statement
        self.table = compiler.get_table(statement.table_scan)
        self.counts = {"INSERT": 0, "UPDATE": 0, "DELETE": 0}

    def run(self, in_transaction: bool) -> Json:
        """Apply the statement in the work's transaction, and return its statistics."""
        if self.table.row_policies and not any(
            policy["filterPredicate"].strip().upper() == "TRUE"
            for policy in self.table.row_policies
        ):
            message = f"Access Denied: Table {self.table.ref}: DML needs a TRUE row access policy."
            raise ApiError("accessDenied", message)
        if self.statement.kind == "InsertStmt":
            added, removed = self.insert(), None
        else:
            added, removed = self.merge()
        if not self.context.dry_run:
            self.publish(added, removed, in_transaction)
        names = {"INSERT": "inserted", "UPDATE": "updated", "DELETE": "deleted"}
        counts = {f"{names[action]}RowCount": str(n) for action, n in self.counts.items() if n}
        return {"numDmlAffectedRows": str(sum(self.counts.values())), "dmlStats": counts}

    def build_row_sql(self, values: list[tuple[Node, str]], keep_others: bool = False) -> str:
        """A select list in the engine's form for rows."""
        assigned = {
            find_column_index(self.table.columns, column.name): sql for column, sql in values
        }
        items = ["part" if keep_others else "NULL::VARCHAR AS part"]
        for i, column in enumerate(self.table.columns):
            value = assigned.get(i, f"c{i}" if keep_others else "NULL")
            items.append(f"CAST({value} AS {column.type.engine}) AS c{i}")
        return ", ".join(items)

    def compile_assignments(self, assignments: list[tuple[Node, Node]]) -> list[tuple[Node, str]]:
        return [(column, self.compiler.compile_expression(value)) for column, value in assignments]

    def insert(self) -> Segment | None:
        statement, columns = self.statement, self.statement.insert_column_list
        if statement.insert_mode != "OR_ERROR":
            raise make_query_error("Syntax error: INSERT takes no IGNORE, REPLACE or UPDATE")
        self.meter_other_children(statement.table_scan)
        if self.context.dry_run:
            return None
        selects = [
            "SELECT "
            + self.build_row_sql(self.compile_assignments(list_insert_assignments(columns, row)))
            for row in statement.row_list
        ]
        if statement.query:
            names = map(format_column_name, statement.query_output_column_list)
            values = self.build_row_sql(list(zip(columns, names, strict=True)))
            selects = [f"SELECT {values} FROM ({self.compiler.compile_scan(statement.query)})"]
        added = self.store(selects)
        self.counts["INSERT"] = added.rows if added else 0
        return added

    def meter_other_children(self, *scans: Node | None) -> None:
        for child in self.statement.iterate_children():
            if child not in scans:
                self.meter.visit(child, [])

    def merge(self) -> tuple[Segment | None, Segment | None]:
        statement, clauses = self.statement, list_clauses(self.statement)
        source = statement.from_scan if statement.kind in ("MergeStmt", "UpdateStmt") else None
        on = statement.merge_expr if statement.kind == "MergeStmt" else statement.where_expr
        scanned = self.meter_merge(clauses, source, on)
        if self.context.dry_run:
            changes_rows = any(clause.action != "INSERT" for clause in clauses)
            self.meter.rewritten = self.table.count_bytes(scanned) if changes_rows else 0
            return None, None
        self.classify(clauses, source, on)
        selects = [
            "SELECT "
            + self.build_row_sql(self.compile_assignments(c.assignments), c.action == "UPDATE")
            + f" FROM outcomes WHERE clause = {number}"
            for number, c in enumerate(clauses)
            if c.action != "DELETE"
        ]
        stored = ", ".join(f"c{i}" for i in range(len(self.table.columns)))
        gone = f"SELECT DISTINCT ON (rid) rid, part, {stored} FROM outcomes WHERE rid IS NOT NULL"
        removed = None
        if self.counts["UPDATE"] or self.counts["DELETE"]:
            removed = self.context.backend.engine.store_existing_rows(
                self.cursor, gone, self.table.columns
            )
            self.counts["DELETE"] = removed.rows - self.counts["UPDATE"]
        added = self.store(selects)
        if statement.kind != "TruncateStmt" and any(c.action != "INSERT" for c in clauses):
            changed = {part for segment in (added, removed) if segment for part in segment.usage}
            changed = changed if self.table.partitioning.unit else {""}
            self.meter.rewritten = self.table.count_bytes(changed & self.table.usage.keys())
        return added, removed

    def meter_merge(self, clauses: list[Clause], source: Node | None, on: Node | None) -> set[str]:
        statement, matches = self.statement, {clause.match for clause in clauses}
        if statement.kind == "TruncateStmt":
            return set()
        inserting = "NOT_MATCHED_BY_TARGET" in matches
        self.meter_other_children(statement.table_scan, source)
        if source:
            self.meter.visit(source, [on] if on and not inserting else [])
        # The target rows that matter: those that a clause acts on or that prevent an insert.
        cases = [[on]] if on and inserting else []
        for clause in clauses:
            if clause.match != "NOT_MATCHED_BY_TARGET":
                filters = [clause.condition, on if clause.match == "MATCHED" else None]
                cases.append([node for node in filters if node])
        return self.meter.charge_scan(statement.table_scan, cases, statement.column_access_list)

    def classify(self, clauses: list[Clause], source: Node | None, on: Node | None) -> None:
        """Fill `outcomes` with each row, or pair of rows, and the clause that acts on it."""
        compiler, run = self.compiler, self.cursor.execute
        target = compiler.compile_table_scan(self.statement.table_scan, extra=", *")
        incoming = compiler.compile_scan(source) if source else "SELECT 1 AS one"
        self.create_temporary_table(
            "source", f"SELECT *, row_number() OVER () AS sid FROM ({incoming})"
        )
        self.create_temporary_table(
            "pairs", f"FROM ({target}), source WHERE {compiler.compile_condition(on)}"
        )
        candidates = {
            "MATCHED": "pairs",
            "NOT_MATCHED_BY_TARGET": "source ANTI JOIN pairs USING (sid)",
            "NOT_MATCHED_BY_SOURCE": f"({target}) ANTI JOIN pairs USING (rid)",
        }
        selects = ["SELECT *, 0 AS clause FROM pairs WHERE false"]
        for match, rows in candidates.items():
            if branches := [
                f"WHEN {compiler.compile_condition(clause.condition)} THEN {number}"
                for number, clause in enumerate(clauses)
                if clause.match == match
            ]:
                selects.append(f"SELECT *, CASE {' '.join(branches)} END AS clause FROM {rows}")
        outcomes = f"FROM ({' UNION ALL BY NAME '.join(selects)}) WHERE clause IS NOT NULL"
        self.create_temporary_table("outcomes", outcomes)
        if any((clause.match, clause.action) == ("MATCHED", "UPDATE") for clause in clauses):
            repeated = "FROM pairs SEMI JOIN outcomes USING (rid) GROUP BY rid HAVING count(*) > 1"
            if run(f"SELECT rid {repeated} LIMIT 1").fetchall():
                raise make_query_error(SEVERAL_MATCHES)
        for number, count in run("SELECT clause, count(*) FROM outcomes GROUP BY 1").fetchall():
            self.counts[clauses[number].action] += count

    def create_temporary_table(self, name: str, select: str) -> None:
        self.cursor.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS {select}")

    def store(self, selects: list[str]) -> Segment | None:
        if not selects:
            return None
        table, rows = self.table, " UNION ALL ".join(selects)
        added = self.context.backend.engine.store_rows(
            self.cursor, rows, table.columns, table.partitioning
        )
        return added if added.rows else None

    def publish(self, added: Segment | None, removed: Segment | None, in_transaction: bool) -> None:
        """Only removing rows can conflict: within a partition, or for a transaction anywhere."""
        snapshot_table, mutation = self.table, object()
        mutated = list(removed.usage) if removed else []
        self.context.check_partitions(
            snapshot_table.ref, len({*mutated, *(added.usage if added else [])})
        )

        def change(current: Table | None) -> Table:
            table = require_table(current, snapshot_table.ref)
            if table.partitioning != snapshot_table.partitioning or not is_schema_compatible(
                snapshot_table, table
            ):
                raise Conflict(snapshot_table.ref)
            if mutated and (
                table.contents is not snapshot_table.contents
                or (in_transaction and table.mutations != snapshot_table.mutations)
                or any(
                    table.mutations.get(p) is not snapshot_table.mutations.get(p) for p in mutated
                )
            ):
                raise Conflict(snapshot_table.ref)
            if not added and not removed:
                return table
            return table.copy_with_changes(
                segments=table.segments + ((added,) if added else ()),
                removed=table.removed + ((removed,) if removed else ()),
                mutations=table.mutations | dict.fromkeys(mutated, mutation),
            )

        self.context.transaction.apply(snapshot_table.ref, change)


def is_schema_compatible(old: Table, new: Table) -> bool:
    """Whether rows written for `old` still suit `new`."""
    return {(c.key, c.type) for c in old.columns} <= {(c.key, c.type) for c in new.columns}
