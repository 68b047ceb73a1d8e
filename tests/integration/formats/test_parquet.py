"""to-parquet, read back by pyarrow and DuckDB."""

import base64
import math
import random
import struct
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

from helpers.chunking import chunks, escape
from helpers.loading import assert_rejected, make_random_rows, stream

LETTERS = "ab \t\n\r\\\"'{N\0\x7fé日本😀"
SPAN = (datetime.max - datetime.min) // timedelta(microseconds=1)


def text(r):
    return "".join(r.choices(LETTERS, k=r.choice([0, 1, 2, 15, 16, 17, 63, 64, 65, 200])))


def make_datetime(r):
    value = datetime.min + timedelta(microseconds=r.choice([0, SPAN, *[r.randrange(SPAN)] * 20]))
    return value if r.random() < 0.5 else value.replace(microsecond=0)


def make_integer(r):
    return r.choice([-(2**63), 2**63 - 1, *[r.getrandbits(r.randrange(64))] * 8]) // r.choice(
        [1, 2]
    ) ^ r.choice([0, -1])


def make_double(r):
    value = r.choice(
        [struct.unpack("d", r.randbytes(8))[0], r.random() * 10 ** r.randrange(-4, 17)]
    )
    return (
        r.choice([value, value, -value, round(value, 2), -0.0, 5e-324]) if value == value else 0.0
    )


def make_decimal_generator(precision, scale):
    def make(r):
        digits = r.choice([10**precision - 1, r.randrange(10 ** r.randint(1, precision))])
        return Decimal(f"{r.choice([digits, -digits])}e-{scale}")

    return make


def format_decimal(value):
    return format(value, "f")


# A stream type: its type in Arrow, a generator of values, and their formatter.
TYPES = {
    "bool": (pa.bool_(), lambda r: r.random() < 0.5, lambda v: str(v).lower()),
    "int64": (pa.int64(), make_integer, str),
    "float64": (pa.float64(), make_double, repr),
    "string": (pa.string(), text, escape),
    "json": (pa.string(), lambda r: f"[{r.getrandbits(90)}]", str),
    "bytes": (
        pa.binary(),
        lambda r: r.randbytes(r.randrange(80)),
        lambda v: base64.b64encode(v).decode(),
    ),
    "date": (pa.date32(), lambda r: make_datetime(r).date(), date.isoformat),
    "time": (pa.string(), lambda r: make_datetime(r).time().isoformat(), str),
    "datetime": (pa.timestamp("us"), make_datetime, str),
    "timestamp": (
        pa.timestamp("us", "UTC"),
        lambda r: make_datetime(r).replace(tzinfo=UTC),
        lambda v: v.isoformat().replace("+00:00", "Z"),
    ),
    "decimal": (pa.string(), lambda r: format_decimal(make_decimal_generator(76, 38)(r)), str),
    "decimal(65,30)": (
        pa.string(),
        lambda r: format_decimal(make_decimal_generator(65, 30)(r)),
        str,
    ),
} | {
    f"decimal({p},{s})": (pa.decimal128(p, s), make_decimal_generator(p, s), format_decimal)
    for p, s in [
        (1, 0),
        (9, 9),
        (10, 2),
        (18, 4),
        (19, 0),
        (20, 0),
        (22, 19),
        (29, 9),
        (38, 0),
        (38, 38),
    ]
}


def write_column(sh, kind, fields, options=""):
    return chunks(sh, f"to-parquet {options}", stream([[f] for f in fields], {"v": kind}, key=()))


def read_statistics(archive):
    return archive.parquet()[0].metadata.row_group(0).column(0).statistics


@pytest.mark.parametrize(
    ("rows", "distinct", "nulls"),
    [(1, 1, 0), (3000, 3000, 0.1), (3001, 3, 0.5), (4000, 300, 0), (600, 1, 1)],
)
def test_every_type_reads_back(sh, rows, distinct, nulls):
    r = random.Random(rows)
    names = {f"c{i}": kind for i, kind in enumerate(TYPES)}
    values, fields = {}, []
    for name, kind in names.items():
        _, make, format_value = TYPES[kind]
        pool = [make(r) for _ in range(distinct)]
        values[name] = [None if r.random() < nulls else r.choice(pool) for _ in range(rows)]
        fields.append([None if value is None else format_value(value) for value in values[name]])
    archive = chunks(sh, "to-parquet", stream(zip(*fields, strict=True), names, key=()))
    expected = pa.table(
        {name: pa.array(values[name], TYPES[kind][0]) for name, kind in names.items()}
    )

    assert archive.begin["format"] == "parquet"
    assert archive.table().equals(expected)
    (sh.dir / "t.parquet").write_bytes(archive.files["part-00000.parquet"])
    by_duckdb = duckdb.connect().read_parquet(str(sh.dir / "t.parquet")).to_arrow_table()
    assert by_duckdb.cast(expected.schema).equals(expected)
    group = archive.parquet()[0].metadata.row_group(0)
    for i, (name, kind) in enumerate(names.items()):
        present = [value for value in values[name] if value is not None]
        found = group.column(i).statistics
        assert found.null_count == rows - len(present)
        assert found.has_min_max == bool(present)
        if rows > 3000:
            assert group.column(i).has_dictionary_page == (kind != "bool")
        if present and isinstance(present[0], str | bytes):
            assert found.min <= min(present)
            assert found.max >= max(present)
        elif present and found.physical_type in ("INT32", "INT64") and "decimal" in kind:
            scale = TYPES[kind][0].scale
            ends = min(present).scaleb(scale), max(present).scaleb(scale)
            assert (found.min_raw, found.max_raw) == ends
        elif present:
            assert (found.min, found.max) == (min(present), max(present))


def test_floats_are_rounded_correctly(sh):
    r = random.Random(1)
    fields = ["9007199254740993", "9007199254740993.001", "-0", "0.000000000000000001", "1e+22"]
    for _ in range(50_000):
        digits = str(r.randrange(10 ** r.randint(1, 21)))
        point = r.randint(1, len(digits))
        fields.append(f"{digits[:point]}.{digits[point:]}".rstrip("."))
    found = write_column(sh, "float64", fields).table()["v"].to_pylist()
    assert [value.hex() for value in found] == [float(field).hex() for field in fields]


def test_bounds_allow_for_nan_and_both_zeros(sh):
    archive = write_column(sh, "float64", ["1", "NaN", "-Infinity", "Infinity"])
    assert str(archive.table()["v"].to_pylist()) == "[1.0, nan, -inf, inf]"
    assert not read_statistics(archive).has_min_max
    zeros = read_statistics(write_column(sh, "float64", ["0"]))
    assert (math.copysign(1, zeros.min), math.copysign(1, zeros.max)) == (-1, 1)


@pytest.mark.parametrize(
    ("fields", "nan_count"),
    [(["1", None], 0), (["NaN", "Infinity", "NaN"], 2), (["NaN", "1"] * 60, 60)],
    ids=["none", "plain", "dictionary"],
)
def test_statistics_count_nan(sh, fields, nan_count):
    """Neither reader exposes field 9 of Statistics, so this matches its compact encoding."""
    [data] = write_column(sh, "float64", fields).files.values()
    # It follows null_count (3, here 0), or is_min_value_exact (8) where there are bounds.
    preceding = b"\x36\x00\x66" if nan_count else b"\x11\x11\x16"
    assert preceding + bytes([2 * nan_count, 0]) in data


@pytest.mark.parametrize(
    "value", ["a" * 999, "日" * 99, "a" + "\U0010ffff" * 99, "a" + "\x7f" * 99, "¿" * 99]
)
def test_bounds_of_long_text_are_short_and_true(sh, value):
    found = read_statistics(write_column(sh, "string", [value]))
    assert found.has_min_max == (value[0] != "¿")  # whose last byte cannot be raised
    if found.has_min_max:
        assert found.min < value < found.max
        assert max(len(found.min.encode()), len(found.max.encode())) <= 64


@pytest.mark.parametrize("kind", ["int64", "string"])
def test_a_dictionary_is_dropped_when_values_stop_repeating(sh, kind):
    overflowing = [n // 10 for n in range(700_000)]
    interrupted = [1] * 200_000 + list(range(100_000)) + [2] * 300_000
    for values in (overflowing, interrupted):
        archive = write_column(sh, kind, values)
        assert archive.parquet()[0].metadata.row_group(0).column(0).has_dictionary_page
        assert archive.table()["v"].cast(pa.int64()).to_pylist() == values
        (sh.dir / "t.parquet").write_bytes(archive.files["part-00000.parquet"])
        by_duckdb = duckdb.connect().read_parquet(str(sh.dir / "t.parquet")).to_arrow_table()
        assert by_duckdb["v"].cast(pa.int64()).to_pylist() == values


def test_files_grow_by_complete_row_groups_whatever_the_jobs(sh):
    r = random.Random(2)
    values = [r.randbytes(9000) for _ in range(8500)]
    rows = [(n, base64.b64encode(value).decode()) for n, value in enumerate(values)]
    (sh.dir / "rows").write_text(stream(rows, {"id": "int64", "v": "bytes"}))
    archive = chunks(
        sh, "to-parquet --jobs 1 <rows | tee one; to-parquet --jobs 5 <rows | cmp - one"
    )
    files = [file.metadata for file in archive.parquet()]
    assert [file.num_row_groups for file in files] == [1, 1, 2, 1]
    assert 16 << 20 <= files[2].row_group(1).column(1).total_compressed_size < 20 << 20
    assert archive.table()["v"].to_pylist() == values


@pytest.mark.parametrize("size", [4096, 100_000])
def test_no_file_is_over_the_size(sh, size):
    rows = make_random_rows(3000)
    archive = chunks(sh, f"to-parquet --size {size} --level 9", stream(rows))
    assert size / 3 < max(map(len, archive.files.values())) <= size
    assert [tuple(row.values()) for row in archive.table().to_pylist()] == rows


def test_the_maximum_column_count(sh):
    names = {f"列{i}": "int64" for i in range(10_000)}
    table = chunks(sh, "to-parquet", stream([range(10_000)] * 3, names, key=())).table()
    assert table.to_pylist() == [dict(zip(names, range(10_000), strict=True))] * 3


def test_no_rows_make_no_files(sh):
    assert chunks(sh, "to-parquet", stream([])).files == {}


def test_a_stream_saved_on_windows_reads_the_same(sh):
    rows = stream([(1, "a"), (2, None), (3, "")])
    saved = "\ufeff" + rows.replace("\n", "\r\n")
    assert chunks(sh, "to-parquet", saved) == chunks(sh, "to-parquet", rows)


BAD_VALUES = {
    "bool": ["", "t", "truee", "fals"],
    "int64": ["", "-", "1.0", "1x", "9223372036854775808", "-9223372036854775809", "1" * 20],
    "float64": ["", ".", "1.", "1.2.3", "0x10", "1e999", "nan"],
    "decimal(4,2)": ["", "100.00", "1.234", "1e1", "NaN", "1.", "1.x"],
    "decimal": ["1" * 39, "0." + "1" * 39, "x"],
    "string": ["a\\", r"\q"],
    "bytes": ["abc", "a===", "ab=c", "ab*d"],
    "date": ["2023-02-29", "2024-01-31 00:00:00", "0000-01-01"],
    "time": ["24:00:00"],
    "datetime": ["", "2024-01-31 24:00:00", "2024-01-31 12:00:60", "2024-01-31T12:00:00Z"],
    "timestamp": ["", "2024-01-31 12:00:00", "2024-13-01T12:00:00Z", "2024-01-31T12:00:00.12345xZ"],
}


@pytest.mark.parametrize("kind", BAD_VALUES)
def test_a_bad_value_is_named_by_key_and_column(sh, kind):
    for field in BAD_VALUES[kind]:
        rows = stream([(6, None), (7, field)], {"id": "int64", "v": kind})
        result = sh.fails("to-parquet", stdin=rows)
        assert_rejected(result, 1, "src, row id=7, column 'v'", f"is not a valid {kind}")
        assert b"_end.json" not in result.data


def test_wrong_field_counts_and_bad_text_are_rejected(sh):
    assert_rejected(
        sh.fails("to-parquet", stdin=stream([(1,), (2, "a", "b")])), 1, "row 1: 1 fields for 2"
    )
    latin = stream([(1, "é")]).encode("latin-1")
    assert_rejected(sh.fails("to-parquet", stdin=latin), 1, "row id=1, column 'v'", "is not UTF-8")


def test_input_that_stops_gets_no_end_marker(sh):
    result = sh.fails("to-parquet", stdin=stream([(1, "a")]).rpartition("{")[0])
    assert_rejected(result, 3, "no end marker")
    assert b"_end.json" not in result.data


def test_a_table_arrives(sh, pg):
    pg.sql(
        """CREATE TABLE t AS SELECT 1 AS id, (-12.5)::numeric(12,2) AS price, 0.1::float8 AS score,
           '\\x00ff'::bytea AS data, '2024-01-31 09:00+09'::timestamptz AS at, ARRAY[1] AS list"""
    )
    (row,) = chunks(sh, 'db-extract "$PG_URL" --table t | to-parquet').table().to_pylist()
    at = datetime(2024, 1, 31, tzinfo=UTC)
    assert list(row.values()) == [1, Decimal("-12.50"), 0.1, b"\0\xff", at, "[1]"]
