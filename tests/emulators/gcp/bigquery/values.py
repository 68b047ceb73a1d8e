"""Values as DuckDB returns them, in Arrow and in the API's replies."""

import base64
import math
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from ..errors import Json
from . import decimals
from .schema import Columns, Type

EPOCH = datetime(1970, 1, 1)
MICROSECOND = timedelta(microseconds=1)
ARROW_TYPES = {
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "DECIMAL(38,9)": pa.decimal128(38, 9),
    "BOOLEAN": pa.bool_(),
    "VARCHAR": pa.string(),
    "BLOB": pa.binary(),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "TIMESTAMP": pa.timestamp("us"),
}


def get_arrow_type(type: Type) -> Any:
    if type.kind == "ARRAY":
        return pa.list_(get_arrow_type(type.element))
    if type.kind == "STRUCT":
        return pa.struct([(f"f{i}", get_arrow_type(f.type)) for i, f in enumerate(type.fields)])
    return ARROW_TYPES[type.engine]


def to_microseconds(value: datetime) -> int:
    return (value - EPOCH) // MICROSECOND


def format_java_double(value: float) -> str:
    """BigQuery's front end prints doubles as Java does."""
    if not math.isfinite(value):
        return str(Decimal(value))
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(value)
    digits, _, exponent = f"{Decimal(repr(value)).normalize():E}".partition("E")
    return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}"


TO_TEXT: dict[str, Callable[[Any], str]] = {
    "FLOAT64": format_java_double,
    "NUMERIC": decimals.format_decimal,
    "BIGNUMERIC": lambda x: decimals.format_decimal(
        decimals.unscale_decimal(decimals.unpack(x), "BIGNUMERIC")
    ),
    "BOOL": lambda x: "true" if x else "false",
    "BYTES": lambda x: base64.b64encode(x).decode(),
    "DATETIME": datetime.isoformat,
    "TIMESTAMP": lambda x: format_java_double(to_microseconds(x) / 10**6),
}


def encode_cell(value: Any, type: Type, int64_timestamps: bool) -> Json:
    if type.kind == "ARRAY":
        return {"v": [encode_cell(item, type.element, int64_timestamps) for item in value or []]}
    if value is None:
        return {"v": None}
    if type.kind == "STRUCT":
        return {"v": encode_row(value.values(), type.fields, int64_timestamps)}
    if type.kind == "TIMESTAMP" and int64_timestamps:
        return {"v": str(to_microseconds(value))}
    return {"v": TO_TEXT.get(type.kind, str)(value)}


def encode_row(values: Any, columns: Columns, int64_timestamps: bool) -> Json:
    pairs = zip(values, columns, strict=True)
    return {"f": [encode_cell(value, column.type, int64_timestamps) for value, column in pairs]}


def encode_rows(table: Any, columns: Columns, int64_timestamps: bool) -> list[Json]:
    """Format an Arrow table as a reply's rows."""
    records = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return [encode_row(record, columns, int64_timestamps) for record in records]
