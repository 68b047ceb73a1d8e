"""bq-diff: a repair makes the target equal the source, and an audit says where it is not."""

import json
import re
from datetime import timedelta
from unittest.mock import ANY

import pytest

from helpers.loading import (
    APPEND,
    ID_AND_V,
    START,
    SYNC,
    assert_rejected,
    disable_rate_limits,
    list_statements,
    make_random_rows,
    stream,
)

DIFF = 'bq-diff "$DATASET.t"'
CHECK = f"{DIFF} --check"
KEYS = {"id": "int64"}
FOUR = [(1, "a"), (2, "b"), (3, "c"), (4, "d")]


@pytest.fixture(autouse=True)
def _disable_rate_limits(bq):
    disable_rate_limits(bq)


@pytest.fixture
def four_rows(sh):
    sh(SYNC, stdin=stream(FOUR))


def repair(options="", merge=""):
    return f"{DIFF} {options} | {SYNC} {merge}"


def select_rows(bq, columns="id, v"):
    return bq.rows("t", columns, order_by="1, 2")


def get_counts(result):
    """The report's counts of differences that are not zero."""
    pairs = (line.split(": ") for line in result.lines if not line.startswith(("rows", " ", "not")))
    return {name: int(count) for name, count in pairs if count != "0"}


def make_billed_counter(queries):
    """The counter after that many scans of a table under BigQuery's minimum."""
    return {"compared_bytes_billed": queries * 10 * 2**20}


def count_scans(bq):
    return sum("SHA1" in sql for sql in list_statements(bq))


@pytest.mark.live
def test_a_repair_follows_a_database_and_undoes_edits_in_bigquery(sh, db, bq):
    extract = 'db-extract "$DB" --table t'
    db.sql("CREATE TABLE t (id int PRIMARY KEY, v text)")
    db.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, ''), (5, 'e'), (6, 'f')")
    assert sh(f"{extract} | {repair()}").json()["inserted"] == 6
    db.sql("DELETE FROM t WHERE id = 1")
    db.sql("UPDATE t SET v = NULL WHERE id = 4")
    db.sql("INSERT INTO t VALUES (7, 'g')")
    bq.query(f"UPDATE `{bq.table('t')}` SET v = 'edited' WHERE id = 2")

    audit = sh.fails(f"{extract} | {CHECK}")
    assert (audit.status, get_counts(audit)) == (5, {"missing": 1, "changed": 2, "deleted": 1})
    receipt = sh(f"{extract} | {repair()}").json()
    assert [receipt[n] for n in ("rows", "inserted", "updated", "deleted")] == [4, 1, 2, 1]
    assert select_rows(bq) == db.sql("SELECT * FROM t ORDER BY id")
    assert get_counts(sh(f"{extract} | {CHECK}")) == {}

    db.sql("DELETE FROM t WHERE id = 3")
    assert sh(f"{extract} --select id | {repair()}").json()["deleted"] == 1
    assert select_rows(bq) == db.sql("SELECT * FROM t ORDER BY id")


def test_masked_and_renamed_columns_compare_as_the_sync_sends_them(sh, pg, bq):
    pg.sql("CREATE TABLE t AS SELECT 1 id, 'a@b' mail, 'x' old, 's' secret")
    sh.env["DIFFSYNC_MASK_KEY"] = "0123456789abcdef" * 2
    plain = 'db-extract "$PG_URL" --table t --key id'
    careful = f"{plain} --mask mail=hmac --rename old=new --exclude secret"
    sh(f"{careful} | {SYNC}")
    sh(f"{careful} | {CHECK}")
    assert_rejected(sh.fails(f"{plain} --rename old=new | {repair()}"), 1, "no column 'secret'")


def test_the_report_names_keys_and_columns(sh, bq):
    columns = ID_AND_V | {"n": "int64", "f": "float64"}
    sh(SYNC, stdin=stream([(n, "a", 1, 0.5) for n in (1, 2, 3, 4)], columns))
    now = [(1, "a", 1, 0.5), (2, "b", 1, None), (3, "a", 2, 0.5), (5, "a", 1, 0.5)]
    audit = sh.fails(CHECK, stdin=stream(now, columns, at=1))
    assert_rejected(audit, 5, "differs from the source in 4 rows")
    assert audit.lines == [
        *("rows in the source: 4", "rows in the table: 4"),
        *("missing: 1", "  row id=5"),
        *("changed: 2", "  row id=2: v, f", "  row id=3: n"),
        *("deleted: 1", "  row id=4"),
        *("duplicated in the table: 0", "duplicated in the source: 0", "pending: 0"),
    ]
    assert count_scans(bq) == 3
    ignoring = sh.fails(f"{CHECK} --ignore n --samples 0", stdin=stream(now, columns, at=1))
    assert (get_counts(ignoring)["changed"], ignoring.lines[-1]) == (1, "not compared: n")


@pytest.mark.parametrize("retype", ["", "--type u=string"])
def test_rows_past_the_saved_position_are_pending(sh, pg, bq, retype):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, v text, u timestamptz)")
    pg.sql("INSERT INTO t SELECT n, 'a', now() - interval '1 hour' FROM generate_series(1, 3) n")
    extract = f'db-extract "$PG_URL" --table t {retype}'
    audit = f"{extract} | {CHECK} --state t.state"
    assert_rejected(sh.fails(audit), 1, "no sync has saved a position")
    sh(f"state-get t.state | {extract} --cursor u --state - | {SYNC} | state-put t.state")
    pg.sql("UPDATE t SET v = 'b', u = now() WHERE id = 1")
    pg.sql("INSERT INTO t VALUES (4, 'a', now()), (5, 'a', NULL)")
    assert get_counts(sh(audit)) == {"pending": 3}
    pg.sql("UPDATE t SET v = 'forgotten' WHERE id = 2")
    assert get_counts(sh.fails(audit)) == {"pending": 3, "changed": 1}


@pytest.mark.parametrize("strategy", ["merge", "rewrite"])
def test_duplicate_and_null_keys_in_the_target_are_repaired(sh, bq, four_rows, strategy):
    table = bq.table("t")
    bq.query(f"ALTER TABLE `{table}` ADD COLUMN own STRING")
    bq.query(f"UPDATE `{table}` SET own = 'kept' WHERE TRUE")
    bq.query(f"INSERT `{table}` (id, v) VALUES (1, 'a'), (2, 'x'), (2, 'y'), (4, 'd'), (NULL, 'n')")
    now = stream([(1, "a"), (2, "b"), (3, "new"), (5, "e")], at=1)
    assert get_counts(sh.fails(CHECK, stdin=now))["duplicated in the table"] == 2
    sh(repair(merge=f"--strategy {strategy}"), stdin=now)
    expected = [(1, "a", "kept"), (2, "b", "kept"), (3, "new", "kept"), (5, "e", None)]
    assert select_rows(bq, "id, v, own") == expected


def test_the_latest_copy_of_a_duplicate_survives_an_earlier_repair(sh, bq, four_rows):
    later = START + timedelta(seconds=9)
    bq.query(f"INSERT `{bq.table('t')}` VALUES (1, 'later', TIMESTAMP '{later}')")
    sh(repair(), stdin=stream(FOUR, at=1))
    assert select_rows(bq) == [(1, "later"), *FOUR[1:]]


def test_null_and_duplicate_keys_in_the_source(sh, bq, four_rows):
    now = stream([*FOUR, (4, "z"), (None, "n")], at=1)
    assert "share their key" in sh(repair(), stdin=now).stderr
    assert select_rows(bq) == [(None, "n"), *FOUR[:3], (4, "z")]
    assert get_counts(sh.fails(CHECK, stdin=now)) == {"duplicated in the source": 2}


def test_a_table_without_a_key_is_audited_by_whole_rows(sh, bq):
    bq.query(f"CREATE TABLE `{bq.table('t')}` AS SELECT n AS id, 'a' AS v FROM UNNEST([1, 1, 2]) n")
    sh(CHECK, stdin=stream([(1, "a"), (2, "a"), (1, "a")], key=[]))
    audit = sh.fails(CHECK, stdin=stream([(1, "a"), (2, "a"), (2, "a")], key=[]))
    assert get_counts(audit) == {"missing": 1, "duplicated in the table": 1}
    assert "  row id=2, v='a'" in audit.lines
    assert_rejected(sh.fails(DIFF, stdin=stream([], key=[])), 2, "needs a key")
    sh(repair("--key id"), stdin=stream([(1, "a"), (2, "b")], key=[]))
    assert select_rows(bq) == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("strategy", ["merge", "rewrite"])
def test_soft_deletes_are_timestamped_once_and_undone_by_a_return(sh, bq, four_rows, strategy):
    how = f"--strategy {strategy}"
    sh(repair(merge=f"{how} --soft-delete gone"), stdin=stream(FOUR[1:], at=1))
    # The table remembers, so a run that forgets the option removes nothing.
    assert sh(repair(merge=how), stdin=stream(FOUR[2:], at=2)).json()["rows"] == 1
    times = [START + timedelta(seconds=1), START + timedelta(seconds=2), None, None]
    assert select_rows(bq, "id, v, gone") == [(*row, t) for row, t in zip(FOUR, times, strict=True)]
    sh(CHECK, stdin=stream(FOUR[2:], at=3))
    sh(SYNC, stdin=stream(FOUR[:1], at=4))
    sh(repair(merge=how), stdin=stream(FOUR, at=5))
    assert select_rows(bq, "id, v, gone") == [(*row, None) for row in FOUR]


def test_soft_delete_given_to_bq_diff_reaches_the_merge(sh, bq, four_rows):
    sh(repair("--soft-delete gone"), stdin=stream([(2,), (3,), (4,)], KEYS, scope="keys", at=1))
    assert select_rows(bq, "id, v, gone IS NULL") == [(n, v, n > 1) for n, v in FOUR]
    assert_rejected(
        sh.fails(repair(merge="--soft-delete v"), stdin=stream(FOUR, at=2)), 2, "'gone'"
    )


@pytest.mark.parametrize(("scope", "options"), [("keys", ""), ("filtered", "--target-where TRUE")])
def test_keys_never_insert_or_clear_a_row(sh, bq, scope, options):
    keys = stream([(1,), (2,), (3,), (9,)], KEYS, scope=scope, at=1)
    bq.query(f"CREATE TABLE `{bq.table('t')}` (id INT64, v STRING NOT NULL)")
    assert sh(repair(options), stdin=keys).json()["rows"] == 0
    sh(SYNC, stdin=stream(FOUR))
    assert "1 keys are missing" in sh(repair(options), stdin=keys).stderr
    assert select_rows(bq) == FOUR[:3]
    assert bq.describe("t")["schema"]["fields"][1]["mode"] == "REQUIRED"


@pytest.mark.parametrize("scope", ["filtered", "changes"])
def test_a_filtered_stream_deletes_only_within_the_stated_filter(sh, bq, four_rows, scope):
    part = stream(FOUR[:2], scope=scope, at=1)
    assert_rejected(sh.fails(repair(), stdin=part), 2, scope, "--target-where")
    sh(repair("--target-where 'id = 1 OR id <= 3 -- a range'"), stdin=part)
    assert select_rows(bq) == [*FOUR[:2], FOUR[3]]


def test_no_filter_describes_a_stream_that_max_rows_has_truncated(sh, pg, bq, four_rows):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, v text, u date DEFAULT '2020-01-01')")
    pg.sql("INSERT INTO t SELECT n, 'a' FROM generate_series(1, 4) n")
    extract = 'db-extract "$PG_URL" --table t --exclude u'
    everything = repair("--target-where TRUE")
    assert_rejected(
        sh.fails(f"{extract} --max-rows 3 | {everything}"), 2, "truncated by --max-rows"
    )
    resuming = f"state-get s | {extract} --cursor u --state -"
    sh(f"{resuming} --max-rows 1 | {SYNC} | state-put s")
    assert "truncated by --max-rows" in sh.fails(f"{resuming} | {everything}").stderr
    assert select_rows(bq) == FOUR


@pytest.mark.parametrize("key", ["v", "id", "id,n,v"])
def test_deletes_are_merged_by_no_other_key_than_their_own(sh, bq, key):
    columns, own = ID_AND_V | {"n": "int64"}, ["id", "n"]
    before = [(1, None, 1), (1, None, 2), (2, "b", 1)]
    sh(SYNC, stdin=stream(before, columns, key=own))
    now = stream(before[1:], columns, key=own, at=1)
    assert_rejected(sh.fails(repair(merge=f"--key {key}"), stdin=now), 2, "give it to bq-diff")
    assert sh(repair(merge="--key N,id"), stdin=now).json()["deleted"] == 1
    assert bq.rows("t", "id, v, n") == before[1:]


def test_a_repair_leaves_to_an_append_the_rows_that_it_will_add(sh, pg, bq):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, v text)")
    pg.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    extract = 'db-extract "$PG_URL" --table t'
    append = f"state-get s | {extract} --cursor id --settled --state - | {APPEND} | state-put s"
    sh(append)
    pg.sql("INSERT INTO t VALUES (4, 'd')")
    bq.query(f"DELETE `{bq.table('t')}` WHERE id = 2")
    assert_rejected(sh.fails(f"{extract} | {repair()}"), 2, "a sync appends", "--state")
    receipt = sh(f"{extract} | {repair('--state s')}").json()
    assert receipt["counters"] == {
        "missing": 1,
        "pending": 1,
        "compared_rows": ANY,
    } | make_billed_counter(2)
    sh(append)
    assert select_rows(bq) == FOUR
    sh(f"{extract} --select id | {repair()}")


def test_an_earlier_snapshot_preserves_what_a_merge_by_values_added(sh, bq):
    for name, ids in {"t": [1, 2], "others": [3]}.items():
        bq.query(f"CREATE TABLE `{bq.table(name)}` AS SELECT id, 'a' v FROM UNNEST({ids}) id")
    sh('bq-merge --from "$DATASET.others" --into "$DATASET.t" --key id --order-by v')
    assert_rejected(
        sh.fails(repair(), stdin=stream([(1, "a"), (2, "a")])), 4, "run the whole pipeline"
    )
    assert select_rows(bq) == [(1, "a"), (2, "a"), (3, "a")]


def test_a_truncated_stream_and_a_dry_run_delete_nothing(sh, bq, four_rows):
    lines = stream(FOUR, at=1).splitlines(keepends=True)
    assert_rejected(sh.fails(repair(), stdin="".join(lines[:4])), 3, "no end marker")
    assert_rejected(sh.fails(repair(), stdin="".join(lines[:4] + lines[5:])), 3, "counts 4")
    assert "would scan" in sh(repair(), stdin=stream([], at=1, dry_run=True)).stderr
    rehearsal = sh(repair("--dry-run"), stdin=stream(FOUR[1:], at=1))
    assert ("would scan" in rehearsal.stderr, rehearsal.json()["counters"]) == (
        True,
        make_billed_counter(1) | {"compared_rows": 3},
    )
    assert (select_rows(bq), count_scans(bq)) == (FOUR, 0)


def test_deleting_over_half_needs_max_delete(sh, bq, four_rows):
    one = stream(FOUR[:1], at=1)
    assert_rejected(sh.fails(repair(), stdin=one), 1, "3 of 4 rows", "--max-delete 3")
    assert_rejected(sh.fails(repair("--max-delete 2"), stdin=one), 1, "over --max-delete")
    assert_rejected(sh.fails(repair("--max-delete most"), stdin=one), 2, "80%")
    assert select_rows(bq) == FOUR
    sh(repair(), stdin=stream(FOUR[:2], at=1))
    sh(repair("--max-delete 100%"), stdin=stream([], at=2))
    assert select_rows(bq) == []


def test_an_earlier_snapshot_preserves_what_a_later_sync_wrote(sh, bq, four_rows):
    sh(SYNC, stdin=stream([(1, "later"), (5, "later")], at=9))
    assert get_counts(sh(CHECK, stdin=stream(FOUR, at=1))) == {"pending": 2}
    # Row 4 comes back after the diff has found it deleted.
    found = sh(DIFF, stdin=stream(FOUR[:3], at=1))
    assert found.lines[1:-1] == ["4\t\\N\ttrue"]
    sh(SYNC, stdin=stream([(4, "later")], at=10))
    sh(SYNC, stdin=found.stdout)
    assert select_rows(bq) == [(1, "later"), *FOUR[1:3], (4, "later"), (5, "later")]


def test_a_target_that_changes_between_the_scans(sh, bq, four_rows):
    (sh.dir / "rows").write_text(stream([(1, "x"), (2, "b"), (3, "c")], at=1))
    with bq.inject_fault("job_pending", sql="IF.is_later") as second_scan:
        job = sh.start(repair("<rows"))
        second_scan.wait()
        sh(SYNC, stdin=stream([(4, "later"), (6, "later")], at=9))
        bq.query(f"DELETE `{bq.table('t')}` WHERE id = 2")
    assert job.wait().status == 0
    assert select_rows(bq) == [(1, "x"), (2, "b"), (3, "c"), (4, "later"), (6, "later")]


def test_a_missing_table_and_a_missing_column(sh, bq):
    assert get_counts(sh.fails(CHECK, stdin=stream(FOUR))) == {"missing": 4}
    assert_rejected(
        sh.fails(repair(), stdin=stream([(1,)], KEYS, scope="keys")), 1, "no such table"
    )
    sh(repair(), stdin=stream(FOUR))
    wider = stream([(1, "a", 7), (2, "b", None)], ID_AND_V | {"n": "int64"}, at=1)
    assert_rejected(
        sh.fails(repair("--ignore n"), stdin=wider), 1, "no column 'n'", "--add-columns"
    )
    assert sh(repair("--add-columns"), stdin=wider).json()["updated"] == 1
    assert select_rows(bq, "id, n") == [(1, 7), (2, None)]


def test_a_check_reports_a_new_column_as_a_difference(sh, four_rows):
    columns = ID_AND_V | {"n": "int64"}
    for value, expected in (None, {}), (7, {"changed": 4}):
        audit = sh.fails(CHECK, stdin=stream([(*row, value) for row in FOUR], columns))
        assert (audit.status, get_counts(audit)) == (5, expected)
        assert audit.lines[-1] == "not in the table: n"


@pytest.mark.parametrize("strategy", ["merge", "rewrite"])
def test_a_repair_clears_an_excluded_column_in_soft_deleted_rows_too(sh, pg, bq, strategy):
    pg.sql("CREATE TABLE t AS SELECT n id, 'a' v, nullif(n, 1) ssn FROM generate_series(1, 6) n")
    extract = 'db-extract "$PG_URL" --table t --key id'
    sh(f"{extract} | {SYNC}")
    bq.query(f"ALTER TABLE `{bq.table('t')}` ADD COLUMN own INT64")
    bq.query(f"UPDATE `{bq.table('t')}` SET own = 9 WHERE TRUE")
    pg.sql("DELETE FROM t WHERE id > 2")
    sh(f"{extract} | {repair('--max-delete 4 --soft-delete gone')}")

    extract += " --exclude ssn"
    audit = sh.fails(f"{extract} | {CHECK}")
    assert get_counts(audit) == {"changed": 1, "deleted": 4}
    assert "  row id=2: ssn" in audit.lines
    sh(f"{extract} | {repair(merge=f'--strategy {strategy}')}")
    assert select_rows(bq, "id, ssn, own, gone IS NULL") == [
        (n, None, 9, n < 3) for n in range(1, 7)
    ]
    sh(f"{extract} | {CHECK}")


def test_a_check_without_a_key_finds_excluded_values(sh, pg, bq):
    pg.sql("CREATE TABLE t AS SELECT n, nullif(n, 1) ssn FROM generate_series(1, 2) n")
    bq.query(f"CREATE TABLE `{bq.table('t')}` AS SELECT n, NULLIF(n, 1) ssn FROM UNNEST([1, 2]) n")
    audit = sh.fails(f'db-extract "$PG_URL" --table t --exclude ssn | {CHECK}')
    assert get_counts(audit) == {"changed": 1}
    assert "  row n=2: ssn" in audit.lines


def test_a_row_policy_that_hides_rows_stops_the_comparison(sh, bq, four_rows):
    def add_policy(name, predicate):
        reference = bq.describe("t")["tableReference"] | {"policyId": name}
        path = f"{bq.control.get_table_path(bq.table('t'))}/rowAccessPolicies"
        body = {"rowAccessPolicyReference": reference, "filterPredicate": predicate}
        bq.control.call("POST", path, body)

    add_policy("some", "id < 4")
    for command in CHECK, DIFF:
        assert_rejected(
            sh.fails(command, stdin=stream(FOUR[:3])), 1, "hides 1 of the table's 4 rows"
        )
    add_policy("all", "TRUE")
    assert get_counts(sh.fails(CHECK, stdin=stream(FOUR[:3]))) == {"deleted": 1}


def test_an_attribute_that_has_gone_from_every_item_is_a_difference(sh, bq):
    table = bq.table("t")
    bq.query(f"CREATE TABLE `{table}` (id INT64, v STRING, s ARRAY<INT64>, _ddb_sequence STRING)")
    bq.query(f"INSERT `{table}` VALUES (1, 'a', [], '7'), (2, NULL, [5], '8'), (3, NULL, [], '9')")
    items = stream([(1,), (2,), (3,)], KEYS, sparse=True)
    assert sh.fails(CHECK, stdin=items).lines[3:6] == [
        "changed: 2",
        "  row id=1: v",
        "  row id=2: s",
    ]
    assert sh(repair(), stdin=items).json()["updated"] == 2
    sh(CHECK, stdin=items)


def test_a_table_that_requires_a_partition_filter(sh, bq):
    columns = {"id": "int64", "v": "date"}
    days = [(n, f"2024-01-0{n}") for n in (1, 2, 3, 4)]
    sh(f"{SYNC} --partition-by v --require-partition-filter", stdin=stream(days, columns))
    bq.query(f"INSERT `{bq.table('t')}` (id, v) VALUES (3, DATE '2020-01-01')")
    now = stream([(1, "2025-01-01"), *days[1:3]], columns, at=1)
    sh(repair(), stdin=now)
    assert sh(CHECK, stdin=now).lines[1] == "rows in the table: 3"


def test_a_table_over_max_temp_is_rejected_before_it_is_read(sh, bq):
    many = make_random_rows(20_000, 800)
    sh(SYNC, stdin=stream(many))
    # Only the start of the stream arrives, which would fit.
    start = "".join(stream(many).splitlines(keepends=True)[:12_000])
    assert_rejected(
        sh.fails(f"{DIFF} --max-temp 7M", stdin=start), 1, "over --max-temp", "--target-where"
    )
    part = stream(many[:99], scope="filtered")
    sh(f"{CHECK} --max-temp 7M --target-where 'id < 99'", stdin=part)
    assert_rejected(
        sh.fails(f"{DIFF} --max-temp 9K --target-where 'id < 99'", stdin=part), 1, "--max-temp"
    )


def test_a_large_table_may_fill_a_disk_but_not_memory(sh, bq):
    numbers = "UNNEST(GENERATE_ARRAY(0, 99)) a, UNNEST(GENERATE_ARRAY(0, 49)) b"
    bq.query(f"CREATE TABLE `{bq.table('t')}` AS SELECT a * 50 + b id, 'old' v FROM {numbers}")
    wide = stream(make_random_rows(16, 720_000))  # 5,000 such rows are about 2 GB compressed
    in_memory = sh.fails(CHECK, stdin=wide, env={"TMPDIR": "/dev/shm"})
    assert_rejected(in_memory, 1, "over --max-temp (1536 MiB)", "not tmpfs")
    on_disk = sh.fails(f"{CHECK} --samples 0", stdin=wide, env={"TMPDIR": "/var/tmp"})
    assert on_disk.status == 5, on_disk


def test_the_advised_max_temp_is_enough_even_if_every_row_differs(sh, bq):
    numbers = "UNNEST(GENERATE_ARRAY(0, 199)) a, UNNEST(GENERATE_ARRAY(0, 199)) b"
    bq.query(f"CREATE TABLE `{bq.table('t')}` AS SELECT a * 200 + b id, 'old' v FROM {numbers}")
    now = stream((n, "new") for n in range(40_000))
    [advice] = re.findall(r"--max-temp \d+M", sh.fails(f"{DIFF} --max-temp 99K", stdin=now).stderr)
    assert json.loads(sh(f"{DIFF} {advice}", stdin=now).lines[-1])["rows"] == 40_000


def measure_traffic(bq, action):
    """The requests, bytes sent, bytes received and scans of `action`, and its result."""
    before, scanned = len(bq.list_requests()), count_scans(bq)
    result = action()
    requests = bq.list_requests()[before:]
    sent, received = (sum(getattr(r, n) for r in requests) for n in ("bytes_in", "bytes_out"))
    return len(requests), sent, received, count_scans(bq) - scanned, result


def test_few_differences_cost_few_bytes_and_scans(sh, bq):
    many = make_random_rows(40_000, 300)
    _, full, *_ = measure_traffic(bq, lambda: sh(SYNC, stdin=stream(many)))
    requests, *_, scanned, _ = measure_traffic(bq, lambda: sh(CHECK, stdin=stream(many, at=1)))
    assert (requests <= 5, scanned) == (True, 1)

    now = [(n, "changed" if n % 2000 == 1 else v) for n, v in many if n % 2000]
    requests, sent, received, scanned, result = measure_traffic(
        bq, lambda: sh(repair(), stdin=stream(now, at=2))
    )
    assert result.json()["counters"] == {
        "changed": 20,
        "deleted": 20,
        "compared_bytes_billed": ANY,
        "compared_rows": ANY,
    }
    assert (requests <= 22, scanned) == (True, 2)
    assert sent <= full * 0.01
    assert sent + received <= full * 0.03
    assert select_rows(bq) == now


def test_every_row_differs_across_many_pages_and_spill_partitions(sh, bq):
    numbers = "UNNEST(GENERATE_ARRAY(0, 299)) a, UNNEST(GENERATE_ARRAY(0, 299)) b"
    bq.query(f"CREATE TABLE `{bq.table('t')}` AS SELECT a * 300 + b id, 'old' v FROM {numbers}")
    now = [(n, "new") for n in range(10_000, 1_100_000)]
    lines = sh(DIFF, stdin=stream(now)).lines
    assert lines[1 : len(now) + 1] == [f"{n}\tnew\tfalse" for n, _ in now]
    assert sorted(lines[len(now) + 1 : -1]) == sorted(f"{n}\t\\N\ttrue" for n in range(10_000))
    counters = {"missing": 1_010_000, "changed": 80_000, "deleted": 10_000}
    assert json.loads(lines[-1])["counters"] == counters | make_billed_counter(2) | {
        "compared_rows": ANY
    }


def test_a_failed_request_is_repeated_and_a_signal_cancels_the_scan(sh, bq, four_rows):
    bq.inject_fault("job_error", reason="backendError")
    bq.inject_fault("reset", call="jobs.getQueryResults", after=True)
    sh(CHECK, stdin=stream(FOUR))
    (sh.dir / "rows").write_text(stream(FOUR))
    with bq.inject_fault("job_hold", sql="SHA1") as hold:
        job = sh.start(f"{CHECK} <rows")
        hold.wait()
        job.signal("bq-diff", 15)
        assert job.wait().status == 143
    assert any(request.call == "jobs.cancel" for request in bq.list_requests())


def test_a_damaged_row_is_named(sh, four_rows):
    assert_rejected(sh.fails(DIFF, stdin=stream([(1, "a", "b")])), 1, "row 1 has 3 fields")
    assert_rejected(sh.fails(DIFF, stdin=stream([(1, r"a\q")])), 1, "row id=1, column v")
