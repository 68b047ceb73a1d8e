"""Schema drift, tables that others made, partitions, and what a merge bills."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from helpers.loading import (
    APPEND,
    REPLACE,
    SYNC,
    assert_rejected,
    disable_rate_limits,
    list_statements,
    stream,
)

MODES = pytest.mark.parametrize("mode", [SYNC, f"{SYNC} --strategy rewrite", APPEND, REPLACE])


@pytest.fixture(autouse=True)
def _disable_rate_limits(bq):
    disable_rate_limits(bq)


def create(bq, columns, rest=""):
    bq.query(f"CREATE TABLE `{bq.table('t')}` ({columns}) {rest}")


@pytest.mark.live
@MODES
def test_columns_are_added_widened_and_kept(sh, bq, mode):
    create(bq, "id INT64 NOT NULL, n INT64, p NUMERIC(5,2), gone STRING NOT NULL")
    bq.query(f"INSERT `{bq.table('t')}` VALUES (1, 1, 1, 'x')")
    commented = {"type": "string", "comment": "新しい"}
    columns = {"w": commented, "id": "int64", "n": "decimal(12,2)", "p": "decimal"}
    result = sh(mode, stdin=stream([("w", 2, "1.25", "0.0000000001")], columns))
    assert "adding column 'w'" in result.stderr and "widening column 'n'" in result.stderr
    assert "NULL there" not in result.stderr
    row = (2, Decimal("1.25"), Decimal("1e-10"), None, "w")
    assert bq.rows("t", "id, n, p, gone, w")[-1] == row
    assert list(bq.columns("t").values())[:3] == ["INTEGER", "NUMERIC", "BIGNUMERIC"]
    assert bq.describe("t")["schema"]["fields"][4]["description"] == "新しい"


def test_a_key_that_bigquery_will_not_widen_keeps_its_type_on_request(sh, bq):
    sh(SYNC, stdin=stream([(1, "a")]))
    wider = stream([(2, "b")], {"id": "decimal(20,0)", "v": "string"}, at=1)
    with bq.inject_fault("job_error", sql="ALTER TABLE", reason="invalidQuery", count=None):
        assert_rejected(sh.fails(SYNC, stdin=wider), 1, "cannot widen", "--type id=TYPE", notes=1)
        assert bq.rows("t", "id") == [(1,)]
        sh(f"{SYNC} --type id=INT64", stdin=wider)
    assert bq.rows("t", "id") == [(1,), (2,)]


@pytest.mark.parametrize("by_query", [True, False])
@pytest.mark.parametrize(("mode", "kept"), [(APPEND, [(1, "a")]), (REPLACE, [])])
def test_required_columns_are_filled_and_stay_required(sh, bq, mode, kept, by_query):
    bq.control.configure(bq.id, queries_fill_required=by_query)
    create(bq, "id INT64 NOT NULL, v STRING")
    sh(mode, stdin=stream([(1, "a")]))
    sh(mode, stdin=stream([(2, "b")], at=1))
    assert list_statements(bq)[-1].startswith("SELECT") == by_query
    assert_rejected(sh.fails(mode, stdin=stream([(None, "c")], at=2)), 1, "id")
    assert bq.rows("t") == [*kept, (2, "b")]
    assert bq.describe("t")["schema"]["fields"][0]["mode"] == "REQUIRED"


def test_nothing_depends_on_the_default_zone_of_the_project(sh, bq):
    create(bq, "id INT64, t TIMESTAMP, v STRING", "PARTITION BY TIMESTAMP_TRUNC(t, MONTH)")
    bq.control.configure(bq.id, foreign_zone=True, denied=["bigquery.rowAccessPolicies.list"])
    columns = {"id": "int64", "t": "timestamp", "v": "timestamp"}
    times = ["2024-01-31T23:59:59Z", "2024-02-01T00:00:00Z", "2024-03-01T00:00:00Z"]
    rows = [(n, time, time) for n, time in enumerate(times)]
    sh(APPEND, stdin=stream(rows, columns))
    february = stream([(9, "2024-02-29T23:59:59Z", times[1])], columns, at=1)
    sh(REPLACE.replace(".t", ".t\\$202402"), stdin=february)
    assert bq.rows("t", "id") == [(0,), (2,), (9,)]
    assert bq.rows("t", "id, v")[2] == (9, "2024-02-01 00:00:00+00")


def test_a_column_that_a_diff_adds_comes_with_the_way_to_fill_it(sh, bq):
    sh(SYNC, stdin=stream([(1, "a")]))
    result = sh(SYNC, stdin=stream([(2, 7)], {"id": "int64", "w": "int64"}, scope="changes"))
    assert "--repair, or this pipeline once without its state and --cursor" in result.stderr


@MODES
def test_any_other_change_stops_before_anything_is_changed(sh, bq, mode):
    create(bq, "id INT64, v INT64")
    before = bq.describe("t")
    columns = {"new": "int64", "id": "decimal(20,0)", "v": "string"}
    result = sh.fails(mode, stdin=stream([(1, 1, "a")], columns))
    assert_rejected(result, 1, "column 'v' is STRING in the rows, but INT64 in the table", "--type")
    assert (bq.list_jobs(), bq.describe("t")) == ([], before)


@pytest.mark.live
@MODES
def test_a_table_from_embulk_is_adopted_by_the_rules_on_casts(sh, bq, mode):
    create(bq, "id INT64, price FLOAT64, d TIMESTAMP, dt TIMESTAMP, tm TIMESTAMP, b STRING")
    columns = {"id": "decimal(10,0)", "price": "decimal(12,2)", "d": "date", "dt": "datetime"}
    columns |= {"tm": "time", "b": "bytes"}
    rows = stream([(1, "1.50", "2024-03-01", "2024-03-01 09:00:00", "10:00:00", "AP8=")], columns)
    assert_rejected(sh.fails(mode, stdin=rows), 1, "'price'", "can lose digits", "--allow-lossy")
    assert_rejected(sh.fails(f"{mode} --allow-lossy", stdin=rows), 1, "'d'", "--timezone")
    sh(f"{mode} --allow-lossy --timezone Asia/Tokyo", stdin=rows)
    times = [(2024, 2, 29, 15), (2024, 3, 1, 0), (1970, 1, 1, 1)]
    expected = (1, 1.5, *(datetime(*time, tzinfo=UTC) for time in times), "AP8=")
    assert bq.rows("t", ", ".join(columns)) == [expected]
    assert bq.columns("t")["id"] == "INTEGER"


def test_the_streams_zone_serves_and_keys_match_after_the_cast(sh, bq):
    create(bq, "id TIMESTAMP, v STRING")
    bq.query(f"INSERT `{bq.table('t')}` VALUES ('2024-02-29 15:00:00Z', 'old')")
    rows = stream([("2024-03-01", "new")], {"id": "date", "v": "string"}, timezone="Asia/Tokyo")
    sh(SYNC, stdin=rows)
    assert bq.rows("t", "v") == [("new",)]


@pytest.mark.live
def test_native_json(sh, bq):
    columns = {"id": "int64", "j": "json"}
    sh(f"{SYNC} --type j=json", stdin=stream([(1, r'{"k":\n1}'), (2, '"s"'), (3, None)], columns))
    assert bq.rows("t", "id, JSON_TYPE(j)") == [(1, "object"), (2, "string"), (3, None)]
    wide = stream([(7, '{"n":100000000000000000001}')], columns, at=1)
    words = ["row id=7, column j", "100000000000000000001", "--allow-lossy", bq.table("t")]
    assert_rejected(sh.fails(SYNC, stdin=wide), 1, *words)
    sh(f"{SYNC} --allow-lossy", stdin=wide)
    assert len(bq.rows("t", "id")) == 4
    assert_rejected(sh.fails(f"{SYNC} --type j=STRING", stdin=wide), 1, "but JSON in the table")


@pytest.mark.live
def test_json_fills_records_and_arrays(sh, bq):
    create(bq, "id INT64, r STRUCT<n NUMERIC, `a b` ARRAY<STRUCT<s STRING>>>, a ARRAY<INT64>")
    record = '{"n":1.25,"a b":[{"s":"x"},{"s":"y"}],"other":1}'
    columns = {"id": "int64", "r": "json", "a": "json"}
    rows = stream([(1, record, "[3,1,2]"), (2, "null", None)], columns)
    assert_rejected(sh.fails(SYNC, stdin=rows), 1, "column 'r'", "--allow-lossy")
    sh(f"{SYNC} --allow-lossy", stdin=rows)
    expected = {"n": Decimal("1.25"), "a b": [{"s": "x"}, {"s": "y"}]}
    assert bq.rows("t", "id, r, a") == [(1, expected, [3, 1, 2]), (2, None, [])]


def test_a_schema_file_states_the_new_table(sh, bq):
    price = {"name": "v", "type": "NUMERIC", "precision": "5", "scale": "2", "description": "d"}
    fields = [price, {"name": "id", "type": "INTEGER", "mode": "REQUIRED"}]
    (sh.dir / "s.json").write_text(json.dumps({"schema": {"fields": fields}}))
    finer = stream([(1, "1.234")], {"id": "int64", "v": "decimal(5,3)"})
    assert_rejected(sh.fails(f"{APPEND} --schema s.json", stdin=finer), 1, "--allow-lossy")
    sh(f"{APPEND} --schema s.json --allow-lossy", stdin=finer)
    assert bq.rows("t") == [(Decimal("1.23"), 1)]
    for stated, made in zip(fields, bq.describe("t")["schema"]["fields"], strict=True):
        assert stated.items() <= made.items()
    (sh.dir / "s.json").write_text('[{"name": "v", "type": "TEXT"}]')
    assert_rejected(
        sh.fails(f"{APPEND} --schema s.json", stdin=finer), 1, "s.json", "no BigQuery type"
    )


def test_the_layout_of_a_new_table(sh, bq):
    rows = stream([(1.5, "2024-01-31", "a")], {"id": "float64", "day": "date", "v": "string"})
    for wrong, word in [
        ("--partition-by nope", "no column 'nope'"),
        ("--partition-by day:hour", "DATE has no hours"),
        ("--cluster-by id", "cannot cluster by 'id'"),
        ("--type nope=JSON", "no column 'nope'"),
    ]:
        assert_rejected(sh.fails(f"{APPEND} {wrong}", stdin=rows), 2, word)
    sh(f"{APPEND} --partition-by day:month --partition-expiry 36500d --cluster-by v", stdin=rows)
    table = bq.describe("t")
    expected = {"type": "MONTH", "field": "day", "expirationMs": str(36500 * 86400_000)}
    assert (table["timePartitioning"], table["clustering"]) == (expected, {"fields": ["v"]})
    jobs = len(bq.list_jobs())
    assert_rejected(
        sh.fails(f"{REPLACE} --partition-by day", stdin=rows), 1, "partitioned by day:MONTH"
    )
    assert len(bq.list_jobs()) == jobs


@pytest.mark.live
@pytest.mark.parametrize(
    ("kind", "spec", "values"),
    [
        ("date", "p", ["2024-01-01", "2024-12-31", "1900-01-01"]),
        (
            "datetime",
            "p:year",
            ["2023-01-01 00:00:00.000001", "2024-01-01 00:00:00", "9999-01-01 00:00:00"],
        ),
        (
            "timestamp",
            "p:hour",
            ["2024-01-01T00:00:00.5Z", "2024-01-01T01:00:00Z", "0001-01-01T00:00:00Z"],
        ),
        ("int64", "p:-10:100:10", [-5, 99, -(2**63)]),
        ("int64", "_PARTITIONTIME", [1, 2, 3]),
    ],
)
def test_a_row_that_moves_between_partitions_is_not_duplicated(sh, bq, kind, spec, values):
    columns = {"id": "int64", "p": kind, "v": "int64"}
    geographies = [*values, None]
    sync = f"{SYNC} --partition-by {spec} --require-partition-filter"
    sh(sync, stdin=stream([(n, geography, 0) for n, geography in enumerate(geographies)], columns))
    for n in range(4):
        sh(sync, stdin=stream([(n, geographies[n - 1], 1)], columns, at=1))
    column = "p" if spec.startswith("p") else spec
    where = f"{column} IS NULL OR {column} IS NOT NULL"
    rows = bq.query(f"SELECT id, v FROM `{bq.table('t')}` WHERE {where} ORDER BY id")
    assert rows == [(n, 1) for n in range(4)]


def test_the_partitions_are_looked_up_again_after_another_run_commits(sh, bq):
    columns = {"id": "int64", "p": "int64"}
    sh(f"{SYNC} --partition-by p:0:10:1", stdin=stream([(1, 1)], columns))
    with bq.inject_fault("hold", call="jobs.insert") as held:
        slow = sh.start(SYNC)
        slow.stdin.write(stream([(1, 3)], columns, at=2).encode())
        slow.stdin.close()
        held.wait()
        sh(SYNC, stdin=stream([(1, 2)], columns, at=1))
    assert slow.wait().status == 0
    assert bq.rows("t", "id, p") == [(1, 3)]


def test_a_diff_of_3_partitions_in_365_bills_under_a_tenth_of_the_table(sh, bq):
    bq.query(
        f"CREATE TABLE `{bq.table('t')}` PARTITION BY day AS "
        "SELECT id, DATE_ADD(DATE '2023-01-01', INTERVAL MOD(id, 365) DAY) AS day, "
        f"'{'x' * 50_000}' AS v FROM UNNEST(GENERATE_ARRAY(1, 9125)) AS id"
    )
    size = int(bq.describe("t")["numBytes"])
    columns = {"id": "int64", "day": "date", "v": "string"}
    receipt = sh(
        SYNC, stdin=stream([(365, "2023-12-31", "a"), (1, "2023-01-02", "b")], columns)
    ).json()
    billed = sum(
        int(job["statistics"].get("query", {}).get("totalBytesBilled", 0)) for job in bq.list_jobs()
    )
    assert 0 < receipt["bytes_billed"] == billed <= size / 10
    assert (receipt["updated"], receipt["inserted"]) == (2, 0)
    assert list_statements(bq)[-1].count("BETWEEN") == 3
