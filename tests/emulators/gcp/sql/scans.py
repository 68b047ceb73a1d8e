"""ZetaSQL's resolved queries as DuckDB SQL."""

import sqlglot

from ..bigquery.catalog import Table
from ..errors import make_unsupported_error
from .evaluator import Evaluator
from .expressions import Expressions, Value, build_order_sql, find_ordering, format_column_name
from .tree import Node

BOUNDARIES = {
    "UNBOUNDED_PRECEDING": "UNBOUNDED PRECEDING",
    "OFFSET_PRECEDING": "{} PRECEDING",
    "CURRENT_ROW": "CURRENT ROW",
    "OFFSET_FOLLOWING": "{} FOLLOWING",
    "UNBOUNDED_FOLLOWING": "UNBOUNDED FOLLOWING",
}


def build_aliases(sources: list[str], targets: list[Node]) -> str:
    pairs = zip(sources, targets, strict=True)
    return (
        ", ".join(f"{source} AS {format_column_name(target)}" for source, target in pairs)
        or "1 AS one"
    )


def build_visible_rows_sql(table: Table) -> str:
    """The rows that pass any row access policy. Every policy applies to every account."""
    if not table.row_policies:
        return table.build_rows_sql()
    indexes = {column.name.lower(): i for i, column in enumerate(table.columns)}
    predicates = " OR ".join(f"({policy['filterPredicate']})" for policy in table.row_policies)
    condition = sqlglot.parse_one(predicates, read="bigquery")
    for column in list(condition.find_all(sqlglot.exp.Column)):
        column.replace(sqlglot.exp.column(f"c{indexes[column.name.lower()]}"))
    return f"SELECT * FROM ({table.build_rows_sql()}) WHERE {condition.sql('duckdb')}"


class Compiler(Expressions):
    def __init__(self, evaluator: Evaluator, values: dict[str, Value], tables: list[Table]) -> None:
        super().__init__(evaluator, values)
        self.tables = tables
        self.with_entries: dict[str, Node] = {}

    def get_table(self, scan: Node) -> Table:
        return self.tables[int(scan.table.serialization_id)]

    def compile_rows(self, query: Node, columns: list[Node]) -> str:
        """A query's result in the engine's form for rows."""
        values = "".join(
            f", {format_column_name(column)} AS c{i}" for i, column in enumerate(columns)
        )
        order = build_order_sql(find_ordering(query))
        return f"SELECT NULL::VARCHAR AS part{values} FROM ({self.compile_scan(query)}){order}"

    def compile_condition(self, node: Node | None) -> str:
        return self.compile_expression(node) if node else "true"

    def compile_scan(self, node: Node) -> str:
        """A SELECT that yields at least the scan's columns."""
        match node.kind:
            case "SingleRowScan":
                return "SELECT 1 AS one"
            case "TableScan":
                return self.compile_table_scan(node)
            case "ProjectScan":
                computed = [
                    (self.compile_expression(item.expr), item.column) for item in node.expr_list
                ]
                return self.add_computed_columns(node.input_scan, computed)
            case "FilterScan":
                source = self.add_computed_columns(node.input_scan)
                return f"{source} WHERE {self.compile_expression(node.filter_expr)}"
            case "OrderByScan":
                return self.add_computed_columns(node.input_scan)
            case "LimitOffsetScan":
                rows = self.add_computed_columns(node.input_scan) + build_order_sql(
                    find_ordering(node.input_scan)
                )
                offset = self.compile_expression(node.offset) if node.offset else 0
                return f"{rows} LIMIT {self.compile_expression(node.limit)} OFFSET {offset}"
            case "JoinScan":
                left, right = (
                    self.add_computed_columns(node.left_scan),
                    self.compile_scan(node.right_scan),
                )
                condition = self.compile_condition(node.join_expr)
                return f"{left} {node.join_type} JOIN ({right}) ON {condition}"
            case "ArrayScan":
                return self.compile_array_scan(node)
            case "AggregateScan":
                return self.compile_aggregate_scan(node)
            case "AnalyticScan":
                return self.compile_analytic_scan(node)
            case "SetOperationScan":
                return self.compile_set_operation(node)
            case "WithScan" if not node.recursive:
                return self.compile_with_scan(node)
            case "WithRefScan":
                sources = self.with_entries[node.with_query_name].column_list
                values = build_aliases(list(map(format_column_name, sources)), node.column_list)
                return f"SELECT {values} FROM w{self.get_entry_number(node.with_query_name)}"
        raise make_unsupported_error(f"the query construct {node.kind}")

    def add_computed_columns(
        self, scan: Node, computed: list[tuple[str, Node]] | None = None
    ) -> str:
        values = "".join(
            f", {sql} AS {format_column_name(column)}" for sql, column in computed or []
        )
        return f"SELECT *{values} FROM ({self.compile_scan(scan)})"

    def compile_table_scan(self, node: Node, extra: str = "") -> str:
        if node.for_system_time_expr:
            raise make_unsupported_error("time travel")
        table = self.get_table(node)
        sources = [self.compile_stored_column(table, index) for index in node.column_index_list]
        aliases = build_aliases(sources, node.column_list)
        return f"SELECT {aliases}{extra} FROM ({build_visible_rows_sql(table)})"

    def compile_stored_column(self, table: Table, index: int) -> str:
        """Past the table's own columns comes _PARTITIONTIME."""
        return f"c{index}" if index < len(table.columns) else table.partitioning.build_start_sql()

    def compile_array_scan(self, node: Node) -> str:
        array = self.compile_expression(node.array_expr)
        values = f"unnest({array}) AS {format_column_name(node.element_column)}"
        if node.array_offset_column:
            offset = format_column_name(node.array_offset_column.column)
            values += f", unnest(range(len({array}))) AS {offset}"
        if not node.input_scan:
            return f"SELECT {values}"
        join = "LEFT JOIN" if node.is_outer else "JOIN"
        condition = self.compile_condition(node.join_expr)
        source = self.add_computed_columns(node.input_scan)
        return f"{source} {join} LATERAL (SELECT {values}) ON {condition}"

    def compile_aggregate_scan(self, node: Node) -> str:
        if node.grouping_set_list:
            raise make_unsupported_error("ROLLUP")
        keys = [(self.compile_expression(item.expr), item.column) for item in node.group_by_list]
        names = [format_column_name(column) for _, column in keys]
        values = [
            f"{self.compile_aggregate(a.expr)} AS {format_column_name(a.column)}"
            for a in node.aggregate_list
        ]
        return (
            f"SELECT {', '.join(names + values) or 'count(*) AS one'} "
            f"FROM ({self.add_computed_columns(node.input_scan, keys)}) "
            f"GROUP BY {', '.join(names) or '()'}"
        )

    def compile_analytic_scan(self, node: Node) -> str:
        computed = []
        for group in node.function_group_list:
            keys = group.partition_by.partition_by_list if group.partition_by else []
            window = f"PARTITION BY {', '.join(map(self.compile_expression, keys))}" if keys else ""
            window += build_order_sql(group.order_by.order_by_item_list if group.order_by else [])
            for item in group.analytic_function_list:
                over = f" OVER ({window}{self.compile_frame(item.expr.window_frame)})"
                computed.append((self.compile_aggregate(item.expr, over), item.column))
        return self.add_computed_columns(node.input_scan, computed)

    def compile_frame(self, frame: Node | None) -> str:
        if frame is None:
            return ""
        start, end = (
            BOUNDARIES[edge.boundary_type].format(self.compile_condition(edge.expression))
            for edge in (frame.start_expr, frame.end_expr)
        )
        return f" {frame.frame_unit} BETWEEN {start} AND {end}"

    def compile_set_operation(self, node: Node) -> str:
        operator = node.op_type.replace("_DISTINCT", "").replace("_", " ")
        return f" {operator} ".join(
            "SELECT "
            + build_aliases(
                list(map(format_column_name, item.output_column_list)), node.column_list
            )
            + f" FROM ({self.compile_scan(item.scan)})"
            for item in node.input_item_list
        )

    def get_entry_number(self, name: str) -> int:
        return list(self.with_entries).index(name)

    def compile_with_scan(self, node: Node) -> str:
        entries = []
        for entry in node.with_entry_list:
            rows = self.compile_scan(entry.with_subquery)
            self.with_entries[entry.with_query_name] = entry.with_subquery
            entries.append(f"w{self.get_entry_number(entry.with_query_name)} AS ({rows})")
        return f"WITH {', '.join(entries)} {self.add_computed_columns(node.query)}"
