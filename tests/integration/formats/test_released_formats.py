"""The current build continues from everything that version 0.1.0 stored."""

import gzip
import io
import json
from contextlib import ExitStack

import pyarrow.parquet as pq
import pytest

from helpers.loading import assert_rejected
from helpers.released import (
    CHUNKS,
    EXTRACT,
    LOAD,
    MERGE,
    SCENARIOS,
    build_stateful_pipeline,
    open_environment,
)

STORED_ROWS = [(1, "a"), (2, "b"), (3, "c")]
ALL_ROWS = [*STORED_ROWS, (4, "d")]
INSERT_ROW = "INSERT INTO t VALUES (4, 'd', 's4', CURRENT_TIMESTAMP)"


@pytest.fixture
def restore(request):
    with ExitStack() as stack:

        def restore_scenario(name):
            environment = stack.enter_context(open_environment(name, request))
            environment.restore_fixture("v1")
            return environment

        yield restore_scenario


def read_lake_pairs(environment):
    google, bucket, records = environment.google, environment.bucket, []
    for name in google.objects(bucket):
        if name.startswith("t/") and "/_" not in name:
            data = google.get_object(bucket, name)
            if name.endswith(".parquet"):
                records += pq.ParquetFile(io.BytesIO(data)).read().to_pylist()
            else:
                records += map(json.loads, gzip.decompress(data).splitlines())
    return sorted((record["id"], record["v"]) for record in records)


@pytest.mark.parametrize(
    ("name", "row_count"),
    [
        ("time_cursor", 1),
        pytest.param("time_cursor_mysql", 1, marks=pytest.mark.mysql),
        ("append", 1),
        ("excluded_column", 1),
        ("whole_database", 4),
    ],
)
def test_a_sync_continues_from_its_position(sh, restore, name, row_count):
    environment = restore(name)
    environment.db.sql(INSERT_ROW)
    assert sh(SCENARIOS[name].script).json()["rows"] == row_count
    assert environment.select_rows() == ALL_ROWS


def test_an_xmin_position_continues(sh, restore):
    environment = restore("xmin")
    saved = int(sh('state-get "$GCS/s" --field position.value').stdout)
    while environment.db.value("SELECT txid_current()") <= saved:
        pass
    environment.db.sql(INSERT_ROW)
    sh(SCENARIOS["xmin"].script)
    assert environment.select_rows() == ALL_ROWS


def test_a_first_load_continues_after_its_last_key(sh, restore):
    environment = restore("first_load")
    assert sh(SCENARIOS["first_load"].script).json()["rows"] == 1
    assert environment.select_rows() == STORED_ROWS


@pytest.mark.parametrize(("name", "row_count"), [("rewound_state", 1), ("reset_state", 3)])
def test_a_state_that_was_changed_by_hand_is_followed(sh, restore, name, row_count):
    environment = restore(name)
    assert sh(build_stateful_pipeline("--cursor at", MERGE)).json()["rows"] == row_count
    assert environment.select_rows() == STORED_ROWS


def test_the_labels_of_an_append_keep_a_reset_state_from_duplicating_rows(sh, restore):
    environment = restore("append")
    environment.db.sql(INSERT_ROW)
    sh('state-put "$GCS/s" --reset; ' + SCENARIOS["append"].script)
    assert environment.select_rows() == ALL_ROWS


def test_a_replaced_table_is_replaced_again(sh, restore):
    environment = restore("replace")
    environment.db.sql(f"{INSERT_ROW}; DELETE FROM t WHERE id = 1")
    sh(SCENARIOS["replace"].script)
    assert environment.select_rows() == ALL_ROWS[1:]


def test_a_table_still_rejects_its_excluded_column(sh, restore):
    restore("excluded_column")
    assert_rejected(sh.fails(f"{EXTRACT} | {MERGE}"), 1, "'ssn'", "--reveal")


def test_a_table_still_keeps_its_deleted_rows(sh, restore):
    environment = restore("soft_delete")
    environment.db.sql("DELETE FROM t WHERE id < 3")
    sh(f'{EXTRACT} | bq-diff "$DATASET.t" | {MERGE}')
    assert environment.select_rows("id, deleted_at IS NULL") == [(1, False), (2, False), (3, True)]


def test_a_changed_key_is_noticed_in_a_table_without_a_recorded_key(sh, restore):
    environment = restore("time_cursor")
    environment.google.query(f"ALTER TABLE `{environment.dataset}.t` ADD COLUMN tenant_id INT64")
    environment.db.sql("ALTER TABLE t ADD tenant_id int NOT NULL DEFAULT 7")
    assert_rejected(
        sh.fails(f"{EXTRACT} --key tenant_id,id | {MERGE}"), 1, "the key (tenant_id, id)"
    )
    sh(f"{EXTRACT} | {MERGE}")
    assert environment.select_rows() == STORED_ROWS


def test_an_idle_run_records_the_columns_of_the_source(sh, restore):
    environment = restore("time_cursor")
    assert sh(SCENARIOS["time_cursor"].script).json()["rows"] == 0
    environment.db.sql("ALTER TABLE t DROP ssn; UPDATE t SET at = now() WHERE id = 1")
    sh(SCENARIOS["time_cursor"].script)
    assert environment.select_rows("ssn") == [(None,), ("s2",), ("s3",)]


def test_saved_streams_load(sh, restore):
    environment = restore("saved_streams")
    for script in (f"<rows {CHUNKS}", "gzip-chunk <ndjson", "cat gzip.tar", "cat parquet.tar"):
        sh(f"{script} | {LOAD} | bq-merge >receipt")
        assert environment.select_rows() == STORED_ROWS
        environment.google.query(f"DELETE `{environment.dataset}.t` WHERE TRUE")
    assert sh('state-put "$GCS/s" <receipt').json()["rows"] == 3


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("staged_receipt", "bq-merge <receipt"),
        ("committed_receipt", "cat receipt"),
        ("named_staging", 'bq-merge --from "$DATASET.diff" --into "$DATASET.t"'),
    ],
)
def test_an_unfinished_run_is_completed(sh, restore, name, script):
    environment = restore(name)
    sh(f'{script} | state-put "$GCS/s"')
    environment.db.sql(INSERT_ROW)
    assert sh(build_stateful_pipeline("--cursor at", MERGE)).json()["rows"] == 1
    assert environment.select_rows() == ALL_ROWS


@pytest.mark.parametrize("name", ["lake_replace", "lake_partitions", "lake_append"])
def test_a_lake_table_is_written_again(sh, restore, name):
    environment = restore(name)
    environment.db.sql(INSERT_ROW)
    sh(SCENARIOS[name].script)
    assert read_lake_pairs(environment) == ALL_ROWS


def test_a_partition_of_a_lake_table_is_replaced(sh, restore):
    environment = restore("lake_partitions")
    environment.db.sql("UPDATE t SET v = 'x'")
    sh(
        f"{EXTRACT} --where 'id = 2' | to-parquet --partition-by dt=at:%F | "
        'lake-put --mode replace-partitions "$GCS/t/"'
    )
    assert read_lake_pairs(environment) == [(1, "a"), (2, "x"), (3, "c")]


def test_a_lake_table_still_rejects_its_excluded_column(sh, restore):
    restore("lake_replace")
    assert_rejected(
        sh.fails(f'{EXTRACT} | to-parquet | lake-put "$GCS/t/"'), 1, "'ssn'", "--reveal"
    )


def test_lake_cat_skips_the_objects_that_its_state_has(sh, restore):
    restore("lake_cat")
    (sh.dir / "logs/b.json").write_text('{"id":2}\n')
    lines = sh('state-get "$GCS/s" | lake-cat logs --state -').lines
    assert [json.loads(line) for line in lines[1:-1]] == [{"id": 2}]
