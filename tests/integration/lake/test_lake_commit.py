"""lake-put's commit, when runs are truncated, killed or superseded."""

import signal
from datetime import UTC, datetime

import pytest

from helpers.loading import START, assert_rejected, make_random_rows, save, stream
from helpers.putting import (
    BY_V,
    OLD,
    PUT,
    PUT_GZIP,
    SWAP,
    delete_staged_uploads,
    interrupt_commit,
    lake_fixture,  # noqa: F401
    make_rows,
    on_every_store,
    on_gcs,
    on_s3,
    resume_run,
    start_paused_run,
)
from helpers.services.server import wait_until


@on_every_store
def test_a_truncated_stream_changes_nothing_and_leaves_nothing(sh, lake):
    sh(PUT_GZIP, stdin=stream(OLD))
    chunks = save(sh, stream(make_random_rows(300), at=1), "--size 8K")
    assert_rejected(sh.fails(f'head -c -3000 {chunks} | lake-put "$LAKE"'), 3, "no end marker")
    assert (lake.read_rows(), lake.list_staged_objects()) == (OLD, [])


@on_every_store
def test_the_next_run_removes_what_a_killed_one_left(sh, lake):
    sh(PUT_GZIP, stdin=stream(OLD))
    job = start_paused_run(sh, lake, stream(make_random_rows(100), at=1))
    job.signal("lake-put")
    resume_run(sh, job)
    assert lake.read_rows() == OLD
    sh(PUT_GZIP, stdin=stream([(3, "c")], at=2))
    assert (lake.read_rows(), lake.list_staged_objects()) == ([(3, "c")], [])


@on_s3
def test_sigterm_aborts_the_uploads(sh, lake):
    job = start_paused_run(sh, lake, stream(make_random_rows(100)))
    job.signal("lake-put", signal.SIGTERM)
    wait_until(lambda: "lake-put" not in job.list_stages(), "lake-put to end", 30)
    assert resume_run(sh, job).status == 143
    assert (lake.read_rows(), lake.list_staged_objects()) == ([], [])


@on_every_store
def test_a_run_that_a_later_snapshot_supersedes_exits_4(sh, lake):
    job = start_paused_run(sh, lake, stream(make_random_rows(100)))
    sh(PUT, stdin=stream(OLD, at=1))
    assert_rejected(resume_run(sh, job), 4, "later run")
    assert (lake.read_rows(), lake.list_staged_objects()) == (OLD, [])


@pytest.mark.parametrize("first", [BY_V, SWAP])
@pytest.mark.parametrize("second", [BY_V, SWAP])
def test_an_older_snapshot_never_replaces_a_newer(sh, lake, first, second):
    sh(first, stdin=stream(OLD, at=5))
    assert_rejected(sh.fails(second, stdin=stream([(9, "a")])), 4, "later snapshot")
    assert (lake.read_rows(), lake.list_staged_objects()) == (OLD, [])


@on_s3
def test_backfills_of_different_partitions_both_commit(sh, lake):
    job = start_paused_run(
        sh, lake, stream([(1, "a")]), "--mode replace-partitions", "--partition-by v"
    )
    chunks = save(sh, stream([(2, "b")], at=1), "--partition-by v")
    sh(f'lake-put "$LAKE" --mode replace-partitions {chunks}')
    assert resume_run(sh, job).status == 0
    assert (lake.read_rows(), lake.list_staged_objects()) == (OLD, [])


def test_any_next_run_completes_an_interrupted_commit_and_reports_its_partitions(sh, lake):
    sh(BY_V, stdin=stream(OLD))
    interrupt_commit(sh, lake, BY_V, stream([(3, "b"), (4, "c")], at=1))
    assert lake.read_rows() in (OLD, [(1, "a"), (3, "b")])
    told = sh(SWAP, stdin=stream([(5, "d")], at=2)).json()["lake"]
    assert (lake.read_rows(), lake.list_staged_objects()) == ([(3, "b"), (4, "c"), (5, "d")], [])
    assert (sorted(told["earlier_partitions"]), told["removed_partitions"]) == (
        ["v=b/", "v=c/"],
        ["v=a/"],
    )


def test_a_commit_whose_uploads_are_gone_yields_only_to_its_rerun(sh, lake):
    sh(BY_V, stdin=stream(OLD))
    interrupt_commit(sh, lake, SWAP, stream([(3, "b"), (4, "c")], at=1))
    delete_staged_uploads(lake)
    assert_rejected(sh.fails(SWAP, stdin=stream([(5, "d")], at=2)), 1, "run that pipeline again")
    assert lake.read_rows() in (OLD, [(1, "a"), (3, "b")])
    sh(SWAP, stdin=stream([(3, "b"), (4, "c")], at=3))
    assert (lake.read_rows(), lake.list_staged_objects()) == ([(1, "a"), (3, "b"), (4, "c")], [])


@on_gcs
@pytest.mark.parametrize("call", ["upload.media", "objects.compose", "objects.delete"])
def test_lost_replies_do_no_harm(sh, lake, call):
    sh(BY_V, stdin=stream([*OLD, (9, "v1")]))
    with lake.google.inject_fault(
        "reset", about=lake.bucket, call=call, after=True, count=3
    ) as fault:
        sh(BY_V, stdin=stream(make_rows(1, 6), at=1))
        assert fault.fired
    assert (lake.read_rows(), lake.list_staged_objects()) == (make_rows(1, 6), [])


def test_an_older_snapshot_is_no_lost_race_after_a_clock_step_or_from_a_replica(sh, lake):
    now = int((datetime.now(UTC) - START).total_seconds())
    sh(PUT, stdin=stream(OLD, at=now + 600))
    assert_rejected(sh.fails(PUT, stdin=stream([(9, "a")], at=now)), 75, "clock has been set back")
    from_replica = stream([(9, "a")], lag_cure="read from the primary")
    assert_rejected(sh.fails(PUT, stdin=from_replica), 1, "--lookback 1h")
    assert lake.read_rows() == OLD
