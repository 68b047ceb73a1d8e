"""Each file in scripts/examples, with only its addresses changed."""

import re
from pathlib import Path

import pytest

from helpers.digdag import Digdag
from helpers.loading import disable_rate_limits
from helpers.services.postgres import Postgres, Standby

EXAMPLES = Path(__file__).parents[3] / "scripts/examples"
TABLES = """
    CREATE TABLE users (id int PRIMARY KEY, name text, updated_at timestamptz);
    INSERT INTO users VALUES (1, 'ann', '2024-01-01'), (2, 'bob', '2024-01-02');
    CREATE TABLE orders (LIKE users INCLUDING ALL); INSERT INTO orders TABLE users;
    CREATE TABLE plans AS TABLE users
"""
FIRST = [(1, "ann"), (2, "bob")]
CHANGE = "UPDATE users SET name = 'bea', updated_at = now() WHERE id = 2"
CHANGED = [(1, "ann"), (2, "bea")]


@pytest.fixture
def example(sh, pg, bq, gcs):
    """Gives an example's text as a user would edit it."""
    pg.sql(TABLES)
    disable_rate_limits(bq)

    def edit(name, db=pg.url):
        text = (EXAMPLES / name).read_text()
        for old, new in {
            "postgres://sync@db.example.com/shop": db,
            "my-project.shop": bq.id,
            "gs://ops": f"gs://{gcs}",
            "/etc/diffsync/key.json": sh.env["GOOGLE_APPLICATION_CREDENTIALS"],
            "/usr/local/bin:/usr/bin:/bin": sh.env["PATH"],
        }.items():
            text = text.replace(old, new)
        return text

    return edit


def test_cron_runs_the_script(sh, pg, bq, example):
    crontab = example("sh/crontab")
    env = dict(re.findall(r"^(\w+)=(.*)$", crontab, re.M))
    users, orders = re.findall(r"^[*\d](?:\S* ){5}(.*)$", crontab, re.M)
    assert "%" not in users + orders  # which cron takes for a line end
    (sh.dir / "sync.sh").symlink_to(EXAMPLES / "sh/sync.sh")
    for command in (users, orders):
        assert sh(["/bin/sh", "-c", command], env=env).stderr == ""
    pg.sql(CHANGE)
    sh(["/bin/sh", "-c", users], env=env)
    assert [receipt["rows"] for receipt in sh("cat receipts.ndjson").records()] == [2, 2, 1]
    assert (bq.rows("users", "id, name"), bq.rows("orders", "id, name")) == (CHANGED, FIRST)


def test_cron_syncs_a_list_of_tables_and_is_silent_unless_one_fails(sh, pg, bq, example):
    crontab = example("sh/crontab")
    env = dict(re.findall(r"^(\w+)=(.*)$", crontab, re.M))
    [command] = re.findall(r"^#[*\d](?:\S* ){5}(.*)$", crontab, re.M)
    sh(["cp", EXAMPLES / "sh/whole-database.sh", EXAMPLES / "sh/tables.tsv", "."])
    quiet = sh(["/bin/sh", "-c", command], env=env)
    assert quiet.stdout + quiet.stderr == ""
    assert [bq.rows(name, "id, name") for name in ("orders", "plans")] == [FIRST] * 2
    assert bq.rows("users", "id, name") == [(1, None), (2, None)]
    assert len(sh("cat receipts.ndjson").records()) == 3
    pg.sql("DROP TABLE orders")
    assert "3 tables, 1 failed" in sh.fails(["/bin/sh", "-c", command], env=env).stderr
    assert 'diffsync_success{table="orders"} 0' in sh("cat diffsync.prom").lines


def test_make_goes_on_past_a_failing_table_and_then_fails(sh, pg, bq, example):
    (sh.dir / "Makefile").write_text(example("make/Makefile"))
    sh("make -j4 -k")
    assert [bq.rows(name, "id, name") for name in ("users", "orders", "plans")] == [FIRST] * 3
    pg.sql(f"{CHANGE}; DROP TABLE orders")
    assert "orders" in sh.fails("make -j4 -k").stderr
    assert bq.rows("users", "id, name") == CHANGED


def test_a_replica_is_read_by_a_user_who_can_only_select(sh, start, bq, gcs):
    primary = start(Postgres())
    db = primary.create_database()
    db.sql(f"{TABLES}; CREATE USER sync PASSWORD 'pw'; GRANT SELECT ON users TO sync")
    standby = start(Standby(primary))
    env = {"REPLICA": db.on(standby).build_url("sync"), "PGPASSWORD": "pw", "STATE": f"gs://{gcs}"}
    for change, rows in (("SELECT 1", FIRST), (CHANGE, CHANGED)):
        db.sql(change)
        standby.catch_up()
        sh([EXAMPLES / "sh/replica.sh", "users"], env=env)
        assert bq.rows("users", "id, name") == rows


@pytest.mark.parametrize(("name", "tasks"), [("one-task", 1), ("three-tasks", 3)])
def test_digdag_syncs_changes_and_reports_a_failure(sh, pg, bq, example, name, tasks):
    digdag, workflow = Digdag(sh), example(f"digdag/{name}.dig")
    assert digdag.run(workflow), digdag.log[-1].stdout
    pg.sql(CHANGE)
    assert digdag.run(workflow), digdag.log[-1].stdout
    assert len(digdag.log) == 2 * tasks
    assert '"rows":1,' in digdag.log[tasks].stdout
    assert bq.rows("users", "id, name") == CHANGED
    pg.sql("DROP TABLE users")
    assert not digdag.run(workflow)


def test_digdag_syncs_a_whole_database_and_its_new_tables(sh, pg, bq, example):
    digdag, workflow = Digdag(sh), example("digdag/whole-database.dig")
    assert digdag.run(workflow), digdag.log[-1].stdout
    pg.sql(f"{CHANGE}; CREATE TABLE later AS TABLE users; CREATE TABLE tmp_x AS TABLE users")
    assert digdag.run(workflow), digdag.log[-1].stdout
    assert bq.list_tables() == ["later", "orders", "plans", "users"]
    assert bq.rows("users", "id, name") == CHANGED


def test_digdag_takes_secrets_and_retries_one_table(sh, pg, bq, example):
    user = pg.create_user("s3cret $'")
    pg.sql(f"GRANT pg_read_all_stats TO {user}")
    workflow = example("digdag/many-tables.dig", db=pg.build_url(user))
    key = Path(sh.env.pop("GOOGLE_APPLICATION_CREDENTIALS")).read_text()
    digdag = Digdag(sh, {"pg.password": "s3cret $'", "gcp.credential": key})
    bq.inject_fault("error", call="tables.get", status=403, reason="accessDenied")
    assert digdag.run(workflow), digdag.log[-1].stdout
    assert [result.status == 0 for result in digdag.log] == [False, True, True]
    assert [bq.rows(name, "id, name") for name in ("users", "orders")] == [FIRST] * 2
    assert not re.search("s3cret|PRIVATE KEY", "".join(result.stdout for result in digdag.log))
