"""ZetaSQL's resolved expressions as DuckDB SQL, each cast to exactly its BigQuery type."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from ..bigquery.schema import Column, Type
from ..errors import make_query_error, make_unsupported_error
from . import functions
from .evaluator import Evaluator
from .protos import build_struct_sql, decode_value, format_literal
from .tree import Node

TIMESTAMP, STRING = Type("TIMESTAMP"), Type("STRING")
CURRENT = ("current_timestamp", "current_datetime", "current_date", "current_time")
# ZetaSQL has these and BigQuery does not.
NOT_IN_BIGQUERY = {"array_includes", "array_includes_any", "array_includes_all", "flatten", "pi"}


@dataclass(frozen=True)
class Value:
    type: Type
    value: Any


def format_column_name(column: Node) -> str:
    """ZetaSQL numbers columns uniquely in a statement, so no name needs a qualifier."""
    return f"v{column.column_id}"


def build_order_sql(items: list[Node]) -> str:
    keys = []
    for item in items:
        name = format_column_name(item.column_ref.column)
        nulls_last = {"NULLS_FIRST": False, "NULLS_LAST": True}.get(
            item.null_order, item.is_descending
        )
        order = (
            f"{'DESC' if item.is_descending else 'ASC'} NULLS {'LAST' if nulls_last else 'FIRST'}"
        )
        if item.column_ref.value_type.kind == "FLOAT64":
            keys.append(f"NOT isnan({name}) {order}")
        keys.append(f"{name} {order}")
    return f" ORDER BY {', '.join(keys)}" if keys else ""


def find_ordering(scan: Node) -> list[Node]:
    """The ORDER BY that a scan's rows still follow."""
    while scan.is_ordered and scan.kind != "OrderByScan":
        scan = scan.query if scan.kind == "WithScan" else scan.input_scan
    return list(scan.order_by_item_list) if scan.kind == "OrderByScan" else []


class Expressions(ABC):
    def __init__(self, evaluator: Evaluator, values: dict[str, Value]) -> None:
        """`values` holds variables, @parameters and @@system variables, in lower case."""
        self.evaluator = evaluator
        self.values = values
        self.now = format_literal(datetime.now(UTC).replace(tzinfo=None), TIMESTAMP)

    @abstractmethod
    def compile_scan(self, node: Node) -> str: ...

    def compile_expression(self, node: Node) -> str:
        match node.kind:
            case "ColumnRef":
                return format_column_name(node.column)
            case "Literal":
                return format_literal(
                    decode_value(node.value.value, node.value_type), node.value_type
                )
            case "Parameter":
                return self.compile_named_value(f"@{node.name or node.position}")
            case "Constant":
                return self.compile_named_value(node.constant.name)
            case "SystemVariable":
                return self.compile_named_value("@@" + ".".join(node.name_path))
        return f"CAST({self.compile_untyped(node)} AS {node.value_type.engine})"

    def compile_named_value(self, name: str) -> str:
        found = self.values[name.lower()]
        return format_literal(found.value, found.type)

    def compile_untyped(self, node: Node) -> str:
        match node.kind:
            case "DMLDefault":
                return "NULL"
            case "MakeStruct":
                return build_struct_sql(
                    [self.compile_expression(field) for field in node.field_list]
                )
            case "GetStructField":
                return f"({self.compile_expression(node.expr)}).f{node.field_idx}"
            case "GetJsonField":
                return self.evaluator.compile_call(node, self.compile_expression)
            case "Cast":
                return self.compile_cast(node)
            case "FunctionCall":
                return self.compile_function(node)
            case "SubqueryExpr":
                return self.compile_subquery(node)
        raise make_unsupported_error(f"the expression {node.kind}")

    def compile_cast(self, node: Node) -> str:
        source, target = node.expr.value_type, node.value_type
        value = self.compile_expression(node.expr)
        if (
            source.engine == target.engine
            and source.strip_attributes() == target.strip_attributes()
        ):
            return value
        if node.type_modifiers and node.type_modifiers.type_parameters.ListFields():
            raise make_query_error("Parameterized types are not allowed in CAST expressions.")
        template = None if node.format else functions.CASTS.get(f"{source.kind} {target.kind}")
        if template:
            return template.format(value)
        exact = self.evaluator.compile_call(node, self.compile_expression)
        if source == STRING and target.kind in functions.CANONICAL_TEXT and not node.format:
            is_canonical = f"regexp_full_match({value}, '{functions.CANONICAL_TEXT[target.kind]}')"
            return (
                f"CASE WHEN {is_canonical} THEN CAST({value} AS {target.engine}) ELSE {exact} END"
            )
        return exact

    def compile_function(self, node: Node) -> str:
        name = node.function_name
        if name in NOT_IN_BIGQUERY or node.generic_argument_list:
            raise make_query_error(f"Function not found: {name}")
        if name in CURRENT:
            if not node.argument_list:
                return self.now
            sql = f"{name.removeprefix('current_')}(@p0, @p1)"
            in_zone = self.evaluator.get_function(sql, [TIMESTAMP, STRING], node.value_type)
            return f"{in_zone}({self.now}, {self.compile_expression(node.argument_list[0])})"
        template = functions.find_template(node)
        if template is None:
            return self.evaluator.compile_call(node, self.compile_expression)
        operands = (self.compile_expression(operand) for operand in node.argument_list)
        return f"({template.format(*operands)})"

    def compile_subquery(self, node: Node) -> str:
        rows = f"FROM ({self.compile_scan(node.subquery)})"
        if node.subquery_type == "EXISTS":
            return f"EXISTS (SELECT 1 {rows})"
        value = format_column_name(node.subquery.column_list[0])
        match node.subquery_type:
            case "SCALAR":
                return f"(SELECT {value} {rows})"
            case "IN":
                return f"({self.compile_expression(node.in_expr)} IN (SELECT {value} {rows}))"
            case "ARRAY":
                order = build_order_sql(find_ordering(node.subquery))
                return f"coalesce((SELECT list({value}{order}) {rows}), [])"
        raise make_unsupported_error(f"a {node.subquery_type} subquery")

    def compile_aggregate(self, node: Node, window: str = "") -> str:
        """An aggregate function; or, given its OVER clause, an analytic one."""
        return f"CAST({self.compile_untyped_aggregate(node, window)} AS {node.value_type.engine})"

    def compile_untyped_aggregate(self, node: Node, window: str) -> str:
        name, operands = (
            node.function_name,
            [self.compile_expression(a) for a in node.argument_list],
        )
        kind = node.argument_list[0].value_type.kind if operands else ""
        distinct = "DISTINCT" if node.distinct else ""
        if not window and node.having_modifier:
            raise make_unsupported_error("HAVING MIN and HAVING MAX")
        if name == "$count_star":
            return f"count(*){window}"
        if name == "countif":
            return f"count(nullif({operands[0]}, false)){window}"
        if name == "min" and kind == "FLOAT64":
            value = operands[0]
            return f"if(bool_or(isnan({value})){window}, 'nan'::DOUBLE, min({value}){window})"
        if name == "array_agg":
            return self.compile_value_list(node, operands[0], window)
        if (name, kind) == ("sum", "BIGNUMERIC"):
            return f"sum_bignumeric({self.compile_value_list(node, operands[0], window)})"
        if name in ("string_agg", "array_concat_agg") or (name == "avg" and "NUMERIC" in kind):
            return self.compile_zetasql_aggregate(node, operands, window)
        nulls = "IGNORE NULLS" if node.null_handling_modifier == "IGNORE_NULLS" else ""
        return (
            functions.translate_function(name, len(operands), distinct, nulls).format(*operands)
            + window
        )

    def compile_value_list(self, node: Node, value: str, window: str) -> str:
        """The values that an aggregate sees, as a list."""
        order = "" if window else build_order_sql(node.order_by_item_list)
        values = f"list({'DISTINCT' if node.distinct else ''} {value}{order})"
        if node.null_handling_modifier == "IGNORE_NULLS" or node.function_name == "string_agg":
            values += f" FILTER ({value} IS NOT NULL)"
        limit = None if window else node.limit
        return f"({values}{window})" + (f"[:{self.compile_expression(limit)}]" if limit else "")

    def compile_zetasql_aggregate(self, node: Node, operands: list[str], window: str) -> str:
        first, *rest = (operand.value_type for operand in node.argument_list)
        extra = "".join(f", @p{i + 1}" for i in range(len(rest)))
        order = "" if node.function_name == "avg" else " ORDER BY o"
        sql = f"(SELECT {node.function_name}(r.x{extra}{order}) FROM UNNEST(@p0) r WITH OFFSET o)"
        rows = Type.from_element(Type("STRUCT", (Column("x", first),)))
        function = self.evaluator.get_function(sql, [rows, *rest], node.value_type)
        values = f"[{{f0: e}} FOR e IN {self.compile_value_list(node, operands[0], window)}]"
        return f"{function}({', '.join([values, *operands[1:]])})"
