"""Append, replace, named staging, foreign tables, unmarked input and dry runs."""

import json

import pytest

from helpers.loading import (
    APPEND,
    CHUNKS,
    LOAD,
    REPLACE,
    SYNC,
    WITH_DELETES,
    assert_rejected,
    disable_rate_limits,
    list_job_types,
    list_statements,
    make_random_rows,
    save,
    stream,
)

STAGE = f"{CHUNKS} | {LOAD} --staging-table diff"
MERGE = 'bq-merge --from "$DATASET.diff" --into "$DATASET.t"'
DAYS = {"id": "int64", "day": "date"}


@pytest.fixture(autouse=True)
def _disable_rate_limits(bq):
    disable_rate_limits(bq)


@pytest.mark.live
def test_append_and_replace(sh, bq):
    sh(f"{APPEND} --description mine", stdin=stream([(1, "a")]))
    receipt = sh(f"{APPEND} | bq-merge", stdin=stream([(1, "b")], at=1)).json()
    assert receipt["status"] == "committed" and receipt["target"]["created"]
    assert bq.rows("t", order_by="2") == [(1, "a"), (1, "b")]
    replaced = sh(f"{REPLACE} --backup old", stdin=stream([(2, "c")], at=2)).json()
    assert replaced["target"] == receipt["target"]
    assert (bq.rows("t"), bq.rows("old", order_by="2")) == ([(2, "c")], [(1, "a"), (1, "b")])
    assert (bq.describe("t")["description"], bq.list_tables()) == ("mine", ["old", "t"])


def test_a_new_table_does_not_overwrite_the_backup(sh, bq):
    bq.query(f"CREATE TABLE `{bq.table('old')}` AS SELECT 7 AS id")
    sh(f"{REPLACE} --backup old", stdin=stream([(1, "a")]))
    assert bq.rows("old") == [(7,)]


def test_a_plain_append_is_a_free_copy(sh, bq):
    assert sh(APPEND, stdin=stream([(1, "a")])).json()["bytes_billed"] == 0
    assert list_job_types(bq) == ["LOAD", "COPY"]
    with bq.inject_fault("job_error", kind="copy", reason="invalid"):
        sh(APPEND, stdin=stream([(2, "b")]))
    assert bq.rows("t") == [(1, "a"), (2, "b")]


@pytest.mark.parametrize(("chunker", "count"), [(CHUNKS, 2), (CHUNKS, 6000), ("to-parquet", 2)])
def test_replacing_a_small_table_is_free(sh, bq, chunker, count):
    columns = {"id": "int64", "v": {"type": "string", "comment": "kept"}}
    first = sh(f"{REPLACE} --description mine", stdin=stream([(-1, "a")], columns)).json()
    rows = make_random_rows(count)
    receipt = sh(f"{chunker} | {LOAD} --mode replace", stdin=stream(rows, at=1)).json()
    assert (receipt["bytes_billed"], receipt["target"]) == (0, first["target"])
    assert (bq.rows("t"), bq.list_tables()) == (rows, ["t"])
    table = bq.describe("t")
    assert (table["description"], table["schema"]["fields"][1]["description"]) == ("mine", "kept")
    assert_rejected(sh.fails(REPLACE, stdin=stream([(0, "older")])), 4, "has written to the table")


@pytest.mark.parametrize("size", ["32K", "8M"])
def test_replacing_an_empty_table_keeps_its_metadata(sh, bq, size):
    columns = "id INT64 PRIMARY KEY NOT ENFORCED, v STRING OPTIONS (description = 'kept')"
    bq.query(f"CREATE TABLE `{bq.table('t')}` ({columns})")
    before, rows = bq.describe("t"), make_random_rows(500)
    sh(f"{LOAD} --mode replace {save(sh, stream(rows), f'--size {size}')}")
    after = bq.describe("t")
    assert all(after[name] == before[name] for name in ("schema", "tableConstraints"))
    assert bq.rows("t") == rows


def test_a_query_replaces_where_one_load_cannot(sh, bq):
    sh(REPLACE, stdin=stream([(-1, "a")]))
    rows = make_random_rows(500)
    receipt = sh(f"{LOAD} --mode replace {save(sh, stream(rows, at=1), '--size 32K')}").json()
    assert receipt["chunks"] > 1 and bq.rows("t") == rows
    with bq.inject_fault("job_error", kind="load", skip=1, reason="invalid") as refused:
        sh(REPLACE, stdin=stream([(1, "b")], at=2))
        assert refused.fired and bq.rows("t") == [(1, "b")]


@pytest.mark.parametrize(
    "command", ["bq-load postgres://u:hunter2@h/db", f"{LOAD} --via gs://u:hunter2@bucket/x"]
)
def test_a_url_in_the_wrong_place_is_not_quoted(sh, bq, command):
    result = sh.fails(f"{command} {save(sh, stream([(1, 'a')]))}")
    assert (result.status, "hunter2" in result.stderr) == (2, False)


def test_every_mode_works_without_billing(sh, google):
    project = google.create_project(billing=False, table_updates_per_10s=1000)
    sh.env["DATASET"] = f"{project}.{google.create_dataset(project=project)}"
    sh(APPEND, stdin=stream([(0, "gone")]))
    sh(REPLACE, stdin=stream([(1, "a")], at=1))
    sh(APPEND, stdin=stream([("b", 2)], {"v": "string", "id": "int64"}, at=2))
    sh(f"{STAGE} | bq-merge --strategy rewrite", stdin=stream([(2, "B")], at=3))
    rows = google.query(f"SELECT id, v FROM `{sh.env['DATASET']}.t` ORDER BY id")
    assert rows == [(1, "a"), (2, "B")]


@pytest.mark.parametrize(
    ("pipeline", "header", "word"),
    [
        (REPLACE, {"scope": "changes"}, "replacing needs every row"),
        (REPLACE, {"scope": "filtered"}, "replacing needs every row"),
        (APPEND, {"cursor": "id"}, "--settled"),
        (APPEND, {"scope": "filtered", "state": {"first_run": True}}, "add some of them twice"),
        (SYNC, {"scope": "keys"}, "only keys"),
        (APPEND.replace(".t", ".t\\$1"), {}, "only --mode replace"),
        (REPLACE.replace(".t", ".t\\$1"), {}, "not partitioned"),
    ],
)
def test_a_stream_that_does_not_suit_the_mode_is_refused_early(sh, bq, pipeline, header, word):
    assert_rejected(sh.fails(pipeline, stdin=stream([(1, "a")], **header)), 2, word)
    assert (bq.list_jobs(), bq.list_tables()) == ([], [])


def test_only_a_merge_takes_deletes(sh, bq):
    assert_rejected(sh.fails(APPEND, stdin=stream([(1, None, "true")], WITH_DELETES)), 2, "deletes")


def test_an_empty_stream_replaces_only_on_request(sh, bq):
    sh(REPLACE, stdin=stream([(1, "a")]))
    assert_rejected(sh.fails(REPLACE, stdin=stream([], at=1)), 1, "--allow-empty")
    assert bq.rows("t") == [(1, "a")]
    sh(f"{REPLACE} --allow-empty", stdin=stream([], at=1))
    assert (bq.rows("t"), list(bq.columns("t")), bq.list_tables()) == ([], ["id", "v"], ["t"])


@pytest.mark.parametrize("by_dml", [False, True])
def test_replacing_one_partition(sh, bq, by_dml):
    rows = [(1, "2024-01-30"), (2, "2024-01-31")]
    sh(f"{REPLACE} --partition-by day --require-partition-filter", stdin=stream(rows, DAYS))
    if by_dml:
        bq.control.configure(bq.id, denied=["bigquery.rowAccessPolicies.list"])
    partition = REPLACE.replace(".t", ".t\\$20240131")
    assert_rejected(sh.fails(partition, stdin=stream(rows, DAYS, at=1)), 1, "rows belong to")
    assert_rejected(
        sh.fails(partition.replace("0131", "01"), stdin=stream(rows, DAYS)), 2, "like 20240131"
    )
    sh(partition, stdin=stream([(3, "2024-01-31")], DAYS, at=1, scope="filtered"))
    all_ids = f"SELECT id FROM `{bq.table('t')}` WHERE day > '2000-01-01' ORDER BY id"
    assert bq.query(all_ids) == [(1,), (3,)]
    sh(REPLACE, stdin=stream([(4, "2024-02-01")], DAYS, at=2))
    assert bq.query(all_ids) == [(4,)]


@pytest.mark.live
def test_three_tasks_that_share_no_files(sh, pg, bq):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, v numeric(12,2)); INSERT INTO t VALUES (1, 1.5)")
    pg.sql("COMMENT ON COLUMN t.v IS 'it''s a price'")
    extract = 'state-get state | db-extract "$PG_URL" --table t --cursor xmin --state -'
    for rows in (1, 0):
        sh(f"{extract} | {STAGE} --description mine")
        assert "expirationTime" in bq.describe("diff")
        assert sh(f"{MERGE} | state-put state").json()["rows"] == rows
        assert sh(f"{MERGE} | state-put state").json()["bytes_billed"] == 0
    table = bq.describe("t")
    assert (table["description"], table["schema"]["fields"][1]["description"]) == (
        "mine",
        "it's a price",
    )
    assert (bq.rows("t", "id, v"), bq.list_tables()) == ([(1, 1.5)], ["diff", "t"])
    sh(f"{MERGE} --drop-staging")
    assert_rejected(sh.fails(MERGE), 1, "there is no staging table")


def test_named_staging_is_published_whole_or_not_at_all(sh, bq):
    sh(STAGE, stdin=stream([(1, "a")]))
    cut = sh(CHUNKS, stdin=stream([(2, "b")])).data[:-1]
    assert_rejected(sh.fails(f"{LOAD} --staging-table diff", stdin=cut), 3)
    assert bq.rows("diff", "id") == [(1,)]


def test_a_broken_seal_is_refused(sh, bq):
    receipt = sh(STAGE, stdin=stream([(1, "a")])).data
    sh(STAGE, stdin=stream([(2, "b"), (3, "c")]))
    assert_rejected(sh.fails("bq-merge", stdin=receipt), 4, "after it was sealed")
    bq.query(f"DELETE `{bq.table('diff')}` WHERE id = 3")
    assert_rejected(sh.fails(MERGE), 1, "has 1 rows, but its manifest records 2")


@pytest.mark.parametrize("replacement", [[(2, "b")], []])
def test_staging_that_is_replaced_during_the_merge_moves_no_state(sh, bq, replacement):
    sh(STAGE, stdin=stream([(1, "a")]))
    with bq.inject_fault("job_pending", sql="MERGE") as pending:
        merge = sh.start(MERGE)
        pending.wait()
        sh(STAGE, stdin=stream(replacement, at=1))
    assert_rejected(merge.wait(), 4, "after it was sealed")
    assert bq.rows("t") == []


def test_named_staging_never_replaces_another_table(sh, bq):
    bq.query(f"CREATE TABLE `{bq.table('diff')}` (id INT64)")
    assert_rejected(sh.fails(STAGE, stdin=stream([])), 1, "did not make it as staging")
    assert_rejected(
        sh.fails(STAGE.replace("diff", "t"), stdin=stream([])), 2, "other than the target"
    )


@pytest.mark.live
@pytest.mark.parametrize("strategy", ["merge", "rewrite"])
def test_a_foreign_table_is_merged_by_its_values(sh, bq, strategy):
    for name, rows in {
        "t": "(1, 5, 1, 'kept'), (2, 5, 1, 'old'), (3, NULL, 1, 'old'), (4, 5, 1, 'kept'), "
        "(6, 1, 1, 'twin'), (6, 1, 1, 'twin')",
        "diff": "(1, 4, 9, 'x'), (2, 5, 2, 'new'), (2, 5, 1, 'x'), (3, 1, 1, 'new'), "
        "(4, NULL, 9, 'x'), (5, 1, 1, 'new')",
    }.items():
        bq.query(f"CREATE TABLE `{bq.table(name)}` (id INT64, a INT64, b INT64, v STRING)")
        bq.query(f"INSERT `{bq.table(name)}` VALUES {rows}")
    assert_rejected(sh.fails(MERGE), 2, "--key")
    assert_rejected(sh.fails(f"{MERGE} --key id"), 2, "--order-by")
    sh(f"{MERGE} --key id --order-by a,b --strategy {strategy}")
    assert [v for _, v in bq.rows("t", "id, v")] == [
        "kept",
        "new",
        "new",
        "kept",
        "new",
        "twin",
        "twin",
    ]
    assert (list(bq.columns("t")), bq.list_tables()) == (["id", "a", "b", "v"], ["diff", "t"])


def test_staging_in_another_location_is_refused(sh, bq):
    far = bq.control.create_dataset(location="EU")
    bq.control.create_table(f"{far}.diff", [{"name": "id", "type": "INTEGER"}])
    result = sh.fails(f'bq-merge --from {far}.diff --into "$DATASET.t" --key id --order-by id')
    assert_rejected(result, 1, "is in EU", "a dataset that is in asia-northeast1")


def test_unmarked_records_need_a_schema_and_trust_to_replace(sh, bq):
    nested = {"name": "r", "type": "RECORD", "fields": [{"name": "n", "type": "INT64"}]}
    fields = [{"name": "id", "type": "INTEGER", "mode": "REQUIRED"}, nested]
    (sh.dir / "schema.json").write_text("\ufeff" + json.dumps(fields, indent=1) + "\r\n")
    load = f"gzip-chunk | {LOAD}"
    assert_rejected(sh.fails(f"{load} --mode append", stdin='{"id":1}'), 2, "--schema FILE")
    sh(f"{load} --mode append --schema schema.json", stdin='{"id":1,"r":{"n":1}}')
    sh(f"{load} --key id | bq-merge", stdin='{"id":1,"r":{"n":2}}')
    assert bq.rows("t", "id, r.n") == [(1, 2)]
    assert_rejected(sh.fails(f"{load} --mode replace", stdin='{"id":2}'), 2, "--trust-input")
    assert_rejected(sh.fails(f"{load} --mode append", stdin='{"id":2,"typo":1}'), 1, "typo")
    sh(f"{load} --mode replace --trust-input", stdin='{"id":2}')
    assert bq.rows("t", "id, r") == [(2, None)]


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    ("rest", "word"),
    [
        ("| bq-merge", "MERGE `"),
        ("--mode append", "would"),
        ("--mode replace --backup b", "would"),
    ],
)
def test_a_dry_run_changes_nothing(sh, bq, rest, word, exists):
    if exists:
        sh(SYNC, stdin=stream([(1, "a")]))
    before = len(bq.list_requests())
    rows = save(sh, stream([(1, 2)], {"id": "int64", "w": "decimal(5,2)"}, at=1, position=1))
    result = sh(f"{LOAD} --dry-run {rows} {rest} | state-put state")
    assert word in result.stderr and "column w: NUMERIC(5,2) -> NUMERIC (new)" in result.stderr
    assert result.json()["status"] == "dry-run" and not (sh.dir / "state").exists()
    assert {request.method for request in bq.list_requests()[before:]} == {"GET"}


def test_a_dry_run_of_the_source_is_one_of_the_whole_pipeline(sh, pg, bq):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY)")
    for rest, word in ((SYNC, "MERGE `"), (REPLACE, "would create")):
        result = sh(f'db-extract "$PG_URL" --table t --dry-run | {rest}')
        assert word in result.stderr and result.json()["status"] == "dry-run"
    assert bq.list_tables() == []


def test_a_dry_merge_is_priced_by_bigquery(sh, bq):
    sh(SYNC, stdin=stream([(1, "a")]))
    sh(STAGE, stdin=stream([(1, "b")], at=1))
    result = sh(f"{MERGE} --dry-run")
    assert result.json()["bytes_estimated"] > 0 and bq.rows("t", "v") == [("a",)]
    sh(MERGE)
    assert list_statements(bq)[-1] in result.stderr
