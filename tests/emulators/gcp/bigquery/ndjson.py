"""Reads a load job's files, gzipped or uncompressed, into Arrow tables."""

import zlib
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from ..errors import make_invalid_error
from .parsing import DECODER, PARSE_ERRORS, Parser, RecordParser
from .schema import Column, Columns
from .values import get_arrow_type

BLOCK = 2 << 20
MAX_ROW_BYTES = 100 << 20
MAX_GZIP_BYTES = 4 << 30
NULL = type(None)


def make_read_error(error_message: str) -> Exception:
    return make_invalid_error(f"Error while reading data, error message: {error_message}")


def is_gzip(file: IO[bytes]) -> bool:
    magic = file.read(2)
    file.seek(0)
    return magic == b"\x1f\x8b"


def inflate(file: IO[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(wbits=31)
    while not inflater.eof:
        data = inflater.unconsumed_tail or file.read(BLOCK)
        try:
            block = inflater.decompress(data, BLOCK)
        except zlib.error as error:
            raise make_read_error(f"Invalid gzip data: {error}") from None
        if not (data or block or inflater.eof):
            raise make_read_error("The gzip data is cut short.")
        yield block
    # Google does not say what becomes of later members, so nothing may depend on them.
    if inflater.unused_data or file.read(1):
        raise make_read_error("Data follows the first gzip member.")
    if file.tell() > MAX_GZIP_BYTES:
        raise make_read_error("A compressed file can be at most 4 GB.")


def read_blocks(file: IO[bytes]) -> Iterator[bytes]:
    return inflate(file) if is_gzip(file) else iter(lambda: file.read(BLOCK), b"")


def count_lines(file: IO[bytes]) -> int:
    return sum(block.count(b"\n") for block in read_blocks(file))


def read_line_batches(file: IO[bytes]) -> Iterator[list[bytes]]:
    pending: list[bytes] = []
    for block in read_blocks(file):
        first, *lines = block.split(b"\n")
        pending.append(first)
        if sum(map(len, pending)) > MAX_ROW_BYTES:
            raise make_read_error(f"Row size is larger than: {MAX_ROW_BYTES}.")
        if lines:
            yield [b"".join(pending), *lines[:-1]]
            pending = lines[-1:]
    yield [b"".join(pending)]


def needs_no_parsing(values: list[Any], column: Column) -> bool:
    types = set(map(type, values)) - {NULL}
    match column.type.kind:
        case "STRING":
            return types <= {str} and column.max_length is None
        case "INT64":
            return types <= {int} and max(map(abs, filter(None, values)), default=0) < 2**53
        case kind:
            return kind == "BOOL" and types <= {bool}


def build_column_array(records: list[dict[str, Any]], column: Column, parse: Parser) -> Any:
    name = column.name
    values = [record.get(name) for record in records]
    if column.required and None in values:
        raise ValueError("missing value")
    if not needs_no_parsing(values, column):
        values = [None if value is None else parse(value) for value in values]
    return pa.array(values, get_arrow_type(column.type))


class Reader:
    def __init__(self, columns: Columns, ignore_unknown: bool, max_bad_records: int) -> None:
        self.record = RecordParser(columns, ignore_unknown)
        self.max_bad_records = max_bad_records
        self.bad_records = 0
        self.rows = 0

    def read(self, file: IO[bytes]) -> Iterator[Any]:
        for batch in read_line_batches(file):
            lines = [line for line in batch if line and not line.isspace()]
            try:
                table = self.convert(lines)
            except (*PARSE_ERRORS, RecursionError):
                table = self.convert([line for line in lines if self.is_valid_line(line)])
            self.rows += table.num_rows
            if table.num_rows:
                yield table

    def convert(self, lines: list[bytes]) -> Any:
        """Convert column by column, which is quick but cannot say what is wrong."""
        records = [self.record.map_members(DECODER.decode(line.decode())) for line in lines]
        pairs = zip(self.record.columns, self.record.parsers, strict=True)
        return pa.table(
            {f"c{i}": build_column_array(records, *pair) for i, pair in enumerate(pairs)}
        )

    def is_valid_line(self, line: bytes) -> bool:
        try:
            self.record(DECODER.decode(line.decode()))
        except (*PARSE_ERRORS, RecursionError) as error:
            self.bad_records += 1
            if self.bad_records > self.max_bad_records:
                raise make_read_error(f"JSON parsing error in row: {error}") from None
            return False
        return True
