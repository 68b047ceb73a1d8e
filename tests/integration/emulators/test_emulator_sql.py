"""The emulator's SQL: BigQuery's errors, snapshots, scripts and bills."""

from decimal import Decimal

import pytest

from helpers.emulator_api import Api, format_job_error

MIB = 1 << 20
UPSERT = """MERGE t USING ({}) s ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET t.v = t.v || s.v WHEN NOT MATCHED THEN INSERT ROW"""


@pytest.fixture
def api(bq):
    api = Api(bq)
    bq.query(f"CREATE TABLE `{bq.table('t')}` (id INT64 NOT NULL, v STRING) AS SELECT 1, 'a'")
    return api


@pytest.mark.parametrize(
    ("sql", "error_message"),
    [
        ("SELECT 'it''s'", "Syntax error"),
        ("UPDATE t SET v = 1 WHERE TRUE", "cannot be assigned"),
        ("UPDATE t SET v = 'b'", "WHERE"),
        ("SELECT JSON '1' = JSON '1'", "Equality is not defined"),
        ("SELECT [1] = [1]", "Equality is not defined"),
        ("SELECT ROW_NUMBER() OVER (PARTITION BY id / 2) FROM t", "FLOAT64"),
        ("SELECT CAST(v AS INT64) FROM t", "Bad int64 value: a"),
        ("SELECT CAST('1.5' || v AS NUMERIC) FROM t", "Invalid NUMERIC value"),
        ("SELECT CAST(id AS NUMERIC(5, 2)) FROM t", "Parameterized types"),
        ("SELECT 9223372036854775807 + id FROM t", "Overflow"),
        ("SELECT 1 / (id - 1) FROM t", "division by zero"),
        ("SELECT (SELECT x FROM UNNEST([1, 2]) x)", "More than one row"),
        ("SELECT [1, NULL]", "null element"),
        ("SELECT PARSE_JSON('1.00000000000000000001')", "round-trip"),
        ("SELECT IF(id = 1, ERROR('stop ' || v), 0) FROM t", "stop a"),
        ("ASSERT (SELECT COUNT(*) FROM t) = 0 AS 'not empty'", "not empty"),
        ("INSERT t (v) VALUES ('b')", "Required field id cannot be null"),
        (UPSERT.format("SELECT 1 id, v FROM UNNEST(['b', 'c']) v"), "at most one source row"),
        (
            "MERGE t USING t s ON t.id = s.id "
            "WHEN MATCHED AND EXISTS (SELECT 1 FROM t u WHERE u.id = s.id) THEN DELETE",
            "Correlated Subquery",
        ),
        ("ALTER TABLE t ALTER COLUMN id SET DATA TYPE STRING", "assignable"),
        ("ALTER TABLE t ALTER COLUMN v SET DATA TYPE STRING(5)", "assignable"),
        ("ALTER TABLE t ADD COLUMN w INT64 NOT NULL", "Cannot add required"),
        ("ALTER TABLE t SET OPTIONS (colour = 'red')", "Unknown option"),
        ("BEGIN TRANSACTION; DELETE t WHERE TRUE; DROP TABLE t; COMMIT", "in a transaction"),
        ("BEGIN TRANSACTION; DELETE t WHERE TRUE; SELECT ERROR('undo'); COMMIT", "undo at [1:41]"),
        ("DECLARE n INT64; SET n = 'a'", "STRING"),
    ],
)
def test_rejected_sql_changes_nothing(api, bq, sql, error_message):
    message = format_job_error(api.query(sql))
    assert message.startswith("invalidQuery")
    assert error_message in message
    assert bq.rows("t") == [(1, "a")]


def test_a_gap_is_not_reported_as_a_rejection(api):
    job = api.query("SELECT DATE '2024-01-01' + INTERVAL 1 DAY")
    assert (
        format_job_error(job) == "notImplemented: The emulator does not implement the type INTERVAL"
    )


def test_merge_takes_the_first_clause_that_applies(api, bq):
    api.run("INSERT t VALUES (2, 'b'), (3, 'c'), (4, 'd')")
    statistics = api.run("""
        MERGE t USING (SELECT id FROM UNNEST([1, 2, 5, 5]) id) s ON t.id = s.id
        WHEN MATCHED AND s.id = 1 THEN DELETE
        WHEN MATCHED THEN UPDATE SET v = 'updated'
        WHEN NOT MATCHED THEN INSERT (id) VALUES (id)
        WHEN NOT MATCHED BY SOURCE AND v = 'c' THEN DELETE""")
    counts = {"insertedRowCount": "2", "updatedRowCount": "1", "deletedRowCount": "2"}
    assert (statistics["dmlStats"], statistics["numDmlAffectedRows"]) == (counts, "5")
    assert bq.rows("t") == [(2, "updated"), (4, "d"), (5, None), (5, None)]


def test_many_statements_leave_the_right_rows(api, bq):
    api.run(";".join([UPSERT.format("SELECT 1 id, 'b' v")] * 15))
    assert bq.rows("t") == [(1, "a" + "b" * 15)]


def run_overlapping(api, bq, sql):
    """Run `sql` twice, so that the first to start is the last to commit; return that one."""
    with bq.inject_fault("job_hold") as hold:
        held = api.submit(sql)
        hold.wait()
        api.run(sql)
    return api.wait(held)


def test_overlapping_merges_that_only_insert_both_commit(api, bq):
    assert not format_job_error(run_overlapping(api, bq, UPSERT.format("SELECT 2 id, 'b' v")))
    assert bq.rows("t") == [(1, "a"), (2, "b"), (2, "b")]


def test_a_conflicting_merge_is_run_again(api, bq):
    assert not format_job_error(run_overlapping(api, bq, UPSERT.format("SELECT 1 id, 'b' v")))
    assert bq.rows("t") == [(1, "abb")]


def test_a_conflicting_merge_fails_once_out_of_reruns(api, bq):
    api.configure(dml_reruns=0)
    job = run_overlapping(api, bq, UPSERT.format("SELECT 1 id, 'b' v"))
    assert "Could not serialize access" in format_job_error(job)
    assert bq.rows("t") == [(1, "ab")]


def test_a_conflicting_transaction_is_aborted(api, bq):
    job = run_overlapping(
        api, bq, "BEGIN TRANSACTION; UPDATE t SET v = v || 'b' WHERE TRUE; COMMIT"
    )
    assert "Transaction is aborted" in format_job_error(job)
    assert bq.rows("t") == [(1, "ab")]


def test_scripts(api, bq):
    job = api.query("""
        DECLARE top INT64 DEFAULT (SELECT MAX(id) FROM t);
        CREATE TEMP TABLE more AS SELECT top + 1 AS id;
        BEGIN
          BEGIN TRANSACTION;
          DELETE t WHERE TRUE;
          IF @@row_count = 1 THEN RAISE USING MESSAGE = 'undone'; END IF;
          COMMIT TRANSACTION;
        EXCEPTION WHEN ERROR THEN
          ROLLBACK TRANSACTION;
          INSERT t SELECT id, @@error.message FROM more;
        END""")
    assert (format_job_error(job), job["statistics"]["query"]["statementType"]) == ("", "SCRIPT")
    assert bq.rows("t") == [(1, "a"), (2, "undone")]
    children = api.send("GET", f"jobs?parentJobId={job['jobReference']['jobId']}").json["jobs"]
    assert children[0]["statistics"]["query"]["numDmlAffectedRows"] == "1"


def test_widening_keeps_values(api, bq):
    api.run("ALTER TABLE t ALTER COLUMN id SET DATA TYPE BIGNUMERIC, ADD COLUMN n NUMERIC(3, 1)")
    api.run("UPDATE t SET n = 1.25 WHERE id = 1")
    assert bq.rows("t") == [(Decimal(1), "a", Decimal("1.3"))]
    assert "out of range" in format_job_error(api.query("UPDATE t SET n = 100 WHERE TRUE"))


@pytest.fixture
def days(api):
    """Ten partitions of one row: 8 bytes each for id and day, and 102 for v."""
    api.run("""
        CREATE TABLE days PARTITION BY day AS SELECT id, DATE '2024-01-01' + id AS day,
        REPEAT('x', 100) AS v FROM UNNEST(GENERATE_ARRAY(0, 9)) id""")


MERGE_DAYS = "MERGE days d USING t ON d.id = t.id {} WHEN MATCHED THEN UPDATE SET v = t.v"


@pytest.mark.parametrize(
    ("sql", "processed"),
    [
        ("SELECT COUNT(*) FROM days", 0),
        ("SELECT * FROM days LIMIT 1", 1180),
        ("SELECT id FROM days WHERE day IN ('2024-01-01', '2024-01-02') AND id > 5", 32),
        ("SELECT id FROM days WHERE day = '2024-01-01' OR id = 5", 160),
        ("SELECT id FROM days WHERE day = (SELECT DATE '2024-01-01')", 160),
        ("DELETE days WHERE day = '2024-01-01'", 8 + 118),
        (MERGE_DAYS.format(""), 11 + 80 + 118),
        (MERGE_DAYS.format("AND d.day BETWEEN '2024-01-02' AND '2024-01-03'"), 11 + 32 + 118),
        ("UPDATE t SET v = 'b' WHERE id = 1", 8 + 11),
    ],
)
def test_bytes_processed(api, days, sql, processed):
    statistics = api.run(sql)
    assert int(statistics["totalBytesProcessed"]) == processed
    tables = len(statistics["referencedTables"]) if processed else 0
    assert int(statistics["totalBytesBilled"]) == 10 * MIB * tables


@pytest.mark.parametrize("template", ["{}", "BEGIN TRANSACTION; {}; COMMIT"])
def test_only_a_transaction_conflicts_across_partitions(api, bq, days, template):
    api.configure(dml_reruns=0)
    with bq.inject_fault("job_hold") as hold:
        held = api.submit(template.format("DELETE days WHERE id = 1"))
        hold.wait()
        api.run("DELETE days WHERE id = 2")
    assert bool(format_job_error(api.wait(held))) == ("TRANSACTION" in template)


def test_a_required_partition_filter(api, days):
    api.run("ALTER TABLE days SET OPTIONS (require_partition_filter = TRUE)")
    assert "partition elimination" in format_job_error(api.query(MERGE_DAYS.format("")))
    api.run(MERGE_DAYS.format("AND (d.day IS NULL OR d.day IS NOT NULL)"))


def test_range_partitions_are_pruned(api):
    api.run("""
        CREATE TABLE r PARTITION BY RANGE_BUCKET(id, GENERATE_ARRAY(0, 100, 10))
        AS SELECT id FROM UNNEST(GENERATE_ARRAY(0, 99)) id""")
    assert api.run("SELECT id FROM r WHERE id = 15")["totalBytesProcessed"] == "80"


def test_a_dry_run_or_a_byte_limit_changes_nothing(api, bq):
    job = api.make_query_job("DELETE t WHERE id = 1")
    job["configuration"]["dryRun"] = True
    assert api.send("POST", "jobs", job).json["statistics"]["totalBytesProcessed"] == "19"
    limited = api.query("DELETE t WHERE id = 1", maximumBytesBilled=str(MIB))
    assert format_job_error(limited).startswith("bytesBilledLimitExceeded")
    assert bq.rows("t") == [(1, "a")]


def test_dml_needs_a_true_row_policy(api):
    policy = {"rowAccessPolicyReference": {"policyId": "some"}, "filterPredicate": "id > 1"}
    api.send("POST", f"{api.tables}/t/rowAccessPolicies", policy)
    assert format_job_error(api.query("DELETE t WHERE TRUE")).startswith("accessDenied")
