"""Parquet chunks give a BigQuery table the same types and values as NDJSON does."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from helpers.loading import LOAD, disable_rate_limits, list_job_types, make_saved_state, stream

WIDE = "9" * 38 + "." + "0" * 37 + "1"
CASES = {
    "id": ("int64", "-9223372036854775808", -(2**63)),
    "真偽": ("bool", "true", True),
    "1st float": ("float64", "0.1", 0.1),
    "a-b": ("decimal(9,2)", "-1234567.89", Decimal("-1234567.89")),
    "it's": ("decimal(38,9)", "9" * 29 + "." + "9" * 9, Decimal("9" * 29 + "." + "9" * 9)),
    "select": ("decimal(38,0)", "9" * 38, Decimal("9" * 38)),
    "fine": ("decimal(12,12)", "0.000000000001", Decimal("1e-12")),
    "金額": ("decimal(76,38)", WIDE, Decimal(WIDE)),
    "free": ("decimal", "-" + WIDE, Decimal("-" + WIDE)),
    "huge": ("decimal(65,0)", "9" * 65, "9" * 65),
    "t": ("string", "日本\\t語", "日本\t語"),
    "doc": ("json", '{"a": 1.10}', '{"a": 1.10}'),
    "raw": ("bytes", "AP8=", b"\0\xff"),
    "day": ("date", "0001-01-01", date.min),
    "時刻": ("time", "23:59:59.999999", time.max),
    "更新 日時": ("datetime", "9999-12-31 23:59:59.999999", datetime.max),
    "at": ("timestamp", "0001-01-01T00:00:00Z", datetime.min.replace(tzinfo=UTC)),
}
COLUMNS = {name: case[0] for name, case in CASES.items()}
NULLS = (1, *[None] * (len(CASES) - 1))
ROWS = [[case[1] for case in CASES.values()], NULLS]
SELECT = ", ".join(f"x.`{name}`" for name in CASES)
NAMED = '--staging-table s >/dev/null && bq-merge --from "$DATASET.s" --into "$DATASET.t"'


@pytest.mark.live
@pytest.mark.parametrize(
    "rest",
    ["| bq-merge", "| bq-merge --strategy rewrite", "--mode append", "--mode replace", NAMED],
)
def test_every_type_arrives_exactly(sh, bq, rest):
    disable_rate_limits(bq)
    text = stream(ROWS, COLUMNS, timezone="Asia/Tokyo")
    sh(f"to-parquet | {LOAD} {rest}", stdin=text)
    rows = bq.query(f"SELECT {SELECT} FROM `{bq.id}.t` AS x ORDER BY x.id")
    assert rows == [tuple(case[2] for case in CASES.values()), NULLS]


def test_files_in_folders_go_through_a_bucket(sh, bq, gcs):
    columns = {"at": "datetime", "doc": "json"}
    rows = [(f"2024-01-0{n} 09:00:00", f"[{n}]") for n in (1, 2, 3)]
    options = '--via "$GCS" --partition-by at --type doc=JSON'
    text = stream(rows, columns, key=["at"])
    for _ in range(2):
        sh(f"to-parquet --partition-by dt=at:%Y-%m-%d | {LOAD} {options} | bq-merge", stdin=text)
    assert list_job_types(bq).count("LOAD") == 2
    found = bq.query(f"SELECT x.`at`, INT64(x.doc[0]) FROM `{bq.id}.t` AS x ORDER BY 1")
    assert found == [(datetime(2024, 1, n, 9), n) for n in (1, 2, 3)]


def test_types_that_parquet_can_say_are_still_copied(sh, bq):
    sh(f"to-parquet | {LOAD} --mode append", stdin=stream([(1, "a")]))
    assert list_job_types(bq) == ["LOAD", "COPY"]
    assert bq.rows("t") == [(1, "a")]


def test_a_datetime_cursor_appends_each_row_once(sh, bq):
    disable_rate_limits(bq)

    def append(days, state):
        rows = [(f"2024-01-0{day} 00:00:00",) for day in days]
        header = {"cursor": "at", "settled_column": "at", "state": state, "scope": "changes"}
        text = stream(rows, {"at": "datetime"}, key=(), position=rows[-1][0], **header)
        return sh(f"to-parquet | {LOAD} --mode append", stdin=text).json()

    state = make_saved_state(append([1], {"$diffsync": "state", "version": 1}))
    append([2], state)
    append([2, 3], state)
    assert sorted(bq.rows("t")) == [(datetime(2024, 1, day),) for day in (1, 2, 3)]
