"""Bytes processed, by BigQuery's published rules.

A statement pays for the columns that it names, in the partitions that constant filters
leave; one that changes rows also pays for the whole of each partition that it changes.
"""

from collections import defaultdict
from collections.abc import Iterable

from ..bigquery.catalog import Table
from ..bigquery.engine import Cursor
from ..bigquery.schema import find_column_index
from ..errors import make_query_error
from .expressions import format_column_name
from .functions import COMPARISONS
from .scans import Compiler
from .tree import Node

MIB = 1 << 20
PRUNING_TESTS = {*COMPARISONS, "$between", "$in", "$in_array", "$is_null"}
# Functions of the partitioning column that pruning sees through.
MONOTONIC = {"date", "date_trunc", "datetime_trunc", "timestamp_trunc", "$extract_date"}


def is_constant(node: Node) -> bool:
    return not node.contains("ColumnRef", "SubqueryExpr")


def is_key(node: Node, column: Node) -> bool:
    if node.kind == "ColumnRef":
        return bool(node.column.column_id == column.column_id)
    if node.kind == "Cast":
        return node.value_type.kind == "DATE" and is_key(node.expr, column)
    if node.function_name not in MONOTONIC:
        return False
    return is_key(node.argument_list[0], column) and all(map(is_constant, node.argument_list[1:]))


def is_pruning_test(node: Node, column: Node) -> bool:
    if node.function_name == "$not":
        return is_pruning_test(node.argument_list[0], column)
    if node.function_name not in PRUNING_TESTS:
        return False
    variable = [operand for operand in node.argument_list if not is_constant(operand)]
    return len(variable) == 1 and is_key(variable[0], column)


class Meter:
    def __init__(self, compiler: Compiler, cursor: Cursor) -> None:
        self.compiler = compiler
        self.cursor = cursor
        # For each table, the (partition, column) pairs that are read.
        self.read: dict[Table, set[tuple[str, str]]] = defaultdict(set)
        self.rewritten = 0

    @property
    def processed(self) -> int:
        cells = ((table, cell) for table, cells in self.read.items() for cell in cells)
        return self.rewritten + sum(table.usage[part][key] for table, (part, key) in cells)

    @property
    def billed(self) -> int:
        rounded = -(-self.processed // MIB) * MIB
        return max(rounded, 10 * MIB * len(self.read)) if rounded else 0

    def visit(self, node: Node, filters: list[Node]) -> None:
        """Charge for the tables below `node`, whose rows matter only where `filters` hold."""
        if node.kind == "TableScan":
            self.charge_scan(node, [filters])
            return
        below = self.push_down_filters(node, filters)
        for child in node.iterate_children():
            self.visit(child, below.get(id(child), []))

    def push_down_filters(self, node: Node, filters: list[Node]) -> dict[int, list[Node]]:
        match node.kind:
            case "FilterScan":
                return {id(node.input_scan): [*filters, node.filter_expr]}
            case "ProjectScan" | "OrderByScan" | "ArrayScan":
                return {id(node.input_scan): filters}
            case "JoinScan":
                joined = [*filters, node.join_expr] if node.join_expr else filters
                return {
                    id(node.left_scan): joined if node.join_type in ("INNER", "RIGHT") else filters,
                    id(node.right_scan): joined if node.join_type in ("INNER", "LEFT") else filters,
                }
        return {}

    def charge_scan(
        self, scan: Node, cases: list[list[Node]], access: Iterable[str] = ()
    ) -> set[str]:
        """Charge for the rows that pass all filters of any case; return their partitions."""
        table = self.compiler.get_table(scan)
        partitions = self.select_partitions(scan, table, cases)
        indexes = list(scan.column_index_list)
        if modes := list(access):
            indexes = [i for i, mode in zip(indexes, modes, strict=True) if "READ" in mode]
        keys = [table.columns[index].key for index in indexes if index < len(table.columns)]
        self.read[table] |= {(partition, key) for partition in partitions for key in keys}
        return partitions

    def select_partitions(self, scan: Node, table: Table, cases: list[list[Node]]) -> set[str]:
        partitioning = table.partitioning
        index = find_column_index(table.columns, partitioning.field)
        index = len(table.columns) if index is None else index
        column = dict(zip(scan.column_index_list, scan.column_list, strict=True)).get(index)
        tests = [column and self.build_conjunction(filters, column) for filters in cases]
        if not partitioning.unit or column is None or not all(tests):
            if table.resource.get("requirePartitionFilter"):
                raise make_query_error(
                    f"Cannot query over table '{table.ref.scope}.{table.ref.table}' without a "
                    f"filter over column(s) '{partitioning.field or '_PARTITIONTIME'}' that can "
                    "be used for partition elimination"
                )
            return set(table.usage)
        # A partition is read if one of its rows passes, or its first possible value would.
        start = f"CAST({partitioning.build_start_sql()} AS {column.value_type.engine})"
        value = self.compiler.compile_stored_column(table, index)
        values = f"unnest([{value}, coalesce({start}, {value})]) AS {format_column_name(column)}"
        self.cursor.execute(
            f"SELECT DISTINCT part FROM (SELECT DISTINCT part, {values} "
            f"FROM ({table.build_rows_sql()})) "
            f"WHERE {' OR '.join(map(str, tests)) or 'false'}"
        )
        return {partition for (partition,) in self.cursor.fetchall()}

    def build_conjunction(self, filters: list[Node], column: Node) -> str | None:
        """SQL for as much of the filters as refers only to `column` and constants."""
        tests = [test for node in filters if (test := self.build_pruning_predicate(node, column))]
        return f"({' AND '.join(tests)})" if tests else None

    def build_pruning_predicate(self, node: Node, column: Node) -> str | None:
        if node.function_name == "$and":
            return self.build_conjunction(node.argument_list, column)
        if node.function_name == "$or":
            tests = [
                self.build_pruning_predicate(operand, column) for operand in node.argument_list
            ]
            return f"({' OR '.join(map(str, tests))})" if all(tests) else None
        is_false = node.kind == "Literal" and not node.value.value.bool_value
        return (
            self.compiler.compile_expression(node)
            if is_false or is_pruning_test(node, column)
            else None
        )
