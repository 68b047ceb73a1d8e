"""A first load as a loop of runs costs no more for each batch as the table grows."""

import pytest

from helpers.loading import (
    CHUNKS,
    LOAD,
    assert_rejected,
    disable_rate_limits,
    list_job_types,
    list_statements,
)

EXTRACT = (
    'state-get state | db-extract "$PG_URL" --table t --cursor xmin --state - --max-rows 10'
    f" | {CHUNKS}"
)
UNSAVED = f"{EXTRACT} | {LOAD} | bq-merge"
BATCH = f"{UNSAVED} | state-put state"


@pytest.fixture(autouse=True)
def _source(pg, bq):
    disable_rate_limits(bq)
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, v text)")
    pg.sql("INSERT INTO t SELECT 2 * n, 'a' FROM generate_series(1, 58) n")


def finish(sh, batch=BATCH):
    receipts = [sh(batch).json()]
    while receipts[-1].get("more"):
        receipts.append(sh(batch).json())
    return receipts


def assert_equal(pg, bq):
    assert bq.rows("t", "id, v") == list(pg.sql("SELECT id, v FROM t ORDER BY id"))


def test_later_batches_are_free_copies_and_later_changes_still_merge(sh, pg, bq):
    assert [receipt["bytes_billed"] for receipt in finish(sh)[1:]] == [0] * 5
    assert list_job_types(bq).count("COPY") == 5
    pg.sql("UPDATE t SET v = 'b' WHERE id IN (2, 100)")
    finish(sh)
    assert_equal(pg, bq)
    assert bq.list_tables() == ["t"]


@pytest.mark.parametrize(
    "options", ["--partition-by id:0:200:10", "--type v=STRING\\(9\\)", "--staging-table diff"]
)
def test_where_a_copy_cannot_work_no_batch_reads_the_table(sh, pg, bq, options):
    assert len(finish(sh, BATCH.replace(LOAD, f"{LOAD} {options}"))) == 6
    assert len([sql for sql in list_statements(bq) if f"`{bq.table('t')}`" in sql]) == 1
    assert_equal(pg, bq)


def test_batches_are_merged_if_a_query_may_not_fill_required_columns(sh, pg, bq):
    bq.control.configure(bq.id, queries_fill_required=False)
    bq.query(f"CREATE TABLE `{bq.table('t')}` (id INT64 NOT NULL, v STRING)")
    sh(BATCH)
    assert sh(BATCH).json()["inserted"] == 10
    assert [sql.split()[0] for sql in list_statements(bq)[-2:]] == ["SELECT", "MERGE"]
    assert len(bq.rows("t")) == 20


@pytest.mark.parametrize("checkpoint", ["kept", "lost"])
def test_a_lost_state_put_gives_no_duplicate_and_copying_resumes(sh, pg, bq, checkpoint):
    sh(BATCH)
    if checkpoint == "lost":
        bq.inject_fault("error", call="tables.patch", status=403, reason="accessDenied")
    sh(UNSAVED)
    finish(sh)
    assert_equal(pg, bq)
    assert list_job_types(bq).count("COPY") == 5


def test_a_rerun_that_ends_sooner_leaves_rows_which_the_next_batch_merges(sh, pg, bq):
    sh(BATCH)
    sh(UNSAVED)
    pg.sql("INSERT INTO t VALUES (21, 'n'), (23, 'n')")
    finish(sh)
    assert_equal(pg, bq)


def test_of_two_runs_from_one_state_the_older_cannot_undo_a_copy(sh, pg, bq):
    sh(BATCH)
    sh(f"{EXTRACT} | {LOAD} >older")
    pg.sql("UPDATE t SET v = 'b' WHERE id = 22")
    sh(f"{EXTRACT} | {LOAD} >newer")
    sh(f"{EXTRACT} | {LOAD} >newest")
    sh("bq-merge <newer")
    assert_rejected(sh.fails("bq-merge <older"), 4)
    assert sh("bq-merge <newest").json()["inserted"] == 0
    assert bq.rows("t", "id, v")[10:12] == [(22, "b"), (24, "a")]


def test_another_key_is_always_merged(sh, bq):
    finish(sh, BATCH.replace("bq-merge", "bq-merge --key v"))
    assert len(bq.rows("t")) == 1
