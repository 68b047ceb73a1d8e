"""lake-put appends each row once, whatever becomes of the state."""

import json

import pytest

from helpers.loading import assert_rejected, make_saved_state, save, stream
from helpers.putting import (
    BY_V,
    FIRST_RUN,
    OLD,
    PUT,
    delete_staged_uploads,
    interrupt_commit,
    lake_fixture,  # noqa: F401
    make_diff,
    make_rows,
    on_every_store,
    on_s3,
    resume_run,
    start_paused_run,
)


@on_every_store
def test_a_rerun_after_a_lost_state_put_adds_nothing_twice(sh, lake):
    saved = make_saved_state(sh(BY_V, stdin=make_diff(1, 3)).json())
    sh(BY_V, stdin=make_diff(4, 5, saved))
    same = sh(BY_V, stdin=make_diff(4, 5, saved)).json()
    assert (lake.read_rows(), same["rows"], same["position"]["value"]) == (make_rows(1, 5), 0, "5")
    assert len(same["lake"]["earlier_partitions"]) == 3
    larger = sh(BY_V, stdin=make_diff(4, 9, saved)).json()
    assert (lake.read_rows(), larger["mode"]) == (make_rows(1, 9), "append")
    sh(BY_V, stdin=make_diff(10, 11, make_saved_state(larger)))
    assert (lake.read_rows(), lake.list_staged_objects()) == (make_rows(1, 11), [])


def test_a_state_that_the_slower_of_two_runs_saved_catches_up(sh, lake):
    slower = sh(PUT, stdin=make_diff(1, 3)).json()
    sh(PUT, stdin=make_diff(1, 5))
    receipt = sh(PUT, stdin=make_diff(4, 8, make_saved_state(slower))).json()
    assert (lake.read_rows(), receipt["position"]["value"], receipt["more"]) == (
        make_rows(1, 5),
        "5",
        True,
    )
    sh(PUT, stdin=make_diff(6, 8, make_saved_state(receipt)))
    assert lake.read_rows() == make_rows(1, 8)


def test_a_rerun_with_fewer_rows_keeps_those_that_the_source_has_lost(sh, lake):
    sh(PUT, stdin=make_diff(1, 5))
    receipt = sh(PUT, stdin=make_diff(5, 6)).json()
    sh(PUT, stdin=make_diff(6, 6, make_saved_state(receipt)))
    assert lake.read_rows() == make_rows(1, 6)


@pytest.mark.parametrize("chunker", ["to-parquet", "to-ndjson | gzip-chunk --partition-by v"])
@pytest.mark.parametrize("cursor", ["id", "at"])
@pytest.mark.parametrize(
    "change", [None, "DELETE FROM t WHERE id = 2", "UPDATE t SET v = 'new' WHERE id = 2"]
)
def test_a_rerun_keeps_each_published_row_as_it_was(sh, pg, lake, chunker, cursor, change):
    """The rows come newest first, so the earlier run's are not the first of the rerun's."""
    insert = """INSERT INTO t SELECT n, 'v' || n % 3, '2024-01-31Z'::timestamptz + n * interval '1s'
                FROM generate_series({}, {}) n"""
    extract = f"--query 'SELECT * FROM t ORDER BY id DESC' --cursor {cursor} --lookback 0 --settled"
    sync = f'state-get s | db-extract "$PG_URL" {extract} --state - | {chunker} | lake-put "$LAKE"'
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, v text, at timestamptz NOT NULL)")
    pg.sql(insert.format(1, 9))
    sh(sync)
    pg.sql(insert.format(10, 12))
    if change:
        pg.sql(change)
    receipt = sh(f"{sync} | state-put s").json()
    assert (lake.read_rows(), receipt.get("more")) == (
        (make_rows(1, 9), True) if change else (make_rows(1, 12), None)
    )
    sh(f"{sync} | state-put s")
    assert (lake.read_rows(), lake.list_staged_objects()) == (make_rows(1, 12), [])


@pytest.mark.parametrize(("new", "at_once"), [(20_000, True), (20_001, False)])
def test_a_rerun_adds_so_many_rows_at_once(sh, lake, new, at_once):
    sh(PUT, stdin=make_diff(1, 5))
    receipt = sh(PUT, stdin=make_diff(1, 5 + new, at=6)).json()
    assert lake.read_rows() == make_rows(1, 5 + new * at_once)
    assert receipt.get("more", False) != at_once


def make_batch(*ids, state=FIRST_RUN):
    header = {"scope": "changes", "cursor": "id", "settled_column": "id", "state": state}
    return stream([(n, "abcd"[n - 1]) for n in ids], position=ids[-1], **header)


def test_an_append_whose_uploads_are_gone_never_deletes_a_published_row(sh, lake):
    sh(BY_V, stdin=make_batch(1, 2))
    interrupt_commit(sh, lake, BY_V, make_batch(1, 2, 3))
    delete_staged_uploads(lake)
    before = lake.read_rows()
    assert_rejected(sh.fails(BY_V, stdin=make_batch(2, 3, 4)), 1, "--allow-repeats")
    assert lake.read_rows() == before
    sh(f"{BY_V} --allow-repeats", stdin=make_batch(2, 3, 4))
    assert lake.read_rows() == sorted([*before, (2, "b"), (3, "c"), (4, "d")])


def test_a_state_that_lags_behind_an_incomplete_append_is_rewound_to_its_start(sh, lake):
    saved_late = make_saved_state(sh(BY_V, stdin=make_batch(1, 2)).json())
    interrupt_commit(sh, lake, BY_V, make_batch(1, 2, 3))
    delete_staged_uploads(lake)
    receipt = sh(BY_V, stdin=make_batch(3, 4, state=saved_late)).json()
    assert (receipt["rows"], receipt["more"], receipt["position"]["value"]) == (0, True, None)
    sh(BY_V, stdin=make_batch(1, 2, 3, 4, state=make_saved_state(receipt)))
    assert (lake.read_rows(), lake.list_staged_objects()) == (list(enumerate("abcd", 1)), [])


def test_a_reset_never_deletes_the_first_batch(sh, lake):
    sh(PUT, stdin=make_diff(1, 2))
    receipt = sh(PUT, stdin=make_diff(5, 9, FIRST_RUN | {"run": "reset"})).json()
    assert (lake.read_rows(), receipt["position"]["value"]) == (make_rows(1, 2), "2")


def test_of_two_overlapping_appends_the_second_to_commit_exits_4(sh, lake):
    job = start_paused_run(sh, lake, make_diff(1, 5))
    sh('to-ndjson | gzip-chunk | lake-put "$LAKE"', stdin=make_diff(1, 3))
    assert_rejected(resume_run(sh, job), 4, "committed first")
    assert (lake.read_rows(), lake.list_staged_objects()) == (make_rows(1, 3), [])


def test_a_sync_does_not_repeat_a_full_copy(sh, lake):
    state = make_saved_state(sh(PUT, stdin=make_diff(1, 2)).json())
    sh(f"{PUT} --discard-history", stdin=stream(make_rows(1, 3), at=3))
    anew = "--mode replace --allow-filtered --allow-non-atomic"
    assert_rejected(sh.fails(PUT, stdin=make_diff(3, 4, state)), 1, "could add again", anew)
    assert_rejected(sh.fails(PUT, stdin=make_diff(1, 4)), 1, "could add again", anew)
    assert_rejected(sh.fails(f"{PUT} {anew}", stdin=make_diff(3, 4, state)), 2, "--reset")
    assert lake.read_rows() == make_rows(1, 3)
    state = make_saved_state(sh(f"{PUT} {anew}", stdin=make_diff(1, 4)).json())
    sh(PUT, stdin=make_diff(5, 6, state))
    assert lake.read_rows() == make_rows(1, 6)


def test_two_syncs_append_to_one_table(sh, lake):
    sh(PUT, stdin=make_diff(1, 3, FIRST_RUN | {"url": "a"}))
    sh(PUT, stdin=make_diff(4, 9, FIRST_RUN | {"url": "b"}))
    assert lake.read_rows() == make_rows(1, 9)


def test_a_position_moved_by_hand_needs_an_option(sh, lake):
    state = make_saved_state(sh(PUT, stdin=make_diff(1, 3)).json())
    state["position"] |= {"value": "3", "reread": True}
    assert_rejected(sh.fails(PUT, stdin=make_diff(3, 4, state)), 1, "--allow-repeats")
    sh(f"{PUT} --allow-repeats", stdin=make_diff(3, 4, state))
    assert lake.read_rows() == sorted(make_rows(1, 3) + make_rows(3, 4))


def test_a_position_is_rejected_once_its_table_is_gone(sh, lake):
    state = make_saved_state(sh("to-parquet | lake-put lake/./t", stdin=make_diff(1, 3)).json())
    assert_rejected(
        sh.fails("to-parquet | lake-put other", stdin=make_diff(4, 5, state)), 1, "another target"
    )
    lake.drop()
    assert_rejected(sh.fails(PUT, stdin=make_diff(4, 5, state)), 1, "removed", "--reset")
    sh(PUT, stdin=stream(OLD))
    assert_rejected(sh.fails(PUT, stdin=make_diff(4, 5, state)), 1, "recreated")


def test_a_saved_stream_is_appended_once(sh, lake):
    chunks = save(sh, stream(OLD))
    sh(f'lake-put "$LAKE" --mode append {chunks} && lake-put "$LAKE" --mode append {chunks}')
    assert lake.read_rows() == OLD


@on_s3
def test_the_manifest_lists_the_batch_also_on_a_rerun(sh, lake):
    saved = make_saved_state(sh(BY_V, stdin=make_diff(1, 3)).json())
    before = set(lake.list_data_names())
    for name in ("m1", "m2"):
        sh(f'{BY_V} --manifest "$S3/{name}"', stdin=make_diff(4, 5, saved))
        assert json.loads(lake.s3.get(name))["entries"] == [
            {
                "url": f"{lake.url}/{file}",
                "mandatory": True,
                "meta": {"content_length": len(lake.get(file))},
            }
            for file in sorted(set(lake.list_data_names()) - before)
        ]
