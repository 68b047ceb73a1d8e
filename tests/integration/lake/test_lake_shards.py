"""Several sources write to one table, each to its own directory."""

import pytest

from helpers.cataloging import REGISTER, catalog_fixture  # noqa: F401
from helpers.loading import assert_rejected, make_random_rows, make_saved_state, stream
from helpers.putting import (
    FIRST_RUN,
    OLD,
    PUT,
    delete_staged_uploads,
    lake_fixture,  # noqa: F401
    make_rows,
    on_every_store,
    on_s3,
    resume_run,
    start_paused_run,
)

SHARD_KEY = "--partition-by source_id=_source_id"
PUT_SHARD = f'to-parquet {SHARD_KEY} | lake-put "$LAKE" --owner shards'
PUT_NESTED = f'to-parquet {SHARD_KEY} --partition-by v | lake-put "$LAKE" --owner shards'


def make_shard(shard_id, rows, id_type="int64", **header):
    columns = {"id": id_type, "v": "string", "_source_id": "string"}
    return stream([(*row, shard_id) for row in rows], columns, shard_id=shard_id, **header)


def make_shard_diff(shard_id, first, last, state=FIRST_RUN):
    header = {"scope": "changes", "cursor": "id", "settled_column": "id", "state": state}
    return make_shard(shard_id, make_rows(first, last), position=last, at=last, **header)


def read_shards(lake):
    shards = {}
    for name in lake.list_data_names():
        for record in lake.read_records(name):
            shards.setdefault(record["_source_id"], []).append((record["id"], record["v"]))
    return {shard_id: sorted(rows) for shard_id, rows in shards.items()}


@on_every_store
@pytest.mark.parametrize("put", [PUT_SHARD, PUT_NESTED], ids=["flat", "nested"])
def test_a_replace_covers_only_its_shard(sh, lake, put):
    sh(put, stdin=make_shard("ab", make_rows(1, 9), at=50))
    sh(put, stdin=make_shard("a", OLD))
    sh(f"{put} --max-delete 1", stdin=make_shard("a", [(3, "a")], at=1))
    assert read_shards(lake) == {"a": [(3, "a")], "ab": make_rows(1, 9)}
    sh(f"{put} --allow-empty", stdin=make_shard("a", [], at=2))
    result = sh.fails(f"{put} --max-delete 1", stdin=make_shard("ab", OLD, at=51))
    assert_rejected(result, 1, "7 of 9 rows")
    assert (read_shards(lake), lake.list_staged_objects()) == ({"ab": make_rows(1, 9)}, [])


def test_shards_have_independent_positions(sh, lake):
    state = make_saved_state(sh(PUT_SHARD, stdin=make_shard_diff("a", 1, 5)).json())
    sh(PUT_SHARD, stdin=make_shard_diff("b", 1, 3))
    sh(PUT_SHARD, stdin=make_shard_diff("a", 6, 7, state))
    for at in (8, 9):
        sh(PUT_SHARD, stdin=make_shard("c", OLD, at=at))
    sh(PUT_SHARD, stdin=make_shard_diff("a", 6, 8, state))
    sh(PUT_SHARD, stdin=make_shard_diff("b", 1, 4))
    assert read_shards(lake) == {"a": make_rows(1, 8), "b": make_rows(1, 4), "c": OLD}


@on_every_store
def test_a_commit_does_not_cancel_the_run_of_another_shard(sh, lake):
    put = f'to-ndjson | gzip-chunk {SHARD_KEY} | lake-put "$LAKE"'
    expected = make_random_rows(300)
    sh(put, stdin=make_shard("a", OLD))
    job = start_paused_run(sh, lake, make_shard("a", expected, at=1), chunks=SHARD_KEY)
    sh(put, stdin=make_shard("b", OLD, at=2))
    assert resume_run(sh, job).status == 0
    assert (read_shards(lake), lake.list_staged_objects()) == ({"a": expected, "b": OLD}, [])


@on_every_store
def test_shards_create_a_table_at_once(sh, lake):
    for shard_id in "abcd":
        (sh.dir / shard_id).write_text(make_shard(shard_id, OLD))
    jobs = [sh.start(f"<{shard_id} {PUT_NESTED}") for shard_id in "abcd"]
    assert [job.wait().status for job in jobs] == [0] * 4
    assert read_shards(lake) == dict.fromkeys("abcd", OLD)


def test_a_replace_does_not_hide_the_incomplete_commit_of_another_shard(sh, lake):
    sh(PUT_NESTED, stdin=make_shard("a", OLD))
    lake.put("source_id=a/v=c", b"")
    result = sh.fails(f"{PUT_NESTED} --foreign keep", stdin=make_shard("a", [(3, "c")], at=1))
    assert_rejected(result, 1, "next run will complete")
    (lake.directory / "source_id=a/v=c").unlink()
    delete_staged_uploads(lake)
    assert_rejected(sh.fails(PUT_NESTED, stdin=make_shard("b", OLD)), 1, "source_id=a/v=c/")
    sh(PUT_NESTED, stdin=make_shard("a", [(3, "c")], at=2))
    sh(PUT_NESTED, stdin=make_shard("b", OLD))
    assert read_shards(lake) == {"a": [(3, "c")], "b": OLD}


@pytest.mark.parametrize("keys", ["", f"--partition-by v {SHARD_KEY}"])
def test_the_shard_must_be_the_first_partition_key(sh, lake, keys):
    result = sh.fails(f'to-parquet {keys} | lake-put "$LAKE"', stdin=make_shard("a", OLD))
    assert "first partition key" in result.stderr
    assert SHARD_KEY in result.stderr
    assert lake.list_names() == []


def test_a_row_of_another_shard_is_refused(sh, lake):
    text = make_shard("a", OLD).replace("2\tb\ta", "2\tb\tb")
    assert "partition 'source_id=b/'" in sh.fails(PUT_SHARD, stdin=text).stderr
    assert lake.list_data_names() == []


def test_a_table_is_either_sharded_or_not(sh, lake):
    sh(PUT, stdin=stream(OLD))
    result = sh.fails(f"{PUT_SHARD} --allow-non-atomic", stdin=make_shard("a", OLD, at=1))
    assert_rejected(result, 1, "--source-id 'a'")
    lake.drop()
    sh(PUT_SHARD, stdin=make_shard("a", OLD))
    result = sh.fails(f"{PUT} --allow-non-atomic", stdin=stream(OLD, at=1))
    assert_rejected(result, 1, "no --source-id")


@on_s3
def test_a_type_changes_by_replacing_every_shard(sh, lake, catalog):
    for shard_id in "ab":
        sh(f"{PUT_SHARD} | {REGISTER}", stdin=make_shard(shard_id, OLD))
    for shard_id in "ab":
        assert_rejected(
            sh.fails(PUT_SHARD, stdin=make_shard("c", OLD, "string")), 1, f"'{shard_id}' has"
        )
        retyped = make_shard(shard_id, OLD, "string", at=1)
        sh(f"{PUT_SHARD} --allow-non-atomic | {REGISTER}", stdin=retyped)
    sh(f"{PUT_SHARD} | {REGISTER}", stdin=make_shard("c", OLD, "string"))
    partitions = catalog.get_partitions().values()
    assert [catalog.get_columns(partition)[0] for partition in partitions] == [("id", "string")] * 3


@on_s3
def test_glue_register_drops_only_partitions_of_its_shard(sh, lake, catalog):
    put = f"{PUT_NESTED} --allow-empty | {REGISTER}"
    sh(put, stdin=make_shard("a", OLD))
    sh(put, stdin=make_shard("b", OLD))
    catalog.add(["b", "empty"], f"{catalog.location}source_id=b/v=empty/")
    sh(put, stdin=make_shard("a", [], at=1))
    assert sorted(catalog.get_partitions()) == [("b", "a"), ("b", "b"), ("b", "empty")]
