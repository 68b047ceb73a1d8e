"""Reads a load job's Parquet files, with only the types and codecs that Google documents.

It documents no encodings; these are the ones that its Python client uploads, old and new.
"""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import Json, make_invalid_error, make_unsupported_error
from . import decimals
from .ndjson import make_read_error
from .parsing import PARSE_ERRORS, parse_decimal
from .schema import DECIMAL_DIGITS, Column, Columns, find_column_index
from .values import get_arrow_type

CODECS = {"UNCOMPRESSED", "GZIP", "SNAPPY", "ZSTD", "LZ4_RAW", "LZO"}
ENCODINGS = {"PLAIN", "RLE", "BIT_PACKED", "PLAIN_DICTIONARY", "RLE_DICTIONARY"}
PHYSICAL_KINDS = {
    "BOOLEAN": "BOOL",
    "INT32": "INT64",
    "INT64": "INT64",
    "INT96": "TIMESTAMP",
    "FLOAT": "FLOAT64",
    "DOUBLE": "FLOAT64",
    "BYTE_ARRAY": "BYTES",
    "FIXED_LEN_BYTE_ARRAY": "BYTES",
}


def open_file(file: IO[bytes]) -> Any:
    try:
        parquet = pq.ParquetFile(file)
    except (pa.ArrowException, OSError):
        raise make_read_error("Input file is not in Parquet format.") from None
    for group in map(parquet.metadata.row_group, range(parquet.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.compression not in CODECS or not ENCODINGS.issuperset(chunk.encodings):
                raise make_unsupported_error(
                    f"Parquet in {chunk.compression} and {chunk.encodings}"
                )
    return parquet


def choose_decimal_kind(column: Any, targets: list[str]) -> str:
    """The first target that has the digits, or else the widest."""
    kinds = [kind for kind in ("NUMERIC", "BIGNUMERIC", "STRING") if kind in targets]
    if not kinds:
        raise make_invalid_error(f"Invalid value for decimalTargetTypes: {targets}")
    for kind in kinds[:-1]:
        integer_digits, fraction = DECIMAL_DIGITS[kind]
        if column.precision - column.scale <= integer_digits and column.scale <= fraction:
            return kind
    return kinds[-1]


def get_column_kind(column: Any, config: Json) -> str:
    logical: str = column.logical_type.type
    in_nanoseconds = "nanoseconds" in str(column.logical_type)
    if column.max_repetition_level or column.path != column.name or in_nanoseconds:
        raise make_unsupported_error(f"the nested or nanosecond Parquet column {column.path}")
    if logical == "JSON" or "." in column.name:
        raise make_read_error(f"Column {column.name} cannot be loaded from Parquet.")
    if logical == "DECIMAL":
        return choose_decimal_kind(column, config.get("decimalTargetTypes") or ["NUMERIC"])
    if logical in ("STRING", "DATE", "TIME", "TIMESTAMP"):
        return logical
    return PHYSICAL_KINDS[column.physical_type]


def read_fields(file: IO[bytes], config: Json) -> list[Json]:
    return [
        {
            "name": column.name,
            "type": get_column_kind(column, config),
            "mode": "NULLABLE" if column.max_definition_level else "REQUIRED",
        }
        for column in open_file(file).schema
    ]


def count_rows(file: IO[bytes]) -> int:
    return int(open_file(file).metadata.num_rows)


def build_column_array(values: Any, column: Column) -> Any:
    kind = column.type.kind
    if column.required and values.null_count:
        raise ValueError(f"required field {column.name} is NULL")
    if kind in decimals.SCALES:
        exact = values.to_pylist()
        values = [None if x is None else parse_decimal(column, kind, str(x)) for x in exact]
        return pa.array(values, get_arrow_type(column.type))
    return values.cast(get_arrow_type(column.type))


def read(file: IO[bytes], columns: Columns, config: Json) -> Iterator[Any]:
    """A file's types must be the table's: Google documents no conversion between them."""
    names = {}
    for field in read_fields(file, config):
        column_index = find_column_index(columns, field["name"])
        if column_index is None:
            raise make_invalid_error(
                f"Provided Schema does not match. Cannot add field {field['name']}"
            )
        if (kind := columns[column_index].type.kind) != field["type"]:
            change = f"Field {field['name']} has changed type from {kind} to {field['type']}"
            raise make_invalid_error(f"Provided Schema does not match. {change}")
        names[column_index] = field["name"]
    try:
        for batch in open_file(file).iter_batches():
            arrays = {
                f"c{i}": build_column_array(
                    batch[names[i]] if i in names else pa.nulls(len(batch)), c
                )
                for i, c in enumerate(columns)
            }
            yield pa.table(arrays)
    except (*PARSE_ERRORS, OSError) as error:
        raise make_read_error(str(error)) from None
