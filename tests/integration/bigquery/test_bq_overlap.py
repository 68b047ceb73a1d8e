"""Runs that overlap, or die halfway."""

import signal

import pytest

from helpers.loading import (
    APPEND,
    LOAD,
    REPLACE,
    SYNC,
    WITH_DELETES,
    assert_rejected,
    disable_rate_limits,
    make_saved_state,
    save,
    stream,
)
from helpers.services.server import wait_until


@pytest.fixture(autouse=True)
def _disable_rate_limits(bq):
    disable_rate_limits(bq)


def lose_checkpoints(bq):
    """As if each run were killed between its commit and its note of it."""
    return bq.inject_fault(
        "error", call="tables.patch", status=403, reason="accessDenied", count=None
    )


def settled(ids, upto, state=None, at=0):
    rows = [(n, "x") for n in ids]
    header = {"cursor": "id", "settled_column": "id", "scope": "changes"}
    return stream(rows, position=upto, at=at, **header, **({"state": state} if state else {}))


def ids(bq):
    return [n for (n,) in bq.rows("t", "id")]


def start_behind_a_held_merge(sh, bq, held):
    first = sh.start(f"{LOAD} {save(sh, stream([(1, 'first')], at=1))} | bq-merge")
    held.wait()
    second = sh.start(f"{LOAD} {save(sh, stream([(1, 'second')], at=2))} | bq-merge")
    wait_until(lambda: "waiting for job" in second.stderr, "the second run to wait", 20)
    return first, second


@pytest.mark.parametrize("killed", [False, True])
def test_two_merges_that_only_insert_do_not_both_insert(sh, bq, killed):
    with bq.inject_fault("job_hold", kind="query") as held:
        first, second = start_behind_a_held_merge(sh, bq, held)
        if killed:
            first.kill()
    assert first.wait().status == (137 if killed else 0)
    assert second.wait().statuses == [0, 0]
    assert bq.rows("t", "id, v") == [(1, "second")]


def test_a_signal_does_not_cancel_the_job_of_another_run(sh, bq):
    with bq.inject_fault("job_hold", kind="query") as held:
        first, second = start_behind_a_held_merge(sh, bq, held)
        second.signal("bq-merge", signal.SIGTERM)
        assert second.wait().status == 143
    assert first.wait().statuses == [0, 0]
    assert bq.rows("t", "id, v") == [(1, "first")]


def test_many_first_runs_at_once(sh, bq):
    inputs = [save(sh, stream([(1, at), (10 + at, at)], at=at)) for at in range(5)]
    jobs = [sh.start(f"{LOAD} {rows} | bq-merge") for rows in inputs]
    assert [job.wait().statuses for job in jobs] == [[0, 0]] * 5
    assert bq.rows("t", "id, v") == [(1, "4")] + [(10 + at, str(at)) for at in range(5)]


@pytest.mark.parametrize("checkpoints", ["kept", "lost"])
@pytest.mark.parametrize("removal", ["replace", "delete"])
def test_a_batch_older_than_a_removal_is_refused(sh, bq, removal, checkpoints):
    sh(SYNC, stdin=stream([(1, "a"), (2, "b")]))
    if checkpoints == "lost":
        lose_checkpoints(bq)
    if removal == "replace":
        sh(REPLACE, stdin=stream([(2, "b")], at=2))
    else:
        sh(SYNC, stdin=stream([(1, None, "true")], WITH_DELETES, at=2))
    for late in (SYNC, APPEND, REPLACE):
        assert_rejected(
            sh.fails(late, stdin=stream([(1, "back")], at=1)), 4, "run the whole pipeline"
        )
    assert (ids(bq), bq.list_tables()) == ([2], ["t"])


def test_a_replace_older_than_a_merge_is_refused(sh, bq):
    sh(SYNC, stdin=stream([(1, "new")], at=2))
    assert_rejected(
        sh.fails(REPLACE, stdin=stream([(1, "old")], at=1)), 4, "has written to the table"
    )


def test_an_older_snapshot_does_not_delete_what_was_appended(sh, bq):
    sh(APPEND, stdin=stream([(1, "new")], at=2))
    sh(APPEND, stdin=stream([(2, "older")], at=0))
    assert_rejected(sh.fails(SYNC, stdin=stream([(1, None, "true")], WITH_DELETES, at=1)), 4)
    assert ids(bq) == [1, 2]


def test_a_failed_commit_bars_nothing(sh, bq):
    sh(SYNC, stdin=stream([(1, "a")]))
    with lose_checkpoints(bq), bq.inject_fault("job_error", kind="query", reason="invalidQuery"):
        sh.fails(REPLACE, stdin=stream([(9, "z")], at=2))
    sh(SYNC, stdin=stream([(2, "b")], at=1))
    assert ids(bq) == [1, 2]


def test_partitions_are_replaced_in_any_order_but_each_in_its_own(sh, bq):
    def replace(part, at):
        pipeline = f'to-ndjson | gzip-chunk | bq-load "$DATASET.t\\${part}" --mode replace'
        rows = stream([(part, at)], at=at)
        return sh(f"{pipeline} --partition-by id:0:100:1", stdin=rows, check=False)

    assert [replace(1, at=3).status, replace(2, at=2).status, replace(1, at=2).status] == [0, 0, 4]
    assert_rejected(sh.fails(SYNC, stdin=stream([(1, "old")], at=1)), 4)
    assert bq.rows("t", "id, v") == [(1, "3"), (2, "2")]


@pytest.mark.parametrize("checkpoints", ["kept", "lost"])
def test_append_adds_each_row_once_although_state_was_not_saved(sh, bq, checkpoints):
    if checkpoints == "lost":
        lose_checkpoints(bq)
    state = make_saved_state(sh(APPEND, stdin=settled([1], 1)).json())
    sh(APPEND, stdin=settled([2, 9], 9, state))
    sh(APPEND, stdin=settled([2, 9, 10], 10, state))
    behind = make_saved_state(sh(APPEND, stdin=settled([2], 5, state)).json())
    sh(APPEND, stdin=settled([9, 10, 11], 11, behind))
    assert ids(bq) == [1, 2, 9, 10, 11]


@pytest.mark.live
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("timestamp", ["1969-12-31T23:59:59.999998Z", "1969-12-31T23:59:59.999999Z"]),
        ("datetime", ["2024-01-31 12:00:00.000001", "2024-01-31 12:00:00.000002"]),
        ("date", ["2024-01-31", "2024-02-01"]),
        ("decimal(5,2)", ["-1.50", "-1.25"]),
    ],
)
def test_append_is_exactly_once_for_each_type_of_cursor(sh, bq, kind, values):
    for count in (1, 2):
        rows = list(enumerate(values[:count]))
        header = {"cursor": "u", "settled_column": "u", "position": values[count - 1]}
        sh(APPEND, stdin=stream(rows, {"id": "int64", "u": kind}, **header))
    assert ids(bq) == [0, 1]


def test_shards_that_share_a_target_do_not_share_a_position(sh, pg, bq):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    for shard in ("a", "b", "b"):
        extract = 'db-extract "$PG_URL" --table t --cursor id --settled --lookback 0 --state -'
        sh(f"state-get {shard}.json | {extract} | {APPEND}")
    assert ids(bq) == [1, 1]


def test_rows_that_were_deleted_can_be_appended_again(sh, bq):
    sh(APPEND, stdin=settled([1, 2], 2))
    bq.query(f"TRUNCATE TABLE `{bq.table('t')}`")
    sh(APPEND, stdin=settled([1, 2, 3], 3))
    assert ids(bq) == [1, 2, 3]


def test_a_saved_stream_is_not_appended_twice(sh, bq):
    command = f"{LOAD} --mode append {save(sh, stream([(1, 'a')]))}"
    sh(command)
    assert "committed already" in sh(command).stderr
    assert (ids(bq), bq.list_tables()) == ([1], ["t"])


def test_append_refuses_to_guess_once_job_records_have_expired(sh, bq):
    state = make_saved_state(sh(APPEND, stdin=settled([1], 1)).json())
    path = bq.control.get_table_path(bq.table("t"))
    long_ago = {"labels": {"diffsync_checked": "1"}}
    bq.control.call("PATCH", path, long_ago)
    state = make_saved_state(sh(APPEND, stdin=settled([2], 2, state)).json())
    # What a commit that neither a job nor a label recalls leaves behind.
    bq.query(f"INSERT `{bq.table('t')}` VALUES (3, 'x')")
    bq.control.call("PATCH", path, long_ago)
    result = sh.fails(APPEND, stdin=settled([3, 4], 4, state))
    assert_rejected(result, 1, "no longer remembers", "state-put --set", "bq update --set_label")
    old_rows = stream([(1, "a")], at=-200 * 86400)
    assert_rejected(sh.fails(f"{REPLACE} --discard-history", stdin=old_rows), 4)
    assert ids(bq) == [1, 2, 3]


@pytest.mark.parametrize("other", [f"{REPLACE} --discard-history", SYNC])
def test_append_does_not_repeat_what_another_mode_has_written(sh, bq, other):
    state = make_saved_state(sh(APPEND, stdin=settled([1], 1)).json())
    sh(other, stdin=stream([(1, "x"), (3, "x")], at=1))
    refused = sh.fails(APPEND, stdin=settled([2], 2, state, at=2))
    assert_rejected(
        refused, 1, "add them twice", "'id' is past 1", "--set_label diffsync_at_appended:"
    )
    bq.query(f"DELETE FROM `{bq.table('t')}` WHERE id > 1")
    sh(APPEND, stdin=settled([2, 3], 3, state, at=3))
    assert ids(bq) == [1, 2, 3]


def test_a_table_whose_labels_were_removed_starts_a_new_ledger(sh, bq):
    sh(SYNC, stdin=stream([(1, "a")]))
    labels = dict.fromkeys(bq.describe("t")["labels"])
    bq.control.call("PATCH", bq.control.get_table_path(bq.table("t")), {"labels": labels})
    sh(SYNC, stdin=stream([(1, "b")], at=1))
    assert bq.rows("t", "v") == [("b",)]
    assert 409 not in [request.status for request in bq.list_requests()]


def test_a_snapshot_from_the_future_does_not_outrank_later_runs(sh, bq):
    assert_rejected(sh.fails(SYNC, stdin=stream([(1, "future")], at=2 * 86400)), 1, "clock")
    sh(SYNC, stdin=stream([(1, "now")]))
    assert bq.rows("t", "v") == [("now",)]


def test_a_commit_that_the_labels_cannot_record_is_refused(sh, bq):
    sh(APPEND, stdin=settled([1], 1))
    free_count = 64 - len(bq.describe("t")["labels"])
    labels = {f"mine{n}": "" for n in range(free_count)}
    bq.control.call("PATCH", bq.control.get_table_path(bq.table("t")), {"labels": labels})
    other = {"first_run": True, "url": "/another"}
    assert_rejected(sh.fails(APPEND, stdin=settled([7], 7, other)), 1, "65 labels", "--clear_label")
    sh(APPEND, stdin=settled([1, 2], 2))
    assert ids(bq) == [1, 2]


def test_a_settled_append_takes_a_cursor_of_a_wide_scale(sh, pg, bq):
    pg.sql("CREATE TABLE t (id numeric(20,0) PRIMARY KEY); INSERT INTO t VALUES (123456789)")
    append = (
        'state-get s | db-extract "$PG_URL" --table t --cursor id --state - --settled'
        " --type 'id=decimal(50,30)' | to-ndjson | gzip-chunk | bq-load $DATASET.t --mode append"
    )
    sh(append)
    sh(append)
    assert bq.rows("t", "id") == [(123456789,)]
    assert "123456789" in bq.describe("t")["labels"].values()
