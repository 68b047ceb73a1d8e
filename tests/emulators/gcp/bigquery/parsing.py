"""Which JSON values a load accepts for each type. A parser raises one of REFUSALS."""

import base64
import json
import math
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

from . import decimals
from .schema import Column, Columns
from .values import EPOCH

Parser = Callable[[Any], Any]
PARSE_ERRORS = (ValueError, TypeError, ArithmeticError)
MAX_JSON_DEPTH = 500

DATE = r"(\d{4})-(\d\d?)-(\d\d?)"
CLOCK = r"(\d\d?):(\d\d?):(\d\d?)(?:\.(\d{1,6}))?"
DATE_TEXT = re.compile(DATE, re.ASCII)
TIME_TEXT = re.compile(CLOCK, re.ASCII)
DATETIME_TEXT = re.compile(rf"{DATE}(?:[ Tt]{CLOCK})?", re.ASCII)
TIMESTAMP_TEXT = re.compile(
    r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[ Tt](\d\d?):(\d\d?)(?::(\d\d?)(?:\.(\d{1,6}))?)?"
    r"(?: ?(?:[Zz]|UTC|([+-])(\d\d?)(?::?(\d\d))?))?)?",
    re.ASCII,
)
# The usual notation, which the standard library reads five times as fast.
ISO_TEXT = re.compile(r"\d{4}-\d\d-\d\d[ T][0-2]\d:\d\d:[0-5]\d(?:\.\d{1,6})?", re.ASCII)
INTEGER_TEXT = re.compile(r"[+-]?\d+", re.ASCII)
NUMBER_TEXT = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
NOT_FINITE_TEXT = re.compile(r"[+-]?inf(inity)?|nan", re.IGNORECASE)
BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "1"], True)
BOOLEANS |= dict.fromkeys(["false", "f", "no", "n", "0"], False)


def reject_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


# Objects stay tuples of pairs, to show repeated keys; fractions stay exact.
DECODER = json.JSONDecoder(
    object_pairs_hook=tuple, parse_float=Decimal, parse_constant=reject_constant
)


def match_groups(pattern: re.Pattern[str], text: str) -> tuple[str, ...]:
    match = pattern.fullmatch(text)
    if not match:
        raise ValueError("wrong format")
    return match.groups("0")


def parse_int(value: Any) -> int:
    if type(value) is str:
        match_groups(INTEGER_TEXT, value)
        if not -(2**63) <= int(value) < 2**63:
            raise OverflowError("out of range")
    elif type(value) not in (int, Decimal) or abs(value) >= 2**53 or value != int(value):
        raise ValueError("not an integer, or beyond 2^53 and not a string")
    return int(value)


def parse_float(value: Any) -> float:
    if type(value) is str and NOT_FINITE_TEXT.fullmatch(value):
        return float(value)
    number = float(parse_exact_number(value))
    if math.isinf(number):
        raise OverflowError("out of range")
    return number + 0.0  # BigQuery stores no negative zero


def parse_exact_number(value: Any) -> Decimal:
    if type(value) in (int, Decimal) or NUMBER_TEXT.fullmatch(value):
        return Decimal(value)
    raise ValueError("not a number")


def parse_decimal(column: Column, kind: str, value: Any) -> Decimal | str:
    number = parse_exact_number(value)
    if type(value) is not str and Decimal(repr(float(number))) != number:
        raise ValueError("too many digits for a bare number; send a string")
    if column.precision is not None:
        number = decimals.round_decimal(number, column.precision, column.scale)
    scaled = decimals.scale_decimal(number, kind)
    return decimals.unscale_decimal(scaled, kind) if kind == "NUMERIC" else decimals.pack(scaled)


def parse_bool(value: Any) -> bool:
    if str(value).lower() not in BOOLEANS:
        raise ValueError("not a boolean")
    return BOOLEANS[str(value).lower()]


def parse_string(value: Any) -> str:
    if type(value) in (tuple, list):
        raise TypeError("an object or array in a field that is neither RECORD nor REPEATED")
    text = str(value).lower() if type(value) is bool else str(value)
    text.encode()  # rejects half of a surrogate pair
    return text


def parse_date(value: Any) -> date:
    return date(*map(int, match_groups(DATE_TEXT, value)))


def build_datetime(parts: tuple[str, ...]) -> datetime:
    year, month, day, hour, minute, second = map(int, parts[:6])
    if second == 60:
        return datetime(year, month, day, hour, minute) + timedelta(minutes=1)
    return datetime(year, month, day, hour, minute, second, int(parts[6].ljust(6, "0")))


def parse_time(value: Any) -> time:
    return build_datetime(("2000", "1", "1", *match_groups(TIME_TEXT, value))).time()


def parse_datetime(value: Any) -> datetime:
    if ISO_TEXT.fullmatch(value):
        return datetime.fromisoformat(value)
    return build_datetime(match_groups(DATETIME_TEXT, value))


def parse_timestamp(value: Any) -> datetime:
    if type(value) in (int, Decimal):
        return EPOCH + timedelta(microseconds=int(value * 10**6))
    if type(value) is str and ISO_TEXT.fullmatch(text := value.removesuffix("Z")):
        return datetime.fromisoformat(text)
    parts = match_groups(TIMESTAMP_TEXT, value)
    if int(parts[8]) > 14 or int(parts[9]) > 59:
        raise ValueError("invalid time zone")
    offset = timedelta(hours=int(parts[8]), minutes=int(parts[9]))
    return build_datetime(parts) + (offset if parts[7] == "-" else -offset)


def normalize_json(value: Any, depth: int = 0) -> Any:
    """Reduce a value to what a JSON column keeps."""
    if depth > MAX_JSON_DEPTH:
        raise ValueError(f"JSON nested more than {MAX_JSON_DEPTH} deep")
    if type(value) is tuple:
        return {key: normalize_json(item, depth + 1) for key, item in reversed(value)}
    if type(value) is list:
        return [normalize_json(item, depth + 1) for item in value]
    if type(value) is Decimal or (type(value) is int and not -(2**63) <= value < 2**64):
        return parse_float(value)
    return value


def parse_json(value: Any) -> str:
    text = json.dumps(
        normalize_json(value), ensure_ascii=False, sort_keys=True, separators=(",", ":")
    )
    return parse_string(text)


SCALARS: dict[str, Parser] = {
    "INT64": parse_int,
    "FLOAT64": parse_float,
    "BOOL": parse_bool,
    "STRING": parse_string,
    "BYTES": partial(base64.b64decode, validate=True),
    "DATE": parse_date,
    "TIME": parse_time,
    "DATETIME": parse_datetime,
    "TIMESTAMP": parse_timestamp,
    "JSON": parse_json,
}


def parse_limited(parse: Parser, max_length: int, value: Any) -> Any:
    result = parse(value)
    if len(result) > max_length:
        raise ValueError(f"longer than the maximum length {max_length}")
    return result


def parse_array(parse: Parser, value: Any) -> list[Any]:
    if type(value) is not list or None in value:
        raise ValueError("a repeated field must be an array without nulls")
    return [parse(item) for item in value]


class RecordParser:
    def __init__(self, columns: Columns, ignore_unknown: bool) -> None:
        self.columns = columns
        self.ignore_unknown = ignore_unknown
        self.names = {column.name for column in columns}
        self.name_of_key = {column.key: column.name for column in columns}
        self.parsers = [make_parser(column, ignore_unknown) for column in columns]

    def map_members(self, pairs: Any) -> dict[str, Any]:
        """Key an object's values by the schema's column names."""
        if type(pairs) is not tuple:
            raise ValueError("Expected a JSON object")
        members = dict(pairs)
        if len(members) == len(pairs) and members.keys() <= self.names:
            return members
        members = {}
        for key, value in pairs:
            name = self.name_of_key.get(key.lower())
            if name in members:
                raise ValueError(f"Multiple definitions of field: {key}.")
            if name is not None:
                members[name] = value
            elif not self.ignore_unknown:
                raise ValueError(f"No such field: {key}.")
        return members

    def __call__(self, pairs: Any) -> dict[str, Any]:
        members, record = self.map_members(pairs), {}
        for index, (column, parse) in enumerate(zip(self.columns, self.parsers, strict=True)):
            value = members.get(column.name)
            if value is None and column.required:
                raise ValueError(f"Missing required field: {column.name}.")
            try:
                record[f"f{index}"] = None if value is None else parse(value)
            except PARSE_ERRORS as error:
                raise ValueError(
                    f"Invalid {column.type.kind} value ({error}). "
                    f"Field: {column.name}; Value: {ascii(value)[:200]}"
                ) from None
        return record


def make_parser(column: Column, ignore_unknown: bool = False) -> Parser:
    """Return the parser of a column's non-null values."""
    type = column.type.element if column.type.kind == "ARRAY" else column.type
    parse: Parser
    if type.kind == "STRUCT":
        parse = RecordParser(type.fields, ignore_unknown)
    elif type.kind in decimals.SCALES:
        parse = partial(parse_decimal, column, type.kind)
    else:
        parse = SCALARS[type.kind]
    if column.max_length is not None:
        parse = partial(parse_limited, parse, column.max_length)
    return partial(parse_array, parse) if column.type.kind == "ARRAY" else parse
