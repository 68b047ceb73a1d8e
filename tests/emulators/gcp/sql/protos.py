"""Types and values: between ZetaSQL's messages, DuckDB's Python values and DuckDB's SQL."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any

from ..bigquery import decimals
from ..bigquery.engine import quote
from ..bigquery.schema import Column, Type
from ..bigquery.values import EPOCH, to_microseconds
from ..errors import Json, make_unsupported_error


def decode_type(message: Any) -> Type:
    kinds = message.DESCRIPTOR.fields_by_name["type_kind"].enum_type.values_by_number
    kind = kinds[message.type_kind].name.removeprefix("TYPE_").replace("DOUBLE", "FLOAT64")
    if kind == "ARRAY":
        return Type.from_element(decode_type(message.array_type.element_type))
    fields = message.struct_type.field
    return Type(kind, tuple(Column(f.field_name, decode_type(f.field_type)) for f in fields))


def encode_type(type: Type) -> Json:
    message: Json = {"type_kind": "TYPE_" + type.kind.replace("FLOAT64", "DOUBLE")}
    if type.kind == "ARRAY":
        message["array_type"] = {"element_type": encode_type(type.element)}
    elif type.kind == "STRUCT":
        fields = [{"field_name": f.name, "field_type": encode_type(f.type)} for f in type.fields]
        message["struct_type"] = {"field": fields}
    return message


def from_bytes(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


def to_bytes(number: int) -> bytes:
    length = (number if number >= 0 else ~number).bit_length() // 8 + 1
    return number.to_bytes(length, "little", signed=True)


def pack_clock(value: time | datetime) -> int:
    return value.hour << 12 | value.minute << 6 | value.second


def unpack_clock(bits: int, nanos: int) -> time:
    return time(bits >> 12 & 31, bits >> 6 & 63, bits & 63, nanos // 1000)


def pack_datetime(value: datetime) -> Json:
    bits = value.year << 26 | value.month << 22 | value.day << 17 | pack_clock(value)
    return {"bit_field_datetime_seconds": bits, "nanos": value.microsecond * 1000}


def unpack_datetime(message: Any) -> datetime:
    bits = message.bit_field_datetime_seconds
    day = date(bits >> 26, bits >> 22 & 15, bits >> 17 & 31)
    return datetime.combine(day, unpack_clock(bits, message.nanos))


Convert = Callable[[Any], Any]
# For each kind: the member of a value message, how to read it and how to write it.
MEMBERS: dict[str, tuple[str, Convert, Convert]] = {
    "INT64": ("int64_value", int, int),
    "FLOAT64": ("double_value", float, float),
    "BOOL": ("bool_value", bool, bool),
    "STRING": ("string_value", str, str),
    "JSON": ("json_value", str, str),
    "BYTES": ("bytes_value", bytes, bytes),
    "NUMERIC": (
        "numeric_value",
        lambda data: decimals.unscale_decimal(from_bytes(data), "NUMERIC"),
        lambda value: to_bytes(decimals.scale_decimal(value, "NUMERIC")),
    ),
    "BIGNUMERIC": (
        "bignumeric_value",
        lambda data: decimals.pack(from_bytes(data)),
        lambda value: to_bytes(decimals.unpack(value)),
    ),
    "DATE": (
        "date_value",
        lambda days: EPOCH.date() + timedelta(days),
        lambda value: (value - EPOCH.date()).days,
    ),
    "TIME": (
        "time_value",
        lambda bits: unpack_clock(bits >> 30, bits & (2**30 - 1)),
        lambda value: pack_clock(value) << 30 | value.microsecond * 1000,
    ),
    "DATETIME": ("datetime_value", unpack_datetime, pack_datetime),
    "TIMESTAMP": (
        "timestamp_value",
        lambda timestamp: EPOCH + timedelta(0, timestamp.seconds, timestamp.nanos // 1000),
        lambda value: {
            "seconds": to_microseconds(value) // 10**6,
            "nanos": value.microsecond * 1000,
        },
    ),
}


def decode_value(message: Any, type: Type) -> Any:
    if message.WhichOneof("value") is None:
        return None
    if type.kind == "ARRAY":
        return [decode_value(item, type.element) for item in message.array_value.element]
    if type.kind == "STRUCT":
        pairs = zip(message.struct_value.field, type.fields, strict=True)
        return {f"f{i}": decode_value(item, field.type) for i, (item, field) in enumerate(pairs)}
    if type.kind not in MEMBERS:
        raise make_unsupported_error(f"the type {type.kind}")
    member, read, _ = MEMBERS[type.kind]
    return read(getattr(message, member))


def encode_value(value: Any, type: Type) -> Json:
    if value is None:
        return {}
    if type.kind == "ARRAY":
        return {"array_value": {"element": [encode_value(item, type.element) for item in value]}}
    if type.kind == "STRUCT":
        pairs = zip(value.values(), type.fields, strict=True)
        return {"struct_value": {"field": [encode_value(item, f.type) for item, f in pairs]}}
    member, _, write = MEMBERS[type.kind]
    return {member: write(value)}


def build_struct_sql(fields: list[str]) -> str:
    return "{" + ", ".join(f"f{i}: {field}" for i, field in enumerate(fields)) + "}"


def format_literal(value: Any, type: Type) -> str:
    if value is None:
        text = "NULL"
    elif type.kind == "ARRAY":
        text = f"[{', '.join(format_literal(item, type.element) for item in value)}]"
    elif type.kind == "STRUCT":
        pairs = zip(value.values(), type.fields, strict=True)
        text = build_struct_sql([format_literal(item, field.type) for item, field in pairs])
    elif type.kind == "BYTES":
        text = f"unhex('{value.hex()}')"
    else:
        text = quote(decimals.format_decimal(value) if type.kind == "NUMERIC" else str(value))
    return f"CAST({text} AS {type.engine})"
