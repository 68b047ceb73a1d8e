"""bq-load --allow-retype and --rebuild, and tables that several shards write."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers.loading import (
    APPEND,
    CHUNKS,
    ID_AND_V,
    LOAD,
    REPLACE,
    SYNC,
    assert_rejected,
    disable_rate_limits,
    stream,
)

DIFF = 'bq-diff "$DATASET.t"'
INTEGERS = {"id": "int64", "v": "int64"}
JSON_LOG = "--log-format json"


@pytest.fixture(autouse=True)
def _disable_rate_limits(bq):
    disable_rate_limits(bq)


def make_shard_stream(shard_id, rows, columns=ID_AND_V, **header):
    return stream(
        [(*row, shard_id) for row in rows],
        columns | {"_source_id": "string"},
        key=("id", "_source_id"),
        shard_id=shard_id,
        requires=["shard_id"],
        **header,
    )


def read_shards(bq):
    return bq.rows("t", "_source_id, id, v", "1, 2")


def test_a_retype_keeps_the_metadata_of_the_table(sh, bq):
    columns = INTEGERS | {"v": {"type": "int64", "comment": "a comment"}, "old": "string"}
    layout = "--partition-by id:0:100:10 --description text"
    sh(f"{REPLACE} {layout} --owner a", stdin=stream([(1, 5, "x")], columns))
    before, retyped = bq.describe("t"), stream([(2, "b")], at=1)
    assert "needs_resync" in sh.fails(f"{REPLACE} {JSON_LOG}", stdin=retyped).stderr
    sh(f"{REPLACE} --allow-retype", stdin=retyped)
    after = bq.describe("t")
    assert bq.rows("t") == [(2, "b", None)]
    assert after["schema"]["fields"][1]["description"] == "a comment"
    assert after["labels"]["diffsync-owner"] == "a"
    for member in ("creationTime", "description", "rangePartitioning", "clustering"):
        assert after[member] == before[member]
    sh(f"{REPLACE} --allow-retype", stdin=stream([(3, 7)], INTEGERS, at=2))
    assert bq.rows("t") == [(3, 7, None)]
    result = sh.fails(f"{REPLACE} --rebuild", stdin=stream([("a",)], {"id": "string"}, at=3))
    assert_rejected(result, 1, "partitioned by 'id'", "drop the table")


def test_a_rebuild_takes_the_columns_and_key_of_the_stream(sh, bq):
    sh(SYNC, stdin=stream([(1, 5)], INTEGERS))
    new = {"columns": {"code": "string", "v": "string"}, "key": ["code"]}
    result = sh.fails(f"{SYNC} {JSON_LOG}", stdin=stream([(1, 5)], INTEGERS, key=["v"], at=1))
    assert "needs_resync" in result.stderr
    sh(f"{REPLACE} --rebuild", stdin=stream([("a", "x")], at=1, **new))
    sh(SYNC, stdin=stream([("a", "y"), ("b", "z")], at=2, **new))
    assert set(bq.columns("t")) == {"code", "v", "_diffsync_at"}
    assert bq.rows("t", "code, v") == [("a", "y"), ("b", "z")]
    assert "clustering" not in bq.describe("t")


def test_a_rebuild_forgets_a_snapshot_in_the_future_but_yields_to_an_overlap(sh, bq):
    sh(SYNC, stdin=stream([(1, "a")], at=86400 + 800))
    sh(f"{REPLACE} --rebuild", stdin=stream([(1, "b")], at=1))
    sh(SYNC, stdin=stream([(1, "c")], at=3, position=1))
    assert sh.fails(f"{REPLACE} --rebuild", stdin=stream([(1, "old")], at=2)).status == 4
    assert bq.rows("t", "v") == [("c",)]


def test_a_rebuild_forgets_the_positions_of_appends(sh, bq):
    settled = {"scope": "changes", "cursor": "id", "settled_column": "id"}
    sh(APPEND, stdin=stream([(1, "a")], position=1, **settled))
    sh(f"{REPLACE} --rebuild --discard-history --allow-empty", stdin=stream([], at=1))
    sh(DIFF, stdin=stream([(1, "b")], at=2))
    sh(APPEND, stdin=stream([(1, "b")], at=2, position=1, **settled))
    assert bq.rows("t") == [(1, "b")]


def test_a_rebuild_never_removes_a_policy(sh, bq):
    tags = {"policyTags": {"names": ["projects/p/locations/l/taxonomies/1/policyTags/2"]}}
    fields = [{"name": "id", "type": "INTEGER"}, {"name": "v", "type": "INTEGER"} | tags]
    bq.control.create_table(bq.table("t"), fields)
    rebuild = f"{REPLACE} --rebuild --staging-dataset {bq.control.create_dataset()}"
    assert_rejected(sh.fails(rebuild, stdin=stream([(1, "a")])), 1, "column policies", "--rename")
    sh(rebuild, stdin=stream([(1,)], {"id": "int64"}))
    assert tags.items() <= bq.describe("t")["schema"]["fields"][1].items()


def test_a_shard_changes_only_its_own_rows_whatever_the_snapshots_of_others(sh, bq):
    many = [(n, "b") for n in range(1, 9)]
    sh(REPLACE, stdin=make_shard_stream("b", many, at=100))
    sh(f"{SYNC} --key id", stdin=make_shard_stream("a", [(1, "x"), (2, "x"), (3, "x")]))
    guarded = sh.fails(f"{DIFF} | {SYNC}", stdin=make_shard_stream("a", [(1, "x")], at=1))
    assert_rejected(guarded, 1, "2 of 3 rows")
    sh(f"{DIFF} --key id | {SYNC}", stdin=make_shard_stream("a", [(1, "y"), (2, "x")], at=1))
    others = [("b", *row) for row in many]
    assert read_shards(bq) == [("a", 1, "y"), ("a", 2, "x"), *others]
    sh(f"{REPLACE} --max-delete 50%", stdin=make_shard_stream("a", [(5, "z")], at=3))
    assert sh.fails(SYNC, stdin=make_shard_stream("a", [(1, "old")], at=2)).status == 4
    sh(f"{REPLACE} --rebuild", stdin=make_shard_stream("a", [(6,)], {"id": "int64"}, at=4))
    assert read_shards(bq) == [("a", 6, None), *others]


@pytest.mark.parametrize("command", [f"{REPLACE} --owner s", f"{CHUNKS} | {LOAD} | bq-merge"])
def test_shards_create_and_write_one_table_concurrently(sh, bq, command):
    streams = [make_shard_stream(name, [(1, name)], at=-i) for i, name in enumerate("abc")]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda text: sh(command, stdin=text), streams))
    assert read_shards(bq) == [(name, 1, name) for name in "abc"]


def test_an_evicted_shard_still_rejects_its_older_snapshots(sh, bq):
    sh(REPLACE, stdin=make_shard_stream("a", [(1, "new")], at=5))
    newest = bq.describe("t")["labels"]["diffsync_at_shard_0"].split("_")[1]
    labels = {f"diffsync_at_shard_{n}": f"{n:010}_{int(newest) + n}_0_0" for n in range(1, 32)}
    bq.control.call("PATCH", bq.control.get_table_path(bq.table("t")), {"labels": labels})
    sh(REPLACE, stdin=make_shard_stream("b", [(1, "b")], at=1))
    assert "diffsync_at_shard_32" not in bq.describe("t")["labels"]
    assert sh.fails(SYNC, stdin=make_shard_stream("a", [(2, "old")], at=4)).status == 4


def test_a_retype_is_refused_while_other_shards_have_rows(sh, bq):
    sh(REPLACE, stdin=make_shard_stream("a", [(1, "x")]))
    sh(f"{REPLACE} --allow-retype", stdin=make_shard_stream("a", [(1, 5)], INTEGERS, at=1))
    sh(REPLACE, stdin=make_shard_stream("b", [(1, 6)], INTEGERS))
    result = sh.fails(f"{REPLACE} --rebuild", stdin=make_shard_stream("a", [(1, "x")], at=2))
    assert_rejected(result, 1, "other shards", "db-extract --type")
    assert read_shards(bq) == [("a", 1, 5), ("b", 1, 6)]


def test_only_a_rebuild_changes_whether_a_table_is_sharded(sh, bq):
    sh(REPLACE, stdin=stream([(1, "x")]))
    sharded, unsharded = make_shard_stream("a", [(2, "y")], at=1), stream([(3, "z")], at=2)
    for text, expected in ((sharded, [(2, "y", "a")]), (unsharded, [(3, "z")])):
        for command in (REPLACE, f"{CHUNKS} | {LOAD}", DIFF):
            assert "needs_resync" in sh.fails(f"{command} {JSON_LOG}", stdin=text).stderr
        sh(f"{REPLACE} --rebuild", stdin=text)
        assert bq.rows("t") == expected
