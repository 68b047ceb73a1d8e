"""Functions that DuckDB calls back: ZetaSQL's evaluator, and exact decimal arithmetic.

Whatever DuckDB would not compute exactly as BigQuery does goes to ZetaSQL, a batch of rows
at a time. That is slower, and right by construction.
"""

import inspect
import threading
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import pyarrow as pa

from ..bigquery import decimals
from ..bigquery.engine import Engine
from ..bigquery.schema import Type
from ..bigquery.values import get_arrow_type
from .protos import decode_value, encode_type, encode_value
from .tree import Node
from .zetasql import BUILTIN_POOL, ZetaSql

INT64, NUMERIC, BIGNUMERIC = Type("INT64"), Type("NUMERIC"), Type("BIGNUMERIC")
BATCH_ROWS = 256


def fit_numeric(value: Decimal | None, precision: int, scale: int) -> Decimal | None:
    return None if value is None else decimals.round_decimal(value, precision, scale)


def fit_bignumeric(value: str | None, precision: int, scale: int) -> str | None:
    if value is None:
        return None
    number = decimals.round_decimal(
        decimals.unscale_decimal(decimals.unpack(value), "BIGNUMERIC"), precision, scale
    )
    return decimals.pack(decimals.scale_decimal(number, "BIGNUMERIC"))


def sum_bignumeric(values: list[str | None] | None) -> str | None:
    numbers = [decimals.unpack(value) for value in values or [] if value is not None]
    return decimals.pack(decimals.check_range(sum(numbers), "BIGNUMERIC")) if numbers else None


class Evaluator:
    def __init__(self, zetasql: ZetaSql, engine: Engine) -> None:
        self.zetasql = zetasql
        # DuckDB keeps a function only as long as the connection that defined it.
        self.connection = engine.database.cursor()
        self.lock = threading.Lock()
        self.names: dict[tuple[str, tuple[Type, ...]], str] = {}
        registered = zetasql.call(
            "RegisterCatalog", simple_catalog=zetasql.functions, descriptor_pool_list=BUILTIN_POOL
        )
        self.catalog = {
            "registered_catalog_id": registered.registered_id,
            "descriptor_pool_list": BUILTIN_POOL,
        }
        self.define_by_row(fit_numeric, [NUMERIC, INT64, INT64], NUMERIC)
        self.define_by_row(fit_bignumeric, [BIGNUMERIC, INT64, INT64], BIGNUMERIC)
        self.define_by_row(sum_bignumeric, [Type.from_element(BIGNUMERIC)], BIGNUMERIC)

    def define_by_row(self, function: Callable[..., Any], types: list[Type], result: Type) -> None:
        self.define(function.__name__, lambda rows: [function(*r) for r in rows], types, result)

    def define(
        self, name: str, compute: Callable[[list[Any]], list[Any]], types: list[Type], result: Type
    ) -> None:
        def function(*columns: Any) -> Any:
            rows = list(zip(*(column.to_pylist() for column in columns), strict=True))
            return pa.array(compute(rows), get_arrow_type(result))

        # DuckDB counts a function's parameters by its signature.
        positional = inspect.Parameter.POSITIONAL_ONLY
        parameters = [inspect.Parameter(f"p{i}", positional) for i in range(len(types))]
        vars(function)["__signature__"] = inspect.Signature(parameters)
        engine_types = [self.connection.sqltype(type.engine) for type in (*types, result)]
        options: Any = {"type": "arrow", "null_handling": "special"}
        self.connection.create_function(
            name, function, engine_types[:-1], engine_types[-1], **options
        )

    def get_function(self, sql: str, types: list[Type], result: Type) -> str:
        """Return the name of a DuckDB function that evaluates GoogleSQL over @p0, @p1..."""
        key = sql, tuple(types)
        with self.lock:
            if key not in self.names:
                parameters = {f"p{i}": encode_type(type) for i, type in enumerate(types)}
                options = self.zetasql.options(parameters)
                reply = self.zetasql.call("Prepare", sql=sql, options=options, **self.catalog)
                prepared, name = reply.prepared.prepared_expression_id, f"zetasql_{len(self.names)}"
                self.define(
                    name, lambda rows: self.run(prepared, rows, types, result), types, result
                )
                self.names[key] = name
            return self.names[key]

    def run(self, prepared: int, rows: list[Any], types: list[Type], result: Type) -> list[Any]:
        requests = [
            {
                "prepared_expression_id": prepared,
                "params": [
                    {"name": f"p{i}", "value": encode_value(value, types[i])}
                    for i, value in enumerate(row)
                ],
            }
            for row in rows
        ]
        batches = [
            {"request": requests[i : i + BATCH_ROWS]} for i in range(0, len(rows), BATCH_ROWS)
        ]
        replies = self.zetasql.stream("EvaluateStream", batches)
        return [decode_value(one.value, result) for reply in replies for one in reply.response]

    def compile_call(self, node: Node, compile: Callable[[Node], str]) -> str:
        """Return DuckDB SQL in which ZetaSQL computes one function or cast from its operands."""
        template = Node(type(node.wrapped).FromString(node.wrapped.SerializeToString()))
        arguments: list[str] = []
        types: list[Type] = []
        for operand, placeholder in zip(list_operands(node), list_operands(template), strict=True):
            if operand.value_type.kind != "ENUM":
                parameter = {"parent": {"type": operand.type}, "name": f"p{len(types)}"}
                placeholder.wrapped.CopyFrom(
                    type(placeholder.wrapped)(resolved_parameter_node=parameter)
                )
                arguments.append(compile(operand))
                types.append(operand.value_type)
        sql = self.zetasql.call(
            "BuildSql", resolved_expression=template.wrapped, **self.catalog
        ).sql
        name = self.get_function(sql, types or [INT64], node.value_type)
        return f"{name}({', '.join(arguments) or '0'})"


def list_operands(node: Node) -> list[Node]:
    if node.kind == "FunctionCall":
        return list(node.argument_list)
    optional = [node.format, node.time_zone] if node.kind == "Cast" else []
    return [node.expr, *filter(None, optional)]
