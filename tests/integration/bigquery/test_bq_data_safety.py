"""No default of bq-load or bq-merge destroys, duplicates or leaves stale a row."""

from datetime import UTC, datetime

import pytest

from helpers.loading import (
    APPEND,
    CHUNKS,
    ID_AND_V,
    LOAD,
    REPLACE,
    START,
    SYNC,
    WITH_DELETES,
    assert_rejected,
    disable_rate_limits,
    list_statements,
    stream,
)

EXTRACT = 'db-extract "$PG_URL" --table t'
STRATEGIES = ["merge", "rewrite"]
THREE_COLUMNS = {"id": "int64", "v": "string", "price": "int64"}
RENAMED_COLUMNS = {"id": "int64", "v": "string", "cost": "int64"}


@pytest.fixture(autouse=True)
def _disable_rate_limits(bq):
    disable_rate_limits(bq)


@pytest.mark.parametrize("options", ["", "--allow-filtered"])
def test_a_batch_of_a_load_cannot_replace_a_partition(sh, pg, bq, options):
    pg.sql("CREATE TABLE t AS SELECT generate_series(1, 10) id, DATE '2024-01-31' AS day")
    pg.sql("ALTER TABLE t ADD PRIMARY KEY (id)")
    sh(f"{EXTRACT} | {REPLACE} --partition-by day")
    load = f"""{CHUNKS} | bq-load "$DATASET"'.t$20240131' --mode replace {options}"""
    result = sh.fails(f"state-get s | {EXTRACT} --max-rows 4 --state - | {load} | state-put s")
    assert_rejected(result, 2, "one batch of a load by --max-rows")
    assert len(bq.rows("t")) == 10


def test_the_rest_of_a_batched_load_cannot_replace_the_table(sh, pg, bq):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 10)")
    sh(f"state-get s | {EXTRACT} --max-rows 4 --state - | {SYNC} | state-put s")
    assert_rejected(sh.fails(f"state-get s | {EXTRACT} --state - | {REPLACE}"), 2, "--max-rows")
    assert len(bq.rows("t")) == 4


def test_a_replace_keeps_soft_deleted_rows_unless_told_to_discard_them(sh, bq):
    sh(SYNC, stdin=stream([(1, "a"), (2, "b")]))
    deletes = stream([(2, None, "true")], WITH_DELETES, at=1, scope="changes")
    sh(f"{SYNC} --soft-delete deleted_at", stdin=deletes)
    result = sh.fails(REPLACE, stdin=stream([(1, "a")], at=2))
    assert_rejected(result, 1, "--soft-delete has kept", "--discard-history")
    assert bq.rows("t", "id, deleted_at IS NULL") == [(1, True), (2, False)]
    sh(f"{REPLACE} --discard-history", stdin=stream([(1, "a")], at=2))
    assert bq.rows("t", "id") == [(1,)]


def test_a_replace_keeps_appended_history_unless_told_to_discard_it(sh, bq):
    settled = {"scope": "changes", "cursor": "id", "settled_column": "id"}
    sh(f"{APPEND} --partition-by id:0:100:10", stdin=stream([(1, "a")], position=1, **settled))
    partition = f"""{CHUNKS} | bq-load "$DATASET"'.t$0' --mode replace"""
    assert_rejected(sh.fails(partition, stdin=stream([(2, "b")], at=1)), 1, "--discard-history")
    assert_rejected(
        sh.fails(REPLACE, stdin=stream([(2, "b")], at=1)), 1, "appended", "--discard-history"
    )
    assert bq.rows("t") == [(1, "a")]
    sh(f"{REPLACE} --discard-history", stdin=stream([(2, "b")], at=2))
    sh(REPLACE, stdin=stream([(3, "c")], at=3))
    assert bq.rows("t") == [(3, "c")]


@pytest.mark.parametrize("column_is_synced_first", [False, True])
def test_a_changed_primary_key_does_not_double_the_table(sh, pg, bq, column_is_synced_first):
    sync = f"state-get s | {EXTRACT} --cursor xmin --state - | {SYNC} | state-put s"
    pg.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    sh(sync)
    pg.sql("ALTER TABLE t ADD tenant_id int NOT NULL DEFAULT 7")
    if column_is_synced_first:
        sh(sync)
    pg.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (tenant_id, id)")
    assert "state-put --reset" in sh.fails(sync).stderr
    sh("state-put --reset s")
    assert "the key (tenant_id, id)" in sh.fails(sync).stderr
    assert bq.rows("t", "id") == [(1,), (2,)]
    sh(f"{EXTRACT} | {REPLACE}; {sync}")
    assert bq.rows("t", "id, tenant_id") == [(1, 7), (2, 7)]


def test_a_new_key_column_is_refused_in_a_table_without_a_recorded_key(sh, bq):
    bq.query(f"CREATE TABLE `{bq.table('t')}` AS SELECT 1 AS id, 'a' AS v")
    rows = stream([(1, "a", 5)], THREE_COLUMNS, key=["price", "id"])
    assert_rejected(sh.fails(SYNC, stdin=rows), 1, "the key (price, id)")
    assert bq.rows("t") == [(1, "a")]


def test_a_key_may_be_reordered_and_changed_on_request(sh, bq):
    sh(SYNC, stdin=stream([(1, "a")], key=["id", "v"]))
    sh(SYNC, stdin=stream([(1, "a")], key=["v", "id"], at=1))
    sh.fails(SYNC, stdin=stream([(1, "b")], at=2))
    sh(f"{CHUNKS} | {LOAD} --allow-key-change | bq-merge", stdin=stream([(1, "b")], at=2))
    sh(SYNC, stdin=stream([(1, "c")], at=3))
    assert bq.rows("t", "id, v") == [(1, "c")]


def test_masking_the_key_is_a_change_of_key(sh, pg, bq):
    pg.sql("CREATE TABLE t (email text PRIMARY KEY); INSERT INTO t VALUES ('a@example.com')")
    sh(f"{EXTRACT} | {SYNC}")
    sh.env["DIFFSYNC_MASK_KEY"] = "0123456789abcdef"
    assert "the key (email)" in sh.fails(f"{EXTRACT} --mask email=hmac | {SYNC}").stderr
    assert len(bq.rows("t")) == 1


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("first_write", [SYNC, REPLACE])
def test_a_renamed_column_is_null_in_rewritten_rows(sh, bq, strategy, first_write):
    sync, table = f"{SYNC} --strategy {strategy}", f"`{bq.table('t')}`"
    sh(first_write, stdin=stream([(1, "a", 10), (2, "b", 20), (3, "c", 30)], THREE_COLUMNS))
    bq.query(f"ALTER TABLE {table} ADD COLUMN note STRING")
    bq.query(f"UPDATE {table} SET note = 'mine' WHERE TRUE")
    for at, row in enumerate([(1, "a", 11), (2, "b", 21)], 1):
        sh(sync, stdin=stream([row], RENAMED_COLUMNS, at=at, scope="changes"))
    assert bq.rows("t", "id, price, cost, note") == [
        (1, None, 11, "mine"),
        (2, None, 21, "mine"),
        (3, 30, None, "mine"),
    ]


def test_a_column_of_the_user_is_kept_after_the_user_drops_another(sh, bq):
    table = f"`{bq.table('t')}`"
    sh(REPLACE, stdin=stream([(1, "a", 10)], THREE_COLUMNS))
    bq.query(f"ALTER TABLE {table} DROP COLUMN price")
    bq.query(f"ALTER TABLE {table} ADD COLUMN note STRING")
    bq.query(f"UPDATE {table} SET note = 'mine' WHERE TRUE")
    sh(SYNC, stdin=stream([(1, "b")], at=1))
    assert bq.rows("t", "v, note") == [("b", "mine")]


@pytest.mark.parametrize("sources", [("prices", "names"), ("the query", "the query")])
def test_two_sources_may_each_fill_their_own_columns(sh, bq, sources):
    prices = {"id": "int64", "price": "int64"}
    for at in (0, 2):
        sh(SYNC, stdin=stream([(1, 10 + at)], prices, at=at, source=sources[0]))
        sh(SYNC, stdin=stream([(1, "a")], at=at + 1, source=sources[1]))
    assert bq.rows("t", "price, v") == [(12, "a")]


@pytest.mark.parametrize(
    ("options", "column"),
    [
        ("--rename v=label", "label"),
        ("--select 'id, v, upper(v) AS label'", "label"),
    ],
)
def test_a_column_that_other_options_made_is_kept(sh, pg, bq, options, column):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'A')")
    sh(f"{EXTRACT} {options} | {SYNC}; {EXTRACT} | {SYNC}")
    assert bq.rows("t", column) == [("A",)]


def test_a_table_of_the_same_name_in_another_database_is_another_source(sh, pg, pg_server, bq):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')")
    with pg_server.create_database() as other:
        other.sql("CREATE TABLE t (id int PRIMARY KEY, w text); INSERT INTO t VALUES (1, 'b')")
        sh(f"{EXTRACT} | {SYNC}; db-extract '{other.url}' --table t | {SYNC}")
    assert bq.rows("t", "v, w") == [("a", "b")]


def test_a_column_that_several_sources_drop_is_cleared(sh, bq):
    for at, (columns, rest) in enumerate([(THREE_COLUMNS, ["a", 5]), (ID_AND_V, ["b"])]):
        for shard in range(6):
            sh(SYNC, stdin=stream([(shard, *rest)], columns, at=at, source=f"shard{shard}"))
    assert bq.rows("t", "v, price") == [("b", None)] * 6


def test_the_guards_do_not_depend_on_the_checkpoint(sh, bq):
    sh(SYNC, stdin=stream([(1, "a", 5)], THREE_COLUMNS))
    with bq.inject_fault(
        "error", call="tables.patch", status=403, reason="accessDenied", count=None
    ):
        sh(REPLACE, stdin=stream([(1, "a", 5)], THREE_COLUMNS, at=1))
    sh(SYNC, stdin=stream([(1, "a", 6)], THREE_COLUMNS, key=["id", "v"], at=2))
    assert bq.rows("t", "id, price") == [(1, 6)]


def test_an_older_snapshot_of_a_live_table_is_no_lost_race(sh, bq):
    sh(REPLACE, stdin=stream([(1, "a")], at=60))
    started = datetime.now(UTC).isoformat()
    late = stream([(1, "b")], started=started, source_id="0123456789abcdef")
    assert_rejected(sh.fails(REPLACE, stdin=late), 75, "replica that lags")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_an_excluded_column_is_null_in_every_row_written(sh, pg, bq, strategy):
    pg.sql("CREATE TABLE t AS SELECT generate_series(1, 3) id, 'v' AS v, 'secret' AS ssn")
    bq.query(
        f"CREATE TABLE `{bq.table('t')}` AS SELECT id, 'old' AS v, 'secret' AS ssn "
        "FROM UNNEST([1, 2, 3, 4]) AS id"
    )
    extract, sync = f"{EXTRACT} --key id --exclude ssn", f"{SYNC} --strategy {strategy}"
    sh(f"{extract} --where 'id = 1' | {sync}")
    assert bq.rows("t", "id, ssn")[:2] == [(1, None), (2, "secret")]
    sh(f'{extract} | bq-diff "$DATASET.t" | {sync} --soft-delete deleted_at')
    assert bq.rows("t", "id, ssn") == [(1, None), (2, None), (3, None), (4, None)]


def test_a_column_that_select_omits_keeps_its_values(sh, pg, bq):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, v text, w text); INSERT INTO t VALUES (1,'a','b')")
    sh(f"{EXTRACT} | {SYNC}; {EXTRACT} --select id,v | {SYNC}")
    assert bq.rows("t", "v, w") == [("a", "b")]


def test_a_stream_of_keys_hides_no_column(sh, pg, bq):
    pg.sql("CREATE TABLE t AS SELECT generate_series(1, 3) id, 'a' AS v")
    sh(f"{EXTRACT} --key id | {SYNC}")
    pg.sql("DELETE FROM t WHERE id = 3")
    sh(f'{EXTRACT} --key id --select id | bq-diff "$DATASET.t" | {SYNC}')
    sh(f"{EXTRACT} --key id | {SYNC}")
    assert bq.rows("t", "id, v") == [(1, "a"), (2, "a")]


def test_a_select_list_on_a_wide_table_is_remembered(sh, pg, bq):
    columns = ", ".join(f"{index} AS c{index}" for index in range(400))
    pg.sql(f"CREATE TABLE t AS SELECT {columns}")
    sh(f"{EXTRACT} --key c0 --select c0,c1 | {SYNC}")
    sh(f"{EXTRACT} --key c0 --select c0,c1,c2 | {SYNC}")
    assert_rejected(sh.fails(f"{EXTRACT} --key c0 | {SYNC}"), 1, "--select", "--reveal '*'")
    assert len(bq.columns("t")) == 4
    sh(f"{EXTRACT} --key c0 | {CHUNKS} | {LOAD} --reveal '*' | bq-merge")
    assert len(bq.columns("t")) == 401


def get_seconds_since_start():
    return int((datetime.now(UTC) - START).total_seconds())


@pytest.mark.parametrize("position", [None, 2])
@pytest.mark.parametrize("write", [SYNC, f"{SYNC} --strategy rewrite", REPLACE])
def test_an_update_is_not_discarded_after_the_clock_is_set_back(sh, bq, write, position):
    now = get_seconds_since_start()
    sh(write, stdin=stream([(1, "free")], at=now + 600, position=1))
    result = sh.fails(write, stdin=stream([(1, "paid")], at=now, position=position))
    assert_rejected(result, 75, "clock has been set back")
    sh(write, stdin=stream([(1, "paid")], at=now + 601, position=position))
    assert bq.rows("t", "id, v") == [(1, "paid")]


def test_a_position_does_not_pass_a_row_that_a_later_snapshot_wrote(sh, bq):
    sh(SYNC, stdin=stream([(1, "new"), (2, "same")], at=10))
    assert_rejected(sh.fails(SYNC, stdin=stream([(1, "old")], at=5, position=1)), 4, "has written")
    sh(SYNC, stdin=stream([(2, "same"), (3, "other")], at=5, position=1))
    assert bq.rows("t", "id, v") == [(1, "new"), (2, "same"), (3, "other")]


@pytest.mark.parametrize("write", [SYNC, REPLACE])
def test_a_replica_with_an_unknown_lag_fails_instead_of_losing_a_race(sh, bq, write):
    sh(write, stdin=stream([(1, "a")]))
    from_replica = stream([(1, "b")], at=-3650 * 86400, lag_cure="read from the primary")
    assert_rejected(
        sh.fails(write, stdin=from_replica), 1, "--lookback 1h", "read from the primary"
    )


def test_runs_in_order_need_no_further_query(sh, bq):
    for at in range(2):
        sh(SYNC, stdin=stream([(1, at)], at=at, position=at))
    assert [statement.split()[0] for statement in list_statements(bq)] == ["MERGE", "MERGE"]


def test_ten_thousand_columns_are_planned_within_a_cpu_limit(sh, bq):
    """A quadratic plan needs over a minute of CPU time, and the limit kills it."""
    columns = {"id": "int64"} | {f"question_{index}": "int64" for index in range(9_900)}
    sh(f"{CHUNKS} >chunks.tar", stdin=stream([[1] * len(columns)], columns))
    result = sh(f"ulimit -t 20; {LOAD} --dry-run <chunks.tar | bq-merge")
    assert result.json()["status"] == "dry-run"
