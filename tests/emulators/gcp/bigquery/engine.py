"""DuckDB, which holds all rows in segments that never change once written.

Rows pass between modules as SQL that yields `part` (the partition id) and `c0`, `c1`... in
schema order; stored rows also have a unique `rid`.
"""

import itertools
import re
import weakref
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from ..errors import make_query_error, make_unsupported_error
from . import decimals
from .partitioning import Partitioning
from .schema import Column, Columns, Type, find_column_index

Cursor = duckdb.DuckDBPyConnection
# For each partition: the logical bytes of each column by its key, and the rows under ROWS.
Usage = dict[str, Counter[str]]
ROWS = ""

FIXED_SIZES = {"BOOL": 1, "NUMERIC": 16, "BIGNUMERIC": 32}
DATA_ERRORS = (duckdb.DataError, duckdb.InvalidInputException)


def quote(text: str) -> str:
    return "(" + "||chr(0)||".join(f"'{s}'" for s in text.replace("'", "''").split("\0")) + ")"


def build_size_sql(value: str, type: Type) -> str:
    """Logical bytes, by BigQuery's published table of sizes."""
    if type.kind == "ARRAY":
        return f"coalesce(list_sum([{build_size_sql('e', type.element)} FOR e IN {value}]), 0)"
    if type.kind == "STRUCT":
        return " + ".join(
            build_size_sql(f"({value}).f{i}", f.type) for i, f in enumerate(type.fields)
        )
    if type.kind in ("STRING", "JSON", "BYTES"):
        return f"coalesce(2 + {'octet_length' if type.kind == 'BYTES' else 'strlen'}({value}), 0)"
    return f"CASE WHEN {value} IS NULL THEN 0 ELSE {FIXED_SIZES.get(type.kind, 8)} END"


def build_assignment_sql(value: str, column: Column) -> str:
    """What a column stores when it is given `value`."""
    kind, name = column.type.kind, column.name
    value = f"CAST({value} AS {column.type.engine})"
    checks = {}
    if kind == "ARRAY":
        value = f"coalesce({value}, [])"
        error_message = f"Array cannot have a null element; error in writing field {name}"
        checks[f"list_count({value}) < len({value})"] = error_message
    elif kind == "FLOAT64":
        value = f"CASE WHEN {value} = 0 THEN 0 ELSE {value} END"
    elif column.precision is not None:
        value = f"fit_{kind}({value}, {column.precision}, {column.scale})"
    elif column.max_length is not None:
        length = f"{'length' if kind == 'STRING' else 'octet_length'}({value})"
        checks[f"{length} > {column.max_length}"] = f"Field {name}: exceeds the maximum length"
    if column.required:
        checks[f"{value} IS NULL"] = f"Required field {name} cannot be null"
    cases = "".join(f"WHEN {test} THEN error({quote(text)}) " for test, text in checks.items())
    return f"CASE {cases} ELSE {value} END" if cases else value


def map_columns_by_name(source: Columns, target: Columns) -> str:
    """A select list that gives rows of one schema the columns of another."""
    indexes = (find_column_index(source, column.name) for column in target)
    return "".join(
        f", CAST({'NULL' if index is None else f'c{index}'} AS {column.type.engine}) AS c{i}"
        for i, (index, column) in enumerate(zip(indexes, target, strict=True))
    )


@dataclass(frozen=True, eq=False)
class Segment:
    name: str
    columns: Columns
    usage: Usage

    @property
    def rows(self) -> int:
        return sum(sizes[ROWS] for sizes in self.usage.values())


class Engine:
    def __init__(self, directory: Path) -> None:
        self.database = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": str(directory / "spill"),
                "memory_limit": "4GB",
                "max_expression_depth": 20_000,
            }
        )
        self.database.execute(decimals.MACROS)
        self.numbers = itertools.count(1)
        self.garbage: deque[str] = deque()

    @contextmanager
    def open_cursor(self) -> Iterator[Cursor]:
        """A separate connection, whose errors become BigQuery's."""
        with self.database.cursor() as cursor:
            try:
                yield cursor
            except duckdb.Error as error:
                raise translate_error(error) from None

    def store_rows(
        self, cursor: Cursor, rows: str, columns: Columns, partitioning: Partitioning
    ) -> Segment:
        """Write new rows, enforcing each column's constraints."""
        values = "".join(
            f", {build_assignment_sql(f'c{i}', c)} AS c{i}" for i, c in enumerate(columns)
        )
        rid = f"{next(self.numbers) << 32} + row_number() OVER ()"
        select = (
            f"SELECT {rid} AS rid, {partitioning.build_id_sql(columns)} AS part, * EXCLUDE (part) "
            f"FROM (SELECT part::VARCHAR AS part{values} FROM ({rows}))"
        )
        return self.store_existing_rows(cursor, select, columns)

    def store_existing_rows(self, cursor: Cursor, rows: str, columns: Columns) -> Segment:
        """Write rows that were stored before, under the same ids."""
        self.collect_garbage(cursor)
        segment = Segment(f"segment_{next(self.numbers)}", columns, {})
        cursor.execute(f"CREATE TABLE {segment.name} AS {rows}")
        weakref.finalize(segment, self.garbage.append, segment.name)
        sizes = "".join(f", sum({build_size_sql(f'c{i}', c.type)})" for i, c in enumerate(columns))
        cursor.execute(f"SELECT part, count(*){sizes} FROM {segment.name} GROUP BY part")
        keys = [ROWS, *(column.key for column in columns)]
        for partition, *numbers in cursor.fetchall():
            segment.usage[partition] = Counter(dict(zip(keys, numbers, strict=True)))
        return segment

    def collect_garbage(self, cursor: Cursor) -> None:
        """Drop the segments that no snapshot refers to any more."""
        try:
            while True:
                cursor.execute(f"DROP TABLE {self.garbage.pop()}")
        except IndexError:
            return


def translate_error(error: duckdb.Error) -> Exception:
    message = str(error).partition("\n\n")[0]
    if isinstance(error, DATA_ERRORS) or "Python exception" in message:
        return make_query_error(
            re.sub(r"^[\w ]+ Error: (Python exception.*?: \w+: )?", "", message)
        )
    return make_unsupported_error(f"this SQL; DuckDB says: {error}")
