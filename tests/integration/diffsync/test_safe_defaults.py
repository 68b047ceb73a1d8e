"""diffsync: ownership, strategy, the delete guard and isolation, under default options."""

import json
import os
import signal

import pytest

from helpers.services.server import wait_until
from helpers.syncing import SYNC, find_remedy, only_postgres, parse_results, read_status

WHERE = "--where id=1 --target-where TRUE"


def create_rows(db, row_count, columns=""):
    db.sql(f"""CREATE TABLE t (id int PRIMARY KEY, v text{columns});
        INSERT INTO t SELECT n, 'a' FROM generate_series(1, {row_count}) n""")


def count_rows(bq, table="t"):
    return bq.query(f"SELECT COUNT(*) FROM `{bq.table(table)}`")[0][0]


@only_postgres
@pytest.mark.usefixtures("shop")
@pytest.mark.parametrize("table", ["plans", "users"])
def test_an_unrelated_table_is_refused_until_it_is_adopted(sh, bq, table):
    column = "name" if table == "plans" else "email"
    bq.query(f"CREATE TABLE `{bq.table(table)}` AS SELECT 99 AS id, 'theirs' AS {column}")
    failure = sh.fails(f"{SYNC} {table}")
    assert bq.rows(table, column) == [("theirs",)]
    sh(find_remedy(failure, "--adopt"))
    sh(f"{SYNC} {table} --repair")
    assert ("theirs",) not in bq.rows(table, column)


@only_postgres
def test_a_second_source_needs_a_prefix_of_its_own(sh, shop, bq):
    sh(f"{SYNC} plans; mkdir other")
    with shop.server.create_database() as other:
        other.sql("CREATE TABLE plans (name text); INSERT INTO plans VALUES ('paid')")
        command = f"diffsync {other.url} $DATASET --state other"
        assert "--source-id" in sh.fails(command).stderr
        sh(f"{command} --target-prefix eu_")
    assert (bq.rows("plans", "name"), bq.rows("eu_plans", "name")) == ([("free",)], [("paid",)])


def test_shards_run_at_once_and_delete_only_their_own_rows(sh, shop, bq):
    with shop.server.create_database() as other:
        other.sql("""CREATE TABLE users (id int PRIMARY KEY, email text);
            CREATE TABLE plans (name text);
            INSERT INTO users VALUES (1, 'x'); INSERT INTO plans VALUES ('paid')""")
        second = f"diffsync {other.url} $DATASET --state state --source-id b"
        jobs = [sh.start(f"{SYNC} --source-id a"), sh.start(second)]
        assert [job.wait().status for job in jobs] == [0, 0]
        shop.sql("DELETE FROM users WHERE id = 1; DELETE FROM plans")
        assert "'b' belongs to" in sh.fails(f"{SYNC} --source-id b").stderr
        sh(f"{SYNC} --source-id a")
    assert bq.rows("users", "id, _source_id") == [(1, "b"), (2, "a"), (3, "a")]
    assert bq.rows("plans", "name, _source_id") == [("paid", "b")]


def test_a_small_table_does_not_trust_its_update_time(sh, shop, bq):
    sh(SYNC)
    shop.sql("UPDATE users SET email = 'quiet' WHERE id = 1")
    sh(SYNC)
    assert bq.rows("users", "id, email")[0] == (1, "quiet")


@pytest.mark.usefixtures("shop")
def test_unchanged_tables_start_no_job_unless_their_target_is_gone(sh, bq):
    sh(SYNC)
    job_count = len(bq.list_jobs())
    assert sh(SYNC).records() == []
    assert len(bq.list_jobs()) == job_count
    bq.query(f"DROP TABLE `{bq.table('users')}`")
    assert parse_results(sh(SYNC))["users"] == ("ok", 3)
    lake = 'diffsync "$DB" ./lake --state lake_state'
    sh(f"mkdir lake_state; {lake}; rm -r lake/plans")
    assert [receipt["rows"] for receipt in sh(lake).records()] == [1]
    assert len(sh(f"{lake} --repair").records()) == 3


@only_postgres
def test_growth_changes_the_strategy_and_a_truncate_does_not(sh, shop, bq):
    create_rows(shop, 10)
    sh(f"{SYNC} t")
    shop.sql("INSERT INTO t SELECT n, 'a' FROM generate_series(11, 100500) n; ANALYZE t")
    assert "changes from replace to xmin" in sh(f"{SYNC} t").stderr
    shop.sql("TRUNCATE t")
    sh.fails(f"{SYNC} t --reconcile-every 0")
    assert (count_rows(bq), read_status(sh)["t"]["strategy"]) == (100500, "xmin")


@only_postgres
@pytest.mark.parametrize("columns", ["", ", updated_at timestamptz"])
def test_the_delete_guard_lets_other_changes_arrive(sh, shop, bq, columns):
    create_rows(shop, 1000, columns)
    sh(f"{SYNC} t")
    shop.sql("TRUNCATE t; INSERT INTO t VALUES (0, 'new')")
    failure = sh.fails(f"{SYNC} t")
    job_count = len(bq.list_jobs())
    sh.fails(f"{SYNC} t")
    assert (len(bq.list_jobs()), count_rows(bq)) == (job_count, 1001)
    sh(find_remedy(failure, "--max-delete"))
    sh(f"{SYNC} t")
    assert bq.rows("t", "id") == [(0,)]


@only_postgres
def test_the_delete_guard_covers_a_lake(sh, shop):
    create_rows(shop, 1000)
    command = 'diffsync "$DB" ./lake t'
    sh(command)
    shop.sql("TRUNCATE t")
    sh(find_remedy(sh.fails(command), "--max-delete"))
    sh(command)


@only_postgres
def test_a_parent_does_not_carry_the_rows_of_its_child(sh, shop, bq):
    shop.sql("CREATE TABLE secret () INHERITS (plans); INSERT INTO secret VALUES ('hidden')")
    sh(f"{SYNC} --exclude secret")
    assert bq.rows("plans", "name") == [("free",)]


@only_postgres
def test_a_locked_table_fails_only_itself(sh, shop):
    shop.connect().sql("BEGIN; LOCK TABLE plans")
    results = parse_results(sh.fails(SYNC))
    assert (results["plans"][0], results["users"]) == ("FAILED", ("ok", 3))


def test_a_vanished_table_fails_until_it_is_skipped(sh, shop, bq):
    sh(SYNC)
    shop.sql("DROP TABLE plans")
    for _ in range(2):
        assert parse_results(sh.fails(SYNC))["plans"][0] == "FAILED"
    sh(f"{SYNC} --exclude plans; diffsync --status --state state")
    assert bq.rows("plans", "name") == [("free",)]


@only_postgres
@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE users DROP CONSTRAINT users_pkey, ADD PRIMARY KEY (email)",
        "ALTER TABLE users ALTER id TYPE text USING 'u' || id",
    ],
)
def test_resync_is_the_remedy_for_a_changed_key_or_type(sh, shop, bq, change):
    sh(f"{SYNC} users")
    shop.sql(change)
    sh(find_remedy(sh.fails(f"{SYNC} users"), "--resync"))
    shop.sql("UPDATE users SET updated_at = now()")
    sh(f"{SYNC} users; {SYNC} users --check")
    assert bq.rows("users", "id, email") == shop.sql("SELECT id, email FROM users ORDER BY 1")


@only_postgres
def test_a_replaced_table_takes_a_new_type(sh, shop, bq):
    sh(f"{SYNC} plans")
    shop.sql("ALTER TABLE plans ALTER name TYPE int USING length(name)")
    sh(f"{SYNC} plans")
    assert bq.rows("plans", "name") == [(4,)]


@only_postgres
@pytest.mark.usefixtures("shop")
def test_overlapping_runs_start_one_reconciliation(sh, bq):
    command = f"{SYNC} users --options '--cursor updated_at'"
    sh(f"{command}; state-put state/users.reconciled --set 1")
    with bq.inject_fault("job_hold", kind="query") as held:
        first = sh.start(command)
        held.wait()
        assert "bq-diff" in first.list_stages()
        assert len(sh(command).records()) == 1
    assert len(first.wait().records()) == 2


@only_postgres
@pytest.mark.usefixtures("shop")
def test_sigkill_ends_every_stage(sh, bq):
    with bq.inject_fault("hold", call="tables.get", count=None) as held:
        job = sh.start(f"echo $$ >pid; exec {SYNC}")
        held.wait()
        os.kill(int((sh.dir / "pid").read_text()), signal.SIGKILL)
        wait_until(lambda: not job.list_stages(), "every stage to end", 20)
    assert read_status(sh)["users"]["result"] == "unfinished"


@only_postgres
@pytest.mark.usefixtures("shop")
def test_options_are_routed_by_name_and_never_by_value(sh, bq):
    where = """--where "email <> '--since=x'" --target-where TRUE --key email"""
    (sh.dir / "options").write_text(where)
    printed = sh(f'{SYNC} users --print --options "$(cat options)"').stdout
    assert (printed.count("--key"), "--key email" in printed) == (1, True)
    assert "--since=x" in printed
    expression = "--options '--cursor \"coalesce(updated_at, updated_at)\"'"
    sh(f"{SYNC} users {expression}; {SYNC} users {expression} --check")
    assert count_rows(bq, "users") == 3


@only_postgres
def test_a_shared_message_is_printed_once_and_json_stays_json(sh, shop):
    shop.sql("CREATE TABLE copy (LIKE plans)")
    command = f"{SYNC} plans copy --options '--exclude absent'"
    said = sh.fails(command).stderr
    assert (
        said.count("db-extract: ") - said.count("db-extract: hint"),
        "also applies to 1 more" in said,
    ) == (1, True)
    lines = sh.fails(f"{command} --log-format json").stderr.splitlines()
    assert [json.loads(line).get("result") for line in lines][-2:] == ["failed"] * 2


@only_postgres
@pytest.mark.usefixtures("shop")
@pytest.mark.parametrize(
    ("options", "action"),
    [("--mask email=null", "--repair"), ("--exclude email", ""), (WHERE, "--repair"), (WHERE, "")],
)
def test_a_run_that_forgets_an_option_uploads_nothing_hidden(sh, bq, options, action):
    sh(f"{SYNC} users --options '{options}'")
    before = bq.rows("users")
    sh.fails(f"{SYNC} users {action}")
    sh.fails(f"{SYNC} users {action}")
    assert bq.rows("users") == before


@only_postgres
def test_a_row_that_lives_only_during_a_run_is_deleted_by_the_next(sh, shop, bq):
    with bq.inject_fault("hold", call="tables.get") as held:
        job = sh.start(f"{SYNC} --jobs 1")
        held.wait()
        shop.sql("INSERT INTO plans VALUES ('brief'); INSERT INTO users VALUES (4, 'brief')")
    assert (job.wait().status, count_rows(bq, "plans"), count_rows(bq, "users")) == (0, 2, 4)
    shop.sql("DELETE FROM plans WHERE name = 'brief'; DELETE FROM users WHERE id = 4")
    sh(SYNC)
    assert (count_rows(bq, "plans"), count_rows(bq, "users")) == (1, 3)


@only_postgres
def test_a_unique_column_that_is_excluded_is_no_key(sh, shop, bq):
    shop.sql("CREATE TABLE t (email text NOT NULL UNIQUE, n int); INSERT INTO t VALUES ('a', 1)")
    sh(f"{SYNC} t --options '--exclude email'")
    assert bq.rows("t", "n") == [(1,)]


@only_postgres
def test_a_position_without_a_status_keeps_its_cursor(sh, shop):
    shop.sql("ALTER TABLE users ADD created_at timestamptz DEFAULT '2024-01-01'")
    command = 'diffsync "$DB" ./lake users --append --state state'
    sh(f"{command} --options '--cursor updated_at'; rm state/diffsync.status")
    for _ in range(2):
        assert parse_results(sh(command)) == {"users": ("ok", 0)}


@only_postgres
def test_a_filter_on_another_table_is_evaluated_on_every_run(sh, shop, bq):
    options = """--where 'name NOT IN (SELECT email FROM users)' --allow-filtered"""
    sh(f'{SYNC} plans --options "{options}"')
    shop.sql("UPDATE users SET email = 'free'")
    sh(f'{SYNC} plans --options "{options}"')
    assert "another --where" in sh.fails(f"{SYNC} plans").stderr
    assert count_rows(bq, "plans") == 0


@only_postgres
def test_a_slow_run_does_not_restore_the_version_of_an_idle_table(sh, shop, bq):
    sh(f"{SYNC} plans")
    with bq.inject_fault("hold", call="tables.get") as held:
        slow = sh.start(f"{SYNC} plans users")
        held.wait()
        shop.sql("INSERT INTO plans VALUES ('brief')")
        sh(f"{SYNC} plans")
    assert slow.wait().status == 0
    shop.sql("DELETE FROM plans WHERE name = 'brief'")
    sh(f"{SYNC} plans")
    assert bq.rows("plans", "name") == [("free",)]


@only_postgres
def test_a_position_without_a_status_checks_the_filter_before_a_comparison(sh, shop, bq):
    shop.sql("ALTER TABLE users ADD created_at timestamptz DEFAULT '2024-01-01'")
    sh(f"{SYNC} users --options '{WHERE} --cursor updated_at'; rm state/diffsync.status")
    for action in ("", "--repair", ""):
        sh.fails(f"{SYNC} users {action}")
    sh(f"{SYNC} users --options '{WHERE}'")
    assert "from cursor to diff" in sh(f"{SYNC} users --options '{WHERE}'").stderr
    assert bq.rows("users", "id") == [(1,)]


@only_postgres
@pytest.mark.usefixtures("shop")
def test_an_empty_table_that_the_user_has_created_is_claimed(sh, bq):
    bq.query(f"CREATE TABLE `{bq.table('users')}` (id INT64, email STRING)")
    sh(f"{SYNC} users")
    assert count_rows(bq, "users") == 3
