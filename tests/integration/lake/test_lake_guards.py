"""lake-put --owner, --adopt and --max-delete, and the pipelines of a resync."""

import json

import pytest

from helpers.cataloging import REGISTER, catalog_fixture  # noqa: F401
from helpers.loading import assert_rejected, make_random_rows, make_saved_state, stream
from helpers.putting import (
    BY_V,
    OLD,
    PUT,
    PUT_GZIP,
    SWAP,
    lake_fixture,  # noqa: F401
    make_diff,
    make_rows,
    on_every_store,
    on_s3,
    resume_run,
    start_paused_run,
)

METADATA = "_diffsync/_ledger"
RETYPED = {"id": "string", "v": "string"}
REBUILD = "--allow-empty --allow-non-atomic"
RESTART = f"{REBUILD} --mode replace --allow-filtered"


def get_failure_reason(sh, command, text):
    return json.loads(sh.fails(f"{command} --log-format json", stdin=text).stderr)["reason"]


def read_metadata(lake):
    return json.loads(lake.get(METADATA))


@on_every_store
def test_another_owner_is_refused_until_it_adopts(sh, lake):
    sh(f"{PUT} --owner a", stdin=stream(OLD))
    sh(PUT, stdin=stream(OLD, at=1))
    sh(f"{PUT} --owner a --mode append", stdin=stream([(3, "c")], at=2))
    other = stream([(9, "z")], at=3)
    assert get_failure_reason(sh, f"{PUT} --owner b", other) == "not_owner"
    assert (lake.read_rows(), lake.list_staged_objects()) == ([*OLD, (3, "c")], [])
    sh(f"{PUT} --owner b --adopt", stdin=other)
    assert lake.read_rows() == [(9, "z")]
    assert_rejected(sh.fails(f"{PUT} --owner a", stdin=stream(OLD, at=4)), 1, "owner 'b'")


def test_a_table_without_an_owner_is_claimed(sh, lake):
    sh(PUT, stdin=stream(OLD))
    sh(f"{PUT} --owner a", stdin=stream(OLD, at=1))
    assert read_metadata(lake)["owner"] == "a"


def test_adopt_implies_nothing_for_the_present_owner(sh, lake):
    sh(f"{PUT} --owner a", stdin=make_diff(1, 3))
    result = sh.fails(f"{PUT} --owner a --adopt", stdin=stream(OLD, at=9))
    assert_rejected(result, 1, "--discard-history")


@on_every_store
def test_files_of_another_program_need_adopt(sh, lake):
    lake.put("part-0.parquet", b"other")
    assert get_failure_reason(sh, f"{PUT} --owner a --mode append", stream(OLD)) == "not_owner"
    assert lake.list_names() == ["part-0.parquet"]
    sh(f"{PUT} --owner a --adopt", stdin=stream(OLD))
    assert lake.read_rows() == OLD


def test_a_failed_adoption_does_not_claim_the_files(sh, lake):
    lake.put("part-0.parquet", b"other")
    assert_rejected(sh.fails(f"{PUT} --owner a --adopt", stdin=stream([])), 1, "--allow-empty")
    assert METADATA in lake.list_names()
    assert get_failure_reason(sh, f"{PUT} --owner a --mode append", stream(OLD)) == "not_owner"


def test_the_first_commit_decides_between_two_owners(sh, lake):
    job = start_paused_run(sh, lake, stream(make_random_rows(300)), "--owner a --mode append")
    sh(f"{PUT_GZIP} --owner b --mode append", stdin=stream(OLD))
    assert_rejected(resume_run(sh, job), 1, "owner 'b'")
    assert lake.read_rows() == OLD


@pytest.mark.parametrize("limit", ["5", "50%"])
def test_max_delete_limits_a_replace(sh, lake, limit):
    put = f"{PUT} --allow-empty --max-delete {limit}"
    sh(put, stdin=stream(make_rows(1, 10)))
    assert get_failure_reason(sh, f"{put} --min-guarded-rows 10", stream([], at=1)) == "max_delete"
    assert_rejected(sh.fails(put, stdin=stream(make_rows(1, 4), at=1)), 1, "6 of 10 rows")
    assert (lake.read_rows(), lake.list_staged_objects()) == (make_rows(1, 10), [])
    sh(put, stdin=stream(make_rows(1, 5), at=2))
    sh(f"{put} --min-guarded-rows 6", stdin=stream([], at=3))
    assert lake.read_rows() == []


@on_every_store
@pytest.mark.parametrize("chunker", ["to-parquet", "to-ndjson | gzip-chunk"])
def test_max_delete_counts_the_files_without_a_recorded_count(sh, lake, chunker):
    put = f'{chunker} --size 8K | lake-put "$LAKE" --max-delete 50%'
    sh(put, stdin=stream(make_random_rows(300)))
    metadata = read_metadata(lake)
    del metadata["rows"]
    lake.put(METADATA, json.dumps(metadata).encode())
    assert_rejected(sh.fails(put, stdin=stream(OLD, at=1)), 1, "298 of 300 rows")


def test_max_delete_counts_the_rows_after_replace_partitions(sh, lake):
    sh(BY_V, stdin=stream(make_rows(1, 9)))
    sh(SWAP, stdin=stream([(1, "v1")], at=1))
    assert_rejected(sh.fails(f"{BY_V} --max-delete 1", stdin=stream(OLD, at=2)), 1, "5 of 7 rows")


def test_the_row_count_follows_appends_and_their_reruns(sh, lake):
    state = make_saved_state(sh(PUT, stdin=make_diff(1, 3)).json())
    for last in (5, 5, 8):
        sh(PUT, stdin=make_diff(4, last, state))
        assert read_metadata(lake)["rows"] == len(lake.read_rows()) == last


@on_s3
def test_a_rebuild_resolves_a_changed_type(sh, lake, catalog):
    sh(f"{PUT} | {REGISTER}", stdin=stream(OLD))
    retyped = stream(OLD, RETYPED, at=1)
    assert get_failure_reason(sh, PUT, retyped) == "needs_resync"
    sh(f"{PUT} {REBUILD} | {REGISTER}", stdin=retyped)
    sh(f"{PUT} | {REGISTER}", stdin=stream(OLD, RETYPED, at=2))
    assert catalog.get_columns() == list(RETYPED.items())


@on_s3
@pytest.mark.parametrize("last", [0, 6])
def test_appends_continue_after_a_restart_with_a_changed_type(sh, lake, catalog, last):
    def run_pipeline(text, options=""):
        return make_saved_state(sh(f"{PUT} {options} | {REGISTER}", stdin=text).json())

    state = run_pipeline(make_diff(4, 5, run_pipeline(make_diff(1, 3))))
    assert get_failure_reason(sh, PUT, make_diff(6, 6, state, columns=RETYPED)) == "needs_resync"
    state = run_pipeline(make_diff(1, last, columns=RETYPED, at=6), RESTART)
    run_pipeline(make_diff(last + 1, 9, state, columns=RETYPED))
    assert lake.read_rows() == [(str(n), value) for n, value in make_rows(1, 9)]
    assert catalog.get_columns() == list(RETYPED.items())
