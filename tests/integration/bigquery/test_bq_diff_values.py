"""bq-diff's hash is the same in C and in GoogleSQL, and keys come back exactly, for every type."""

import base64
import json
import random
import struct
from datetime import datetime, timedelta
from decimal import Decimal

import pytest

from emulators.gcp.sql.zetasql import BUILTIN_POOL, ZetaSql
from helpers.loading import SYNC, assert_rejected, disable_rate_limits, list_statements, stream
from helpers.services.paths import find_installed_path

DIFF = 'bq-diff "$DATASET.t"'
ESCAPES = str.maketrans({"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r", "\0": r"\000"})
ZONE = "America/New_York"
# Skipped and repeated in that zone, as local times and as instants.
AWKWARD_TIMES = ["2024-03-10 02:30:00", "2024-11-03 01:30:00", "2024-11-03 06:30:00.120000"]


@pytest.fixture(autouse=True)
def _disable_rate_limits(bq):
    disable_rate_limits(bq)


class Fields:
    """Random fields in the stream's spelling."""

    def __init__(self, seed, years=(1, 9999)):
        self.chance = random.Random(seed)
        self.first = datetime(years[0], 1, 1)
        self.span = (datetime(years[1], 12, 31) - self.first) // timedelta(microseconds=1)

    def real(self):
        c = self.chance
        [anything] = struct.unpack("d", c.randbytes(8))
        near_a_power = 10.0 ** c.randint(-6, 17) * (1 + c.randint(-2, 2) * 2**-53)
        tie = c.getrandbits(53) / 2 ** c.randint(2, 6)
        usual = c.uniform(-1, 1) * 10 ** c.randint(-5, 16)
        edge = c.choice([0.0, -0.0, 5e-324, "NaN", "Infinity", "-Infinity"])
        return str(c.choice([anything, near_a_power, tie, usual, edge])).replace("nan", "NaN")

    def decimal(self, precision, scale):
        digits = self.chance.choices("0001239", k=self.chance.randint(1, precision))
        value = Decimal(f"{self.chance.choice('+-')}{''.join(digits)}e-{scale}")
        return f"{value or value.copy_abs():f}"

    def text(self):
        alphabet = "N,:;1 '\\\t\n\r\0\x01é日🍣"
        return "".join(self.chance.choices(alphabet, k=self.chance.randrange(6))).translate(ESCAPES)

    def moment(self):
        unit = self.chance.choice([1, 1000, 1000_000])
        passed = timedelta(microseconds=self.chance.randrange(self.span) // unit * unit)
        return self.chance.choice([*AWKWARD_TIMES, *[str(self.first + passed)] * 12])

    def makers(self):
        c = self.chance
        return {
            "bool": lambda: c.choice(["true", "false"]),
            "int64": lambda: c.randrange(-(2**63), 2**63) >> c.randrange(64),
            "float64": self.real,
            "decimal(12,0)": lambda: self.decimal(12, 0),
            "decimal(38,9)": lambda: self.decimal(38, 9),
            "decimal(40,30)": lambda: self.decimal(40, 30),
            "decimal(76,38)": lambda: self.decimal(76, 38),
            "decimal(90,45)": lambda: self.decimal(90, 45),
            "string": self.text,
            "bytes": lambda: base64.b64encode(c.randbytes(c.randrange(70))).decode(),
            "date": lambda: self.moment()[:10],
            "time": lambda: self.moment()[11:],
            "datetime": self.moment,
            "timestamp": lambda: self.moment().replace(" ", "T") + "Z",
            "json": lambda: json.dumps([c.random()]),
        }

    def table(self, kinds, count):
        """Rows with an id first, and their columns."""
        makers = self.makers()
        rows = [
            (n, *(None if self.chance.random() < 0.1 else makers[kind]() for kind in kinds))
            for n in range(count)
        ]
        return rows, {"id": "int64"} | {f"c{i}": kind for i, kind in enumerate(kinds)}


EVERY_TYPE = list(Fields(0).makers())
TIMES = ["date", "time", "datetime", "timestamp"]
OWN_TYPES = {kind: kind.upper() for kind in EVERY_TYPE} | {
    "decimal(12,0)": "NUMERIC",
    "decimal(38,9)": "NUMERIC",
    "decimal(40,30)": "BIGNUMERIC",
    "decimal(76,38)": "BIGNUMERIC",
    "decimal(90,45)": "STRING",
    "json": "STRING",
}
# Each of bq-merge's casts that bq-diff follows: Embulk's types are among them.
EXACT_CASTS = [
    *((kind, "STRING") for kind in ["bool", "int64", "decimal(38,9)", "bytes", *TIMES]),
    ("bool", "INT64"),
    ("int64", "NUMERIC"),
    ("int64", "BIGNUMERIC"),
    ("decimal(76,38)", "STRING"),
    ("decimal(12,0)", "INT64"),
    ("decimal(38,9)", "BIGNUMERIC"),
    ("date", "DATETIME"),
    *((kind, "TIMESTAMP") for kind in ["date", "time", "datetime"]),
    ("timestamp", "DATETIME"),
]
LOSSY_CASTS = [
    *((kind, "FLOAT64") for kind in ["int64", "decimal(38,9)", "decimal(76,38)", "decimal(90,45)"]),
    ("int64", "BOOL"),
    ("decimal(40,30)", "INT64"),
    ("decimal(40,30)", "NUMERIC"),
    ("decimal(38,9)", "BIGNUMERIC(38,2)"),
    ("datetime", "DATE"),
    ("timestamp", "DATE"),
]
FLOAT_CASTS = [
    ("float64", to) for to in ["INT64", "NUMERIC", "NUMERIC(12,2)", "BIGNUMERIC", "STRING"]
]
# test_bq_diff_nested.py has their values.
JSON_CASTS = [("json", "JSON")]


def format_type_options(casts):
    return " ".join(f"--type 'c{i}={to}'" for i, (_, to) in enumerate(casts))


def get_changed_count(result):
    return int(next(line for line in result.lines if line.startswith("changed")).split()[1])


@pytest.mark.live
def test_equal_values_of_every_type_are_equal_and_others_are_not(sh, bq):
    rows, columns = Fields(1).table(EVERY_TYPE, 3000)
    sh(SYNC, stdin=stream(rows, columns))
    sh(f"{DIFF} --check", stdin=stream(rows, columns))

    others, _ = Fields(2).table(EVERY_TYPE, 3000)
    mixed, differing = [], 0
    for row, other in zip(rows, others, strict=True):
        i = 1 + row[0] % len(EVERY_TYPE)
        mixed.append((*row[:i], other[i], *row[i + 1 :]))
        differing += row[i] != other[i] and {row[i], other[i]} != {"0.0", "-0.0"}
    assert get_changed_count(sh.fails(f"{DIFF} --check", stdin=stream(mixed, columns))) == differing


def test_zetasql_gives_the_sums_that_c_does(sh, bq, tmp_path):
    rows, columns = Fields(3).table(EVERY_TYPE, 400)
    sh(SYNC, stdin=stream(rows, columns))
    sh(f"{DIFF} --check", stdin=stream(rows, columns))
    # A single scan means that the emulator's sums were bq-diff's own.
    [sql] = [sql for sql in list_statements(bq) if "SHA1" in sql]
    [(accepted,)] = bq.query(sql)

    names = bq.columns("t")
    type_aliases = {"BOOLEAN": "BOOL", "INTEGER": "INT64", "FLOAT": "FLOAT64"}
    types = ", ".join(f"{name} {type_aliases.get(kind, kind)}" for name, kind in names.items())
    literals = bq.rows("t", f"FORMAT('%T', ({', '.join(names)}))")
    inline = f"UNNEST(ARRAY<STRUCT<{types}>>[{', '.join(text for (text,) in literals)}])"
    with ZetaSql(find_installed_path("zetasql", "test"), tmp_path) as zetasql:
        reply = zetasql.call(
            "EvaluateQuery",
            sql=sql.replace(f"`{bq.table('t')}`", inline),
            options=zetasql.options({}),
            simple_catalog=zetasql.functions,
            descriptor_pool_list=BUILTIN_POOL,
        )
    [row] = reply.content.table_data.row
    assert sorted(row.cell[0].string_value.split(";")) == sorted(accepted.split(";"))
    assert accepted.count(";") == 16


@pytest.mark.live
def test_null_is_not_empty_and_a_column_is_not_its_neighbour(sh):
    columns = {"id": "int64", "a": "string", "b": "string", "m": "int64", "n": "int64"}
    pairs = [
        ((None, "x", 1, 1), ("", "x", 1, 1)),
        ((None, "x", 1, 1), ("N,", "x", 1, 1)),
        ((None, "x", 1, 1), ("x", None, 1, 1)),
        (("ab", "c", 1, 1), ("a", "bc", 1, 1)),
        (("a", "b", 12, 3), ("a", "b", 1, 23)),
        (("a", "b", 1, 2), ("a", "b", 2, 1)),
    ]
    before, after = ([(n, *pair[side]) for n, pair in enumerate(pairs)] for side in (0, 1))
    sh(SYNC, stdin=stream(before, columns))
    assert get_changed_count(sh.fails(f"{DIFF} --check", stdin=stream(after, columns))) == len(
        pairs
    )


@pytest.mark.live
def test_a_target_with_other_types_is_compared_after_the_merges_casts(sh):
    casts = EXACT_CASTS + LOSSY_CASTS
    rows, columns = Fields(4, (1900, 2036)).table([kind for kind, _ in casts], 300)
    options = f"--allow-lossy --timezone {ZONE}"
    sh(f"{SYNC} {format_type_options(casts)} {options}", stdin=stream(rows, columns))
    result = sh(f"{DIFF} --check {options}", stdin=stream(rows, columns))
    assert result.stderr.count("can lose digits") == len(LOSSY_CASTS)
    assert "not compared" not in result.stdout
    assert_rejected(sh.fails(f"{DIFF} --check", stdin=stream(rows, columns)), 1, "--timezone")


def test_every_cast_that_is_compared_is_one_of_those_tried_on_values(sh, bq):
    """The merge casts in SQL and bq-diff in C, so a new cast needs both, and a case above."""
    pairs = [
        (kind, to) for kind in EVERY_TYPE for to in [*dict.fromkeys(OWN_TYPES.values()), "JSON"]
    ]
    declared = ", ".join(f"c{i} {to}" for i, (_, to) in enumerate(pairs))
    bq.query(f"CREATE TABLE `{bq.table('t')}` (id INT64, {declared})")
    rows, columns = Fields(0).table([kind for kind, _ in pairs], 0)
    result = sh.fails(f"{DIFF} --check --timezone UTC", stdin=stream(rows, columns))
    compared = {p for i, p in enumerate(pairs) if f"'c{i}' is not compared" not in result.stderr}
    tried = [*EXACT_CASTS, *LOSSY_CASTS, *FLOAT_CASTS, *JSON_CASTS, *OWN_TYPES.items()]
    assert {(OWN_TYPES[kind], to) for kind, to in compared} == {
        (OWN_TYPES[kind], to.split("(")[0]) for kind, to in tried
    }


@pytest.mark.live
@pytest.mark.parametrize("casts", [[], EXACT_CASTS])
def test_deleted_keys_of_every_type_come_back_exactly(sh, bq, casts):
    kinds = [kind for kind, _ in casts] or EVERY_TYPE
    rows, columns = Fields(5, (1900, 2036) if casts else (1, 9999)).table(kinds, 200)
    header = {"key": list(columns), "timezone": ZONE}
    sh(f"{SYNC} --no-cluster {format_type_options(casts)}", stdin=stream(rows, columns, **header))
    sh(f"{DIFF} --max-delete 190 | {SYNC}", stdin=stream(rows[:10], columns, at=1, **header))
    assert bq.rows("t", "id") == [(n,) for n in range(10)]


def test_a_key_that_the_source_cannot_have_is_rejected(sh, bq):
    bq.query(f"CREATE TABLE `{bq.table('t')}` AS SELECT id, 'a' v FROM UNNEST(['1', '01']) id")
    assert_rejected(sh.fails(f"{DIFF} | {SYNC}", stdin=stream([(1, "a")])), 1, "row id=01")
    assert bq.rows("t", "id") == [("01",), ("1",)]


@pytest.mark.live
def test_a_float_is_compared_in_any_type_that_the_table_keeps(sh):
    rng, casts = random.Random(6), FLOAT_CASTS
    floats = [0.5, -2.5, 0.1, 2**-10, 1.005, *(rng.uniform(-1e6, 1e6) for _ in range(100))]
    columns = {"id": "int64"} | {f"c{i}": "float64" for i in range(len(casts))}
    rows = [(n, *[value] * len(casts)) for n, value in enumerate(floats)]
    sh(f"{SYNC} {format_type_options(casts)} --allow-lossy", stdin=stream(rows, columns))
    sh(f"{DIFF} --check", stdin=stream(rows, columns))
    for i in range(1, len(casts) + 1):
        rows[i] = (*rows[i][:i], rows[i][i] + 1, *rows[i][i + 1 :])
    assert get_changed_count(sh.fails(f"{DIFF} --check", stdin=stream(rows, columns))) == len(casts)


def test_a_column_that_rounds_halves_to_even_is_compared(sh, bq):
    rounded = {"0.125": "0.12", "0.135": "0.14", "-0.005": "0", "0.1251": "0.13", "0.995": "1"}
    column = {"name": "v", "type": "NUMERIC", "precision": "5", "scale": "2"}
    fields = [{"name": "id", "type": "INT64"}, column | {"roundingMode": "ROUND_HALF_EVEN"}]
    bq.control.create_table(bq.table("t"), fields)
    values = ", ".join(f"({n}, NUMERIC '{value}')" for n, value in enumerate(rounded.values()))
    bq.query(f"INSERT `{bq.table('t')}` VALUES {values}")
    rows = stream(enumerate(rounded), {"id": "int64", "v": "decimal"})
    assert "not compared" not in sh(f"{DIFF} --check --allow-lossy", stdin=rows).stdout


@pytest.mark.parametrize("strategy", ["merge", "rewrite"])
def test_records_and_arrays_survive_a_repair(sh, bq, strategy):
    bq.query(f"CREATE TABLE `{bq.table('t')}` (id INT64, r STRUCT<a INT64>, s ARRAY<STRING>)")
    columns = {"id": "int64", "r": "json", "s": "json"}
    rows = [(n, f'{{"a": {n}}}', f'["x{n}"]') for n in (1, 2, 3)]
    merge = f"{SYNC} --allow-lossy --strategy {strategy} --soft-delete gone"
    sh(merge, stdin=stream(rows, columns))
    bq.query(f"INSERT `{bq.table('t')}` (id, s) VALUES (2, ['copy'])")
    now = stream(rows[:2], columns, at=1)
    audit = sh.fails(f"{DIFF} --check", stdin=now)
    assert audit.status == 5
    sh(f"{DIFF} | {merge}", stdin=now)
    found = bq.rows("t", "id, r.a, s[OFFSET(0)], gone IS NULL")
    assert found == [(n, n, f"x{n}", n < 3) for n in (1, 2, 3)]


def test_an_invalid_float_is_not_compared_as_zero(sh, bq):
    fields = [{"name": "id", "type": "INT64"}, {"name": "v", "type": "NUMERIC"}]
    bq.control.create_table(bq.table("t"), fields)
    bq.query(f"INSERT `{bq.table('t')}` VALUES (1, NUMERIC '0')")
    rows = stream([(1, "abc")], {"id": "int64", "v": "float64"})
    result = sh.fails(f"{DIFF} --check", stdin=rows)
    assert result.status == 1
    assert "row id=1, column v: 'abc' is not a float64" in result.stderr
