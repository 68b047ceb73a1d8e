"""--owner and --adopt, the delete guard, and the log of bytes billed."""

import json

import pytest

from helpers.loading import (
    APPEND,
    CHUNKS,
    LOAD,
    REPLACE,
    SYNC,
    assert_rejected,
    disable_rate_limits,
    list_statements,
    stream,
)

DIFF = 'bq-diff "$DATASET.t"'
FOUR = [(1, "a"), (2, "b"), (3, "c"), (4, "d")]
JSON_LOG = "--log-format json"


@pytest.fixture(autouse=True)
def _disable_rate_limits(bq):
    disable_rate_limits(bq)


def get_owner(bq):
    return bq.describe("t").get("labels", {}).get("diffsync-owner")


def parse_log(result, member):
    entries = map(json.loads, result.stderr.splitlines())
    return [entry[member] for entry in entries if member in entry]


def test_a_table_is_created_with_its_owner_and_refuses_another(sh, bq):
    sh(f"{CHUNKS} | {LOAD} --owner a | bq-merge", stdin=stream(FOUR))
    created = [request.json for request in bq.list_requests() if request.call == "tables.insert"]
    assert created[-1]["labels"]["diffsync-owner"] == "a"
    for command in (REPLACE, APPEND, f"{CHUNKS} | {LOAD}", DIFF):
        result = sh.fails(f"{command} --owner b {JSON_LOG}", stdin=stream([(9, "z")], at=1))
        assert parse_log(result, "reason") == ["not_owner"]
    assert (bq.list_tables(), bq.rows("t", "id, v")) == (["t"], FOUR)
    sh(REPLACE, stdin=stream([(1, "x")], at=1))
    assert get_owner(bq) == "a"
    sh(f"{REPLACE} --owner b --adopt", stdin=stream([(2, "y")], at=2))
    assert (get_owner(bq), bq.rows("t", "id, v")) == ("b", [(2, "y")])


def test_only_a_table_that_diffsync_wrote_is_claimed_without_adopt(sh, bq):
    bq.query(f"CREATE TABLE `{bq.table('t')}` AS SELECT 7 AS id, 'user' AS v")
    assert_rejected(sh.fails(f"{REPLACE} --owner a", stdin=stream(FOUR)), 1, "--adopt")
    assert (bq.rows("t"), bq.describe("t").get("labels")) == ([(7, "user")], None)
    sh(APPEND, stdin=stream([(1, "a")]))
    sh(f"{CHUNKS} | {LOAD} --owner a | bq-merge", stdin=stream([], at=1))
    assert get_owner(bq) == "a"


def test_the_merge_checks_the_owner_again(sh, bq):
    sh(f"{CHUNKS} | {LOAD} --owner a >receipt", stdin=stream(FOUR, at=1))
    sh(f"{REPLACE} --owner b", stdin=stream([(1, "x")]))
    assert_rejected(sh.fails("bq-merge <receipt"), 1, "owner 'b'")
    assert bq.rows("t") == [(1, "x")]


@pytest.mark.parametrize("options", ["--owner A", "--adopt", "--rebuild", "--max-delete 1"])
def test_invalid_options_are_refused(sh, options):
    assert_rejected(sh.fails(f"{APPEND} {options}", stdin=stream(FOUR)), 2, options.split()[0])


def test_a_replace_is_guarded_by_row_counts(sh, bq):
    sh(REPLACE, stdin=stream(FOUR))
    guarded, one = f"{REPLACE} --max-delete 50% --min-guarded-rows", stream(FOUR[:1], at=1)
    assert parse_log(sh.fails(f"{guarded} 4 {JSON_LOG}", stdin=one), "reason") == ["max_delete"]
    assert (bq.list_tables(), bq.rows("t")) == (["t"], FOUR)
    sh(f"{guarded} 5", stdin=one)
    assert bq.rows("t") == FOUR[:1]


def test_the_guard_counts_only_the_replaced_partition(sh, bq):
    sh(f"{REPLACE} --partition-by id:0:100:10", stdin=stream([*FOUR, (10, "x")]))
    command = f"""{CHUNKS} | bq-load --mode replace --max-delete 0 "$DATASET"'.t$'"""
    sh(f"{command}10", stdin=stream([(11, "y")], at=1))
    assert_rejected(sh.fails(f"{command}0", stdin=stream(FOUR[:1], at=1)), 1, "3 of 4 rows")


def test_withheld_deletes_are_counted_and_other_changes_arrive(sh, bq):
    sh(SYNC, stdin=stream(FOUR))
    repair = f"{DIFF} --withhold-deletes | {SYNC}"
    counters = json.loads(sh(repair, stdin=stream([], at=1)).stdout)["counters"]
    assert counters["deletes_withheld"] == 4 and "deleted" not in counters
    rows = [(1, "x"), (5, "e")]
    receipt = json.loads(sh(repair, stdin=stream(rows, at=2)).stdout)
    assert receipt["counters"]["deletes_withheld"] == 3
    assert bq.rows("t", "id, v") == [rows[0], *FOUR[1:], rows[1]]
    sh(f"{DIFF} --min-guarded-rows 6 | {SYNC}", stdin=stream(rows, at=3))
    assert bq.rows("t", "id, v") == rows


def test_a_missing_dataset_is_an_empty_target(sh):
    options = '"${DATASET}_new.t" --create-dataset --location EU'
    assert sh.fails(f"bq-diff --check {options}", stdin=stream(FOUR)).status == 5
    assert "create it" in sh.fails('bq-diff "${DATASET}_new.t"', stdin=stream(FOUR)).stderr
    result = sh(f"bq-diff {options} | {CHUNKS} | bq-load {options} | bq-merge", stdin=stream(FOUR))
    assert json.loads(result.stdout)["inserted"] == 4


def test_every_query_logs_its_bytes_billed(sh, bq):
    sh(SYNC, stdin=stream(FOUR))
    earlier_count = len(list_statements(bq))
    result = sh(f"{DIFF} {JSON_LOG} | {SYNC} {JSON_LOG}", stdin=stream(FOUR[:3], at=1))
    receipt, billed = json.loads(result.stdout), parse_log(result, "bytes_billed")
    assert len(billed) == len(list_statements(bq)) - earlier_count
    assert sum(billed) == receipt["bytes_billed"] + receipt["counters"]["compared_bytes_billed"]
    failed = sh.fails(f"{SYNC} --max-bytes-billed 1 {JSON_LOG}", stdin=stream(FOUR, at=2))
    assert parse_log(failed, "bytes_billed") == [0]
