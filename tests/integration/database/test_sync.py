"""The whole pipeline, from each real database to the emulator: the target equals the source."""

import json
import random
import struct
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest

LOAD = "to-ndjson | gzip-chunk | bq-load $DATASET.t | bq-merge"
SYNC = f"""state-get t.state |
    db-extract "$DB" --table t --cursor u --lookback 0 --state - | {LOAD} | state-put t.state"""


def use_utc(db):
    db.sql("SET TimeZone = 'UTC'" if db.kind == "postgres" else "SET time_zone = '+00:00'")


@pytest.mark.live
def test_first_load_then_inserts_updates_and_no_change(sh, db, bq):
    declared = "timestamptz" if db.kind == "postgres" else "timestamp(6) NULL"
    db.sql(f"CREATE TABLE t (id int PRIMARY KEY, 名前 text, u {declared})")
    now = "CURRENT_TIMESTAMP(6)"
    steps = [
        (f"INSERT INTO t VALUES (1, '一', {now}), (2, NULL, {now})", 2),
        (f"INSERT INTO t VALUES (3, '', {now})", 1),
        (f"UPDATE t SET 名前 = '二', u = {now} WHERE id = 2", 1),
        ("SELECT 1", 0),
    ]
    for change, moved in steps:
        db.sql(change)
        receipt = sh(SYNC).json()
        assert (receipt["status"], receipt["rows"]) == ("committed", moved)
        assert bq.rows("t", "id, `名前`") == db.sql("SELECT id, 名前 FROM t ORDER BY id")
    assert bq.list_tables() == ["t"]


class ValueGenerator:
    """Random values of each type, with the edges of its range among them."""

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def make_integer(self, bits, signed=True):
        low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
        random_value = self.rng.randint(low, high) >> self.rng.randrange(bits)
        return self.rng.choice([low, high, random_value, random_value, random_value])

    def make_real(self):
        [value] = struct.unpack("d", self.rng.randbytes(8))
        return value if value - value == 0 and self.rng.random() < 0.5 else self.rng.random()

    def make_decimal(self, precision, scale):
        digits = "".join(self.rng.choices("01234567899", k=self.rng.randint(1, precision)))
        return Decimal(f"{self.rng.choice('+-')}{digits}e-{scale}")

    def make_text(self, also=""):
        alphabet = "ab \"'\\\t\n\r\x01\x7f%é日本\u2028🍣\U0010ffff" + also
        return "".join(self.rng.choices(alphabet, k=self.rng.randrange(70)))

    def make_blob(self):
        return self.rng.randbytes(self.rng.randrange(50))

    def make_datetime(self, first=datetime.min, last=datetime.max):
        span = (last - first) // timedelta(microseconds=1)
        return first + timedelta(microseconds=self.rng.choice([0, span, *self.make_offsets(span)]))

    def make_offsets(self, span):
        return [self.rng.randint(0, span) for _ in range(6)]

    def make_document(self):
        return json.dumps(
            {self.make_text(): [self.make_integer(64), self.make_text(), None]}, ensure_ascii=False
        )


def postgres_columns(v):
    return {
        "boolean": lambda: v.rng.random() < 0.5,
        "smallint": lambda: v.make_integer(16),
        "bigint": lambda: v.make_integer(64),
        "float8": v.make_real,
        "numeric(38,9)": lambda: v.make_decimal(38, 9),
        "numeric(76,38)": lambda: v.make_decimal(76, 38),
        "numeric": lambda: v.make_decimal(38, v.rng.randrange(39)),
        "text": v.make_text,
        "bytea": v.make_blob,
        "date": lambda: v.make_datetime().date(),
        "time": lambda: v.make_datetime().time(),
        "timestamp": v.make_datetime,
        "timestamptz": lambda: v.make_datetime().replace(tzinfo=UTC),
        "json": v.make_document,
    }


def mysql_columns(v):
    instants = datetime(1970, 1, 1, 0, 0, 1), datetime(2038, 1, 19)
    return {
        "bit(1)": lambda: v.rng.random() < 0.5,
        "bit(63)": lambda: v.make_integer(63, signed=False),
        "tinyint": lambda: v.make_integer(8),
        "bigint": lambda: v.make_integer(64),
        "bigint unsigned": lambda: v.make_integer(64, signed=False),
        "double": v.make_real,
        "decimal(38,9)": lambda: v.make_decimal(38, 9),
        "decimal(65,30)": lambda: v.make_decimal(65, 30),
        "text CHARSET utf8mb4": lambda: v.make_text("\0"),
        "blob": v.make_blob,
        "date": lambda: v.make_datetime().date(),
        "datetime(6)": v.make_datetime,
        "timestamp(6) NULL": lambda: v.make_datetime(*instants).replace(tzinfo=UTC),
        "json": v.make_document,
    }


@pytest.mark.live
@pytest.mark.parametrize("seed", [1, 2])
def test_random_values_of_every_type_come_back_equal(sh, db, bq, seed):
    values = ValueGenerator(seed)
    columns = (postgres_columns if db.kind == "postgres" else mysql_columns)(values)
    declared = ", ".join(f"c{number} {kind}" for number, kind in enumerate(columns))
    use_utc(db)
    db.sql(f"CREATE TABLE t (id int PRIMARY KEY, {declared})")

    for _ in ("inserted", "updated"):
        rows = [
            (number, *(None if values.rng.random() < 0.1 else new() for new in columns.values()))
            for number in range(200)
        ]
        marks = ", ".join(["(" + ", ".join(["%s"] * len(rows[0])) + ")"] * len(rows))
        db.sql("DELETE FROM t")
        db.sql(f"INSERT INTO t VALUES {marks}", [value for row in rows for value in row])
        sh(f'db-extract "$DB" --table t | {LOAD}')
        for found, written in zip(bq.rows("t", "* EXCEPT (_diffsync_at)"), rows, strict=True):
            assert found[:-1] == written[:-1]
            # MySQL stores a document in its own form.
            assert (found[-1] and json.loads(found[-1])) == (
                written[-1] and json.loads(written[-1])
            )


@pytest.mark.live
def test_the_values_that_no_generator_makes(sh, pg, bq):
    pg.sql("""CREATE TABLE t
        (id int PRIMARY KEY, f float8, wide numeric(80,0), a int[], d date, t time);
        INSERT INTO t VALUES
        (1, '-Infinity', repeat('9', 80)::numeric, '{1,NULL}', '0001-01-01', '00:00'),
        (2, 'NaN', NULL, '{}', NULL, NULL)""")
    sh(f'db-extract "$PG_URL" --table t | {LOAD}')
    first, second = bq.rows("t", "f, wide, a, d, t", "id")
    assert first == (float("-inf"), "9" * 80, "[1,null]", date.min, time.min)
    assert (str(second[0]), second[2]) == ("nan", "[]")


# Each stream, and what is left of the pipeline after it.
STAGES = [
    ("state", 'db-extract "$PG_URL" --table t --cursor id --state -'),
    ("rows", "to-ndjson"),
    ("ndjson", "gzip-chunk --size 1K"),
    ("chunks", "bq-load $DATASET.t"),
    ("staged", "bq-merge"),
    ("receipt", "state-put t.state"),
]


def list_truncation_offsets(name, data):
    """Both sides of every line's or block's edge, and some random bytes."""
    if name == "chunks":
        edges = set(range(0, len(data), 512))
    else:
        edges = {0} | {at + 1 for at, byte in enumerate(data) if byte == ord("\n")}
    near = {edge + step for edge in [*edges, len(data)] for step in (-1, 0, 1)}
    # One JSON object is complete without its newline.
    complete_length = len(data) - (data.count(b"\n") == 1)
    return sorted(
        at
        for at in near | set(random.Random(1).sample(range(complete_length), 8))
        if 0 <= at < complete_length
    )


def test_a_stream_that_is_truncated_anywhere_commits_nothing(sh, pg, bq):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (0, 'old')")
    sh(" | ".join(["state-get t.state", *(command for _, command in STAGES)]))
    pg.sql("INSERT INTO t SELECT n, repeat(md5(n::text), 12) FROM generate_series(1, 6) AS n")
    state = (sh.dir / "t.state").read_bytes()

    data = sh("state-get t.state").data
    for index, (name, command) in enumerate(STAGES):
        before = bq.rows("t"), bq.list_tables()
        rest = " | ".join(command for _, command in STAGES[index:])
        for at in list_truncation_offsets(name, data):
            result = sh.fails(rest, stdin=data[:at])
            assert set(result.statuses) == {3}, (name, at, result)
            assert len({line.split(":")[0] for line in result.stderr.splitlines()}) == 1
            assert (sh.dir / "t.state").read_bytes() == state
        assert (bq.rows("t"), bq.list_tables()) == before
        assert len(before[0]) == (7 if name == "receipt" else 1)
        data = sh(command, stdin=data).data
    assert (sh.dir / "t.state").read_bytes() != state


def test_a_receipt_that_is_truncated_inside_a_word_or_a_character_counts_as_truncated(sh):
    receipt = '{"$diffsync":"receipt","a":[null,true,-1.5e3,"\\u00e9日"]}'.encode()
    for at in range(25, len(receipt)):
        assert sh.fails("state-put t.state", stdin=receipt[:at]).status == 3, receipt[:at]
