"""diffsync: a whole database in one command."""

import json
import os
import re
import signal

import pytest

from helpers.services.server import wait_until
from helpers.syncing import SYNC, only_postgres, parse_results


def edit_list(sh, **fields):
    """Save db-tables' list with other last fields for some tables."""
    lines = [line.split("\t") for line in sh("db-tables $DB").lines]
    for line in lines:
        new = fields.get(line[1], [])
        line[len(line) - len(new) :] = new
    (sh.dir / "tables.tsv").write_text("".join("\t".join(line) + "\n" for line in lines))
    return f"{SYNC} --tables tables.tsv"


def use_cursor(sh):
    """The command that syncs users by its cursor, as if it were large."""
    return edit_list(sh, users=["9", "cursor", "-"])


def test_every_table_is_synced_and_deletes_arrive_when_due(sh, shop, bq):
    sync = use_cursor(sh)
    first = sh(sync)
    assert parse_results(first) == {"nothing": ("ok", 0), "plans": ("ok", 1), "users": ("ok", 3)}
    assert [receipt["status"] for receipt in first.records()] == ["committed"] * 3
    assert bq.list_tables() == ["nothing", "plans", "users"]

    shop.sql("DELETE FROM users WHERE id = 2; DELETE FROM plans")
    assert parse_results(sh(sync))["users"] == ("ok", 0)
    assert (len(bq.rows("users")), bq.rows("plans")) == (3, [])
    check = sh.fails(f"{sync} --check")
    assert check.status == 5
    assert "differs    users\ntotal      3 tables, 0 failed, 1 different\n" in check.stderr
    assert "hint: --repair" in check.stderr
    assert "# users\nrows in the source: 2\n" in check.stdout
    sh(f"{sync} 'u*' --reconcile-every 0")
    assert bq.rows("users", "id") == [(1,), (3,)]
    shop.sql("UPDATE users SET email = 'quiet' WHERE id = 1")
    sh(f"{sync} --repair")
    sh(f"{sync} --check")
    assert bq.rows("users", "email") == [("c",), ("quiet",)]


@only_postgres
def test_a_tables_options_reach_their_stages_in_a_repair_too(sh, shop, bq):
    options = (
        "--mask=email=null --where \"email <> 'c'\" --target-where TRUE --partition-by updated_at"
    )
    command = edit_list(sh, users=[options])
    sh(command)
    shop.sql("DELETE FROM users WHERE id = 2; INSERT INTO users VALUES (4, 'd', '2020-01-01')")
    sh(f"{command} --repair")
    assert bq.rows("users", "id, email") == [(1, None), (4, None)]
    assert bq.describe("users")["timePartitioning"]["field"] == "updated_at"


@only_postgres
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--mask email=null", "another --mask"),
        ("--exclude email", "the table has no column 'email'"),
        ("--mask email=null --cursor xmin", "no sync has saved 'state/users'"),
    ],
)
def test_a_repair_without_the_syncs_options_uploads_nothing_hidden(sh, shop, bq, options, words):
    sync = use_cursor(sh)
    sh(f"{sync} users --options '{options}'")
    before = bq.rows("users")
    shop.sql("DELETE FROM users WHERE id = 3")
    assert words in sh.fails(f"{sync} users --repair").stderr
    sh(f"{sync} users --options '{options}' --repair --dry-run")
    assert bq.rows("users") == before
    sh(f"{sync} users --options '{options}' --repair")
    assert bq.rows("users") == before[:2]


@only_postgres
@pytest.mark.usefixtures("shop")
def test_options_are_never_run_and_reach_every_stage_that_has_them(sh):
    options = '--where id>1 --select "`touch x`, $id" --target-where TRUE --max-temp 9G'
    printed = sh(edit_list(sh, users=[options]) + " users --repair --print").stdout
    assert "--where 'id>1' --select '`touch x`, $id' |" in printed
    assert sorted(path.name for path in sh.dir.iterdir()) == ["state", "tables.tsv"]
    stages = [stage.split()[0] for stage in printed.split("|") if "--max-temp 9G" in stage]
    assert stages == ["bq-diff", "gzip-chunk", "bq-load"]


@only_postgres
@pytest.mark.usefixtures("shop")
def test_what_could_not_be_synced_as_asked_fails_at_once(sh):
    for options, hint in [("--where 'id", "closing quote"), ("--where id=1", "--target-where")]:
        assert hint in sh.fails(edit_list(sh, users=[options]) + " --print").stderr
    sh(edit_list(sh, users=["--where id=1 --reconcile-every never"]) + " --print")
    assert "no table" in sh.fails(f"{SYNC} --exclude '*'").stderr


@only_postgres
def test_soft_deletes_keep_the_rows_of_a_table_that_would_be_replaced(sh, shop, bq):
    command = edit_list(sh, users=["replace", "--soft-delete gone"]) + " users"
    sh(command)
    shop.sql("DELETE FROM users WHERE id = 2")
    sh(command)
    assert bq.rows("users", "id, gone IS NULL") == [(1, True), (2, False), (3, True)]


@only_postgres
def test_a_table_may_change_strategy_as_it_grows_or_gets_an_index(sh, shop, bq):
    for step, strategy in enumerate(["diff", "cursor", "xmin", "replace", "xmin", "cursor"]):
        shop.sql(f"UPDATE users SET email = '{step}', updated_at = now() WHERE id = 1")
        sh(edit_list(sh, users=["9", strategy, "-"]) + " users --max-rows 5")
        assert bq.rows("users", "id, email") == [(1, str(step)), (2, "b"), (3, "c")]


@only_postgres
def test_a_failure_says_where_the_remedies_go_and_they_work_there(sh, shop, bq):
    command = (
        f"diffsync {shop.build_url(shop.create_user('pw'), 'pw')} $DATASET users --state state"
    )
    said = sh.fails(f"{command} --options '--cursor updated_at'").stderr
    for words in ("--cursor xmin", "inside --options", "state is state/TABLE"):
        assert words in said
    sh(f"{command} --options '--cursor xmin'")
    shop.sql("UPDATE users SET email = 'quiet' WHERE id = 1")
    sh(f"{command} --options '--cursor xmin'")
    assert bq.rows("users", "id, email")[0] == (1, "quiet")
    assert (sh.dir / "state/users.xmin").exists()


@only_postgres
def test_a_daily_run_that_starts_a_little_early_still_reconciles(sh, shop, bq):
    sync = use_cursor(sh)
    sh(f"{sync} users; state-put state/users.reconciled --set $(($(date +%s) - 86400 + 300))")
    shop.sql("DELETE FROM users WHERE id = 2")
    sh(f"{sync} users")
    assert bq.rows("users", "id") == [(1,), (3,)]


@only_postgres
@pytest.mark.parametrize("strategy", ["cursor", "xmin", "diff"])
def test_a_large_table_is_first_loaded_in_batches(sh, shop, bq, strategy):
    command = edit_list(sh, users=["9", strategy, "-"]) + " users --max-rows 2"
    assert [receipt["rows"] for receipt in sh(command).records()] == [2, 1, 0]
    shop.sql("INSERT INTO users VALUES (0, 'new', '2024-02-01')")
    assert [receipt["rows"] for receipt in sh(command).records()] == [1]
    assert bq.rows("users", "id") == [(0,), (1,), (2,), (3,)]
    sh(f"{command} --check")


@only_postgres
@pytest.mark.usefixtures("shop")
def test_one_failure_stops_no_other_table_and_the_metrics_remember(sh):
    def gauges():
        lines = (sh.dir / "m.prom").read_text().splitlines()
        return dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))

    sh(f"{SYNC} --metrics m.prom")
    success = 'diffsync_last_success_timestamp_seconds{table="users"}'
    (sh.dir / "m.prom").write_text(
        f'{success} 7\ndiffsync_snapshot_timestamp_seconds{{table="users"}} 5\n'
    )
    result = sh.fails(edit_list(sh, users=["--mask emial=null"]) + " --metrics m.prom")
    assert (
        result.status,
        parse_results(result)["users"][0],
        parse_results(result)["plans"][0],
    ) == (
        1,
        "FAILED",
        "ok",
    )
    after = gauges()
    assert (after[success], after['diffsync_success{table="users"}']) == ("7", "0")
    assert int(after['diffsync_lag_seconds{table="users"}']) > 10**9
    assert int(after['diffsync_lag_seconds{table="plans"}']) < 600


@only_postgres
@pytest.mark.usefixtures("shop")
def test_a_run_that_is_overtaken_is_no_failure(sh, bq):
    sync = use_cursor(sh)
    sh(sync)
    with bq.inject_fault("hold", call="tables.get") as held:
        slow = sh.start(f"{sync} users --log-format json")
        held.wait()
        sh(f"{sync} users")
    result = slow.wait()
    assert (result.status, json.loads(result.stderr.splitlines()[-1])["result"]) == (0, "overtaken")


@only_postgres
def test_printed_pipelines_can_be_pasted_whatever_the_names(sh, shop, bq):
    shop.sql("""CREATE TABLE "it's $(a) \\n" ("k,1" int PRIMARY KEY, "updated at" timestamptz);
        INSERT INTO "it's $(a) \\n" VALUES (1, now())""")
    printed = sh(f"{SYNC} --print")
    assert shop.server.password not in printed.stdout
    assert (bq.list_tables(), list((sh.dir / "state").iterdir())) == ([], [])
    sh(["sh", "-e"], stdin=printed.data, env={"DIFFSYNC_DB_URL": shop.url})
    assert bq.rows("it_s __a_ _n", "k_1") == [(1,)]


@only_postgres
def test_a_dry_run_estimates_the_bill_and_changes_nothing(sh, shop, bq):
    sh(SYNC)
    shop.sql("DELETE FROM plans")
    before = {path: path.read_bytes() for path in (sh.dir / "state").iterdir()}, len(bq.list_jobs())
    result = sh(f"{SYNC} --dry-run --reconcile-every 0")
    scan = result.records()[-1]["counters"]["compared_bytes_billed"]
    merges = sum(receipt.get("bytes_estimated", 0) for receipt in result.records())
    assert min(scan, merges) > 0
    assert int(re.search(r"^total .* (\d+)  3 tables", result.stderr, re.M)[1]) == scan + merges
    assert ({path: path.read_bytes() for path in before[0]}, len(bq.list_jobs())) == before


@only_postgres
@pytest.mark.usefixtures("shop")
def test_ps_shows_no_url_and_sigterm_stops_every_stage(sh, bq):
    with bq.inject_fault("hold", call="tables.get", count=None) as held:
        job = sh.start(f"echo $$ >pid; exec {SYNC}")
        held.wait()
        pid = int((sh.dir / "pid").read_text())
        arguments = sh(f"cat /proc/{pid}/cmdline").stdout
        assert ("--state" in arguments, "postgres" in arguments) == (True, False)
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: not job.list_stages(), "every stage to end", 20)


@only_postgres
def test_a_lake_is_replaced_or_appended_to_and_registered(sh, shop, s3, moto):
    command = f'diffsync "$DB" $S3/shop --glue {shop.name} --state state --append'
    sh(command)
    shop.sql("INSERT INTO users VALUES (4, 'd', '2024-02-01')")
    assert parse_results(sh(command)) == {
        "nothing": ("ok", 0),
        "plans": ("ok", 0),
        "users": ("ok", 1),
    }
    tables = moto.client("glue").get_tables(DatabaseName=shop.name)["TableList"]
    assert {t["Name"]: t["StorageDescriptor"]["Location"] for t in tables} == {
        name: f"{s3.url}/shop/{name}/" for name in ("nothing", "plans", "users")
    }
    assert parse_results(sh('diffsync "$DB" ./lake'))["users"] == ("ok", 4)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("p.d", "--state must say"),
        ("p.d --state s --jobs 0", "takes a number from 1"),
        ("p.d --state s --reconcile-every 1x", "takes never"),
        ("p.d --state ''", "needs a value"),
        ("p.d --state s --glue g", "are for a lake"),
        ("p.d --state s", "no directory 's'"),
        ("./lake --glue g", "needs a destination in s3://"),
        ("psql://u:hunter2@h/d", "must start with one of: postgres://"),
    ],
)
def test_a_mistake_is_named(sh, arguments, words):
    result = sh.fails(f"diffsync {arguments}", env={"DIFFSYNC_DB_URL": "postgres://127.0.0.1:1/d"})
    assert (result.status, words in result.stderr, "hunter2" in result.stderr) == (2, True, False)
