"""What BigQuery stores for a JSON value does not depend on the other records of its batch."""

import json
import random
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from helpers.loading import CHUNKS, LOAD, SYNC, assert_rejected, disable_rate_limits

READ = "from-ndjson --key id"
MERGE = f"{READ} | {SYNC}"
DIFF = 'bq-diff "$DATASET.t"'
INSTANT = datetime(2024, 1, 31, tzinfo=UTC)
# Each value's JSON text, and what a STRING column holds for it.
TEXTS = {
    "7": "7",
    "1.50": "1.5",
    "1e2": "100",
    "-0.0": "0",
    "12345678901234567890": "12345678901234567890",
    "true": "true",
    "null": None,
    '"abc"': "abc",
    '""': "",
    '"1.50"': "1.50",
    '"2024-01-31T09:00:00+09:00"': "2024-01-31T09:00:00+09:00",
    '"12:00:00.5"': "12:00:00.5",
    '{"a": [1.50, "x"]}': '{"a":[1.50,"x"]}',
}


@pytest.fixture(autouse=True)
def _disable_rate_limits(bq):
    disable_rate_limits(bq)


def make_records(values, first_id=0):
    return "".join(f'{{"id":{i},"v":{value}}}\n' for i, value in enumerate(values, first_id))


def create_table(bq, columns):
    bq.query(f"CREATE OR REPLACE TABLE `{bq.table('t')}` ({columns})")


def select_values(bq, expression="v"):
    return [value for _, value in bq.rows("t", f"id, {expression}")]


def partition_randomly(rng, items):
    batches = [[] for _ in range(rng.randint(2, 4))]
    for item in items:
        rng.choice(batches).append(item)
    return [batch for batch in batches if batch]


@pytest.mark.parametrize("seed", range(3))
def test_any_partition_into_a_string_column_stores_the_same_text(sh, bq, seed):
    rng, names = random.Random(seed), [f"c{i}" for i in range(30)]
    create_table(bq, "id INT64, " + ", ".join(f"{name} STRING" for name in names))
    rows = [(i, rng.choices(list(TEXTS), k=len(names))) for i in range(6)]
    lines = [
        f'{{"id":{i},' + ",".join(f'"{n}":{v}' for n, v in zip(names, values, strict=True)) + "}\n"
        for i, values in rows
    ]
    for batch in partition_randomly(rng, lines):
        sh(MERGE, stdin="".join(batch))
    expected = [(i, *(TEXTS[value] for value in values)) for i, values in rows]
    assert bq.rows("t", ", ".join(["id", *names])) == expected
    sh(f"{READ} | {DIFF} --check", stdin="".join(lines))


@pytest.mark.parametrize("seed", range(8))
def test_any_partition_into_a_new_table_stores_the_same_values_or_fails(sh, bq, seed):
    rng = random.Random(seed)
    expected = {}
    for batch in partition_randomly(rng, enumerate(rng.choices(list(TEXTS), k=4))):
        records = "".join(make_records([value], i) for i, value in batch)
        result = sh(f"{MERGE} || echo FAILED", stdin=records)
        if "FAILED" in result.stdout:
            assert re.search(r"column .?v\b.*(does not fit|in the table)", result.stderr)
        else:
            expected |= {i: TEXTS[value] for i, value in batch}
    assert dict(bq.rows("t", "id, CAST(v AS STRING)")) == expected


@pytest.mark.live
def test_a_json_column_gets_each_value_with_its_json_type(sh, bq):
    create_table(bq, "id INT64, v JSON")
    batches = [['"7"', r'"{\"a\":1}"'], ["7", "1.50"], ["true"], ["[1]"], ["null"]]
    batches.append(['"abc"', "7", "false", '{"a":"b"}', "null", '"2024-01-31"', '"[x"'])
    values = []
    for batch in batches:
        records = make_records(batch, len(values))
        sh(MERGE, stdin=records)
        covered = f"--target-where 'id >= {len(values)}'"
        sh(f"{READ} | {DIFF} --check {covered}", stdin=records)
        values += batch
    assert select_values(bq, "TO_JSON_STRING(v)") == [v.replace("1.50", "1.5") for v in values]
    assert_rejected(sh.fails(MERGE, stdin=make_records(['"7"', "7"])), 1, "--type 'v=json'")


# A column's type, the options, accepted strings with their values, and rejected strings.
PARSED = [
    (
        "TIMESTAMP",
        "",
        {
            "2024-01-31T09:00:00+09:00": INSTANT,
            "2024-01-31 05:30+0530": INSTANT,
            "2024-01-30T23:00:00 -01": INSTANT,
            "2024-01-31T00:00:00.123456000Z": INSTANT.replace(microsecond=123456),
            "2024-01-31 00:00:00 UTC": INSTANT,
        },
        ["", "2024-01-31 00:00:00", "2024-01-31T00:00:00.1234567Z", "2024-01-31T23:59:60Z"],
    ),
    (
        "TIMESTAMP",
        "--timezone Asia/Tokyo",
        {"2024-01-31 09:00": INSTANT, "09:00:00": datetime(1970, 1, 1, tzinfo=UTC)},
        ["2024-02-30"],
    ),
    (
        "DATETIME",
        "",
        {"2024-01-31T09:00:00.5": datetime(2024, 1, 31, 9, 0, 0, 500000)},
        ["2024-01-31T09:00:00+09:00"],
    ),
    ("DATETIME", "--timezone Asia/Tokyo", {"2024-01-31T00:00:00Z": datetime(2024, 1, 31, 9)}, []),
    ("DATE", "", {"2024-01-31": date(2024, 1, 31)}, ["2024-01-31 00:00:01"]),
    ("DATE", "--allow-lossy", {"2024-01-31 23:00:00": date(2024, 1, 31)}, []),
    ("TIME", "", {"12:30:00.25": time(12, 30, 0, 250000)}, ["12:30:00Z"]),
    ("INT64", "", {"-7": -7}, ["007"]),
    ("NUMERIC(5,2)", "", {"1.25": Decimal("1.25")}, ["1.251"]),
    ("BOOL", "", {"true": True}, ["TRUE"]),
]


@pytest.mark.live
@pytest.mark.parametrize(("column_type", "options", "accepted", "rejected"), PARSED)
def test_strings_follow_the_type_of_the_column(sh, bq, column_type, options, accepted, rejected):
    create_table(bq, f"id INT64, v {column_type}")
    texts = [json.dumps(text) for text in accepted]
    check = f"{READ} | {DIFF} --check {options}"
    sh(f"{MERGE} {options}", stdin=make_records([*texts, "null"]))
    sh(check, stdin=make_records([*texts, "null"]))
    for text in rejected:
        records = make_records([json.dumps(text), *texts[1:], "null"])
        assert_rejected(
            sh.fails(f"{MERGE} {options}", stdin=records), 1, f"id=0, column v: {text} does"
        )
        assert "changed: 1" in sh.fails(check, stdin=records).lines
    assert select_values(bq) == [*accepted.values(), None]


def test_named_staging_keeps_what_was_inferred(sh, bq):
    create_table(bq, "id INT64, v TIMESTAMP, n INT64")
    record = '{"id":1,"v":"2024-01-31T09:00:00+09:00","n":null}'
    sh(f"{READ} | {CHUNKS} | {LOAD} --staging-table s", stdin=record)
    sh("bq-merge --from $DATASET.s --into $DATASET.t")
    assert bq.rows("t", "id, v, n") == [(1, INSTANT, None)]


@pytest.mark.live
def test_a_cast_does_not_merge_two_keys(sh, bq):
    create_table(bq, "id TIMESTAMP, u STRING, v INT64")
    merge = f"from-ndjson --key id,u | {SYNC}"
    repair = f"from-ndjson --key id,u | {DIFF} | {CHUNKS} | {LOAD} --trust-input | bq-merge"
    tokyo = '{"id":"2024-01-31T09:00:00+09:00","u":"a","v":1}\n'
    utc = '{"id":"2024-01-31T00:00:00Z","u":"a","v":2}\n'
    sh(merge, stdin=tokyo + tokyo + utc.replace('"a"', '"b"'))
    for command in merge, repair:
        assert "and another key are the same" in sh.fails(command, stdin=tokyo + utc).stderr
    assert sh(repair, stdin=tokyo).json()["deleted"] == 1
    assert bq.rows("t", "id, u, v") == [(INSTANT, "a", 1)]


@pytest.mark.parametrize(("first", "second"), [('"7"', "7"), ("7", '"7"')])
def test_keys_of_two_json_types_are_not_merged(sh, bq, first, second):
    first, second = f'{{"id":{first},"v":1}}\n', f'{{"id":{second},"v":2}}\n'
    assert_rejected(
        sh.fails(MERGE, stdin=first + second), 1, "several JSON types", "--type 'id=json'"
    )
    sh(MERGE, stdin=first)
    assert_rejected(sh.fails(MERGE, stdin=second), 1, "key column 'id'", "from-ndjson --type")
    assert select_values(bq) == [1]


@pytest.mark.live
def test_nulls_fit_a_column_of_any_type(sh, bq):
    values = {
        "INT64": "1",
        "FLOAT64": "1.5",
        "BYTES": "b'x'",
        "DATE": "DATE '2024-01-31'",
        "JSON": "JSON '1'",
        "STRUCT<a INT64>": "STRUCT(1)",
        "ARRAY<INT64>": "[1]",
    }
    create_table(bq, "id INT64, " + ", ".join(f"c{i} {kind}" for i, kind in enumerate(values)))
    bq.query(f"INSERT `{bq.table('t')}` VALUES (1, {', '.join(values.values())})")
    record = json.dumps({"id": 1} | {f"c{i}": None for i in range(len(values))})
    check = f"{READ} | {DIFF} --check"
    assert "  row id=1: c0, c1, c2, c3, c4, c5, c6" in sh.fails(check, stdin=record).lines
    sh(MERGE, stdin=record)
    sh(check, stdin=record)


def test_a_column_is_added_when_it_first_has_a_value(sh, bq):
    sh(MERGE, stdin=make_records(["null"]))
    assert "v" not in bq.columns("t")
    sh(f"{READ} | {DIFF} --check", stdin=make_records(["null"]))
    sh(MERGE, stdin=make_records(["5"], 1))
    assert select_values(bq) == [None, 5]


def test_a_repair_deletes_by_a_key_that_is_null_in_every_record(sh, bq):
    create_table(bq, "id DATE, v INT64")
    sh(MERGE, stdin='{"id":"2024-01-31","v":1}{"id":null,"v":2}')
    repair = f"{READ} | {DIFF} | {CHUNKS} | {LOAD} --trust-input | bq-merge"
    sh(repair, stdin='{"id":null,"v":2}')
    assert select_values(bq) == [2]


def test_a_filter_can_give_values_to_a_column_of_nulls(sh, bq):
    fill = f"{READ} | to-ndjson | ndjson-map -- jq -c '.v = 5' | from-ndjson"
    sh(f"{fill} | {SYNC}", stdin=make_records(["null"]))
    assert select_values(bq) == [5]


def test_parquet_has_the_same_text(sh):
    sh(f"{READ} | to-parquet | lake-put lake/ --trust-input", stdin=make_records(TEXTS))
    assert pq.read_table(sh.dir / "lake")["v"].to_pylist() == list(TEXTS.values())


def test_a_filter_may_fill_a_column_that_was_all_null(sh, bq):
    fill = """to-ndjson | ndjson-map -- jq -c '.v = "x"' | gzip-chunk"""
    sh(f"{READ} | {fill} | {LOAD} | bq-merge", stdin='{"id":1,"v":null}\n')
    assert bq.rows("t", "id, v") == [(1, "x")]
