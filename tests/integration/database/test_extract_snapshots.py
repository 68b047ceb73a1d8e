"""A stream holds one snapshot, and is never dated later than its rows."""

import signal
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from helpers.extracting import IncrementalExtractor, Stream, extract
from helpers.services.mysql import Mysql, Replica
from helpers.services.postgres import Postgres, Standby
from helpers.services.relay import run_relay
from helpers.services.server import wait_until

LOAD = "to-ndjson | gzip-chunk | bq-load $DATASET.t | bq-merge"
WAIT_FOR_FILE = "{ until [ -e go ]; do sleep 0.02; done; cat; }"


def get_snapshot(stream):
    return datetime.fromisoformat(stream.begin["snapshot"])


def get_snapshot_age(stream):
    return datetime.fromisoformat(stream.begin["started"]) - get_snapshot(stream)


def assert_lag_is_unbounded(sh, url):
    stream = extract(sh, url, "--table", "t")
    assert stream.begin["lag_cure"]
    assert get_snapshot_age(stream) > timedelta(days=3000)
    assert "--lookback" in stream.stderr
    bounded = extract(sh, url, "--table", "t", "--lookback", "1h")
    assert "lag_cure" not in bounded.begin
    assert timedelta(minutes=55) < get_snapshot_age(bounded) < timedelta(minutes=65)


def create_table(db, row_count, width=1, options=""):
    db.sql(f"CREATE TABLE t (id int PRIMARY KEY, v text) {options}")
    rows = ", ".join(f"({n}, repeat('x', {width}))" for n in range(1, row_count + 1))
    db.sql(f"INSERT INTO t VALUES {rows}")


def test_a_cascading_standby_is_dated_by_its_last_replayed_commit(sh, start, bq):
    primary = start(Postgres(settings={"full_page_writes": "on"}))  # to back up a standby
    db = primary.create_database()
    upstream = start(Standby(primary))
    downstream = start(Standby(upstream))
    create_table(db, 20)
    upstream.catch_up()
    position = upstream.sql("SELECT pg_last_wal_replay_lsn()::text")[0]
    replayed = "SELECT 1 WHERE pg_last_wal_replay_lsn() >= %s::pg_lsn"
    wait_until(lambda: downstream.sql(replayed, position), "the downstream standby")
    upstream.sql("ALTER SYSTEM SET primary_conninfo = ''")
    upstream.sql("SELECT pg_reload_conf()")
    wait_until(lambda: not upstream.sql("TABLE pg_stat_wal_receiver"), "the disconnection")
    db.sql("INSERT INTO t VALUES (21, 'new'); UPDATE t SET v = 'new' WHERE id = 1")
    sh(f"db-extract {db.url} --table t | {LOAD}")
    expected = bq.rows("t", "id, v")

    url = db.on(downstream).url
    sh(f"db-extract {url} --table t | bq-diff $DATASET.t | {LOAD}", check=False)
    assert bq.rows("t", "id, v") == expected
    [(last_commit,)] = downstream.sql("SELECT pg_last_xact_replay_timestamp()")
    assert get_snapshot(extract(sh, url, "--table", "t")) == last_commit
    assert (
        get_snapshot(IncrementalExtractor(sh, url, "--table", "t", "--cursor", "xmin").sync())
        == last_commit
    )


def test_a_standby_without_a_replay_time_has_unbounded_lag(sh, start):
    primary = start(Postgres(settings={"autovacuum": "off"}))
    db = primary.create_database()
    create_table(db, 1)
    standby = start(Standby(primary))
    assert standby.sql("SELECT pg_last_xact_replay_timestamp()") == [(None,)]
    assert_lag_is_unbounded(sh, db.on(standby).url)

    db.sql("CREATE FUNCTION aurora_version() RETURNS text LANGUAGE sql AS 'SELECT 1::text'")
    standby.catch_up()
    assert_lag_is_unbounded(sh, db.on(standby).url)
    assert "lag_cure" not in extract(sh, db.url, "--table", "t").begin


def test_a_logical_subscriber_has_unbounded_lag(sh, start):
    server = start(Postgres(settings={"wal_level": "logical"}))
    publisher, subscriber = server.create_database(), server.create_database()
    create_table(publisher, 1)
    create_table(subscriber, 1)
    publisher.sql("CREATE PUBLICATION p FOR TABLE t")
    subscriber.sql(
        f"CREATE SUBSCRIPTION s CONNECTION '{publisher.url}' PUBLICATION p"
        " WITH (create_slot = false, enabled = false)"
    )
    assert_lag_is_unbounded(sh, subscriber.url)


@pytest.mark.mysql
def test_a_mysql_replica_is_not_trusted_for_its_lag_or_for_workers(sh, start):
    primary = start(Mysql())
    replica = start(Replica(primary))
    db = primary.create_database()
    create_table(db, 100)
    reader = db.on(replica).build_url(db.create_user("pw"), "pw")
    replica.catch_up()
    assert_lag_is_unbounded(sh, db.on(replica).url)  # it reports a lag of 0

    replica.sql("STOP REPLICA")
    db.sql("INSERT INTO t SELECT id + 100, v FROM t")
    with run_relay(db, [primary, replica]) as url:
        stream = extract(sh, url, "--table", "t", "--jobs", "2")
    assert stream.ids == list(range(1, 201))
    assert "several servers" in stream.stderr

    replica.sql("RESET REPLICA ALL")
    assert_lag_is_unbounded(sh, db.on(replica).url)  # read-only, without a status row

    replica.sql("SET GLOBAL read_only = 0")
    if not replica.oracle:
        hint = extract(sh, reader, "--table", "t").begin["lag_cure"]
        assert (
            hint
            in IncrementalExtractor(
                sh, reader, "--table", "t", "--cursor", "id"
            ).get_extract_error()
        )
        replica.sql(hint)
    assert "lag_cure" not in extract(sh, reader, "--table", "t").begin


@pytest.mark.mysql
def test_a_mysql_reader_is_dated_before_its_transaction(sh, start):
    """Aurora's readers ignore READ COMMITTED, and take their snapshot at START TRANSACTION."""
    db = start(Mysql(settings={"read-only": 1})).create_database()
    create_table(db, 1)
    blocker = db.connect()
    blocker.sql("LOCK TABLES t WRITE")
    job = sh.start(f"db-extract {db.url} --table t --lookback 0")
    waiting = "SELECT 1 FROM information_schema.PROCESSLIST WHERE STATE LIKE '%metadata lock'"
    wait_until(lambda: db.sql(waiting), "the lock wait", 20)
    during_wait = db.value("SELECT UTC_TIMESTAMP(6)")
    blocker.sql("UNLOCK TABLES")
    assert get_snapshot(Stream.parse(job.wait())).replace(tzinfo=None) < during_wait


def test_postgres_workers_on_another_server_fall_back_to_one_connection(sh, start):
    primary = start(Postgres())
    db = primary.create_database()
    create_table(db, 100, width=500)
    standby = start(Standby(primary))
    with run_relay(db, [primary, standby]) as url:
        stream = extract(sh, url, "--table", "t", "--jobs", "2")
    assert stream.ids == list(range(1, 101))
    assert "several servers" in stream.stderr


def test_mysql_workers_share_a_snapshot_and_block_no_writer(sh, mysql):
    create_table(mysql, 4000, width=5000)
    user = mysql.create_user("pw")
    mysql.sql(f"GRANT PROCESS ON *.* TO {user}")
    url = mysql.build_url(user, "pw")
    job = sh.start(f"db-extract {url} --table t --jobs 2 --verbose | {WAIT_FOR_FILE}")
    wait_until(lambda: job.stderr.count("running:") >= 2, "two ranges to start", 20)
    mysql.sql("UPDATE t SET id = -id WHERE id > 3990; UPDATE t SET id = 5000 WHERE id = 1")
    (sh.dir / "go").touch()
    assert Stream.parse(job.wait()).ids == list(range(1, 4001))


@pytest.mark.parametrize("reason", ["write transactions", "PROCESS", "InnoDB table"])
def test_mysql_uses_one_connection_where_a_shared_snapshot_is_unproven(sh, mysql, reason):
    create_table(mysql, 50, options="ENGINE=MyISAM" if reason == "InnoDB table" else "")
    url = mysql.build_url(mysql.create_user("pw"), "pw") if reason == "PROCESS" else mysql.url
    if reason == "write transactions":
        mysql.connect().sql("BEGIN; UPDATE t SET id = -1 WHERE id = 50")
    stream = extract(sh, url, "--table", "t", "--jobs", "2", "--verbose")
    assert (stream.ids, stream.stderr.count("running:")) == (list(range(1, 51)), 1)
    assert reason in stream.stderr


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        ("count(*) AS n", [100]),
        ("/* unique */ DISTINCT length(v) AS n", [500]),
        ("row_number() OVER (ORDER BY id) AS n", list(range(1, 101))),
    ],
)
def test_a_select_list_that_combines_rows_is_not_split(sh, db, select, expected):
    create_table(db, 100, width=500)
    options = db.url, "--table", "t", "--select", select
    assert extract(sh, *options, "--jobs", "2").ids == expected
    extractor = IncrementalExtractor(sh, *options, "--max-rows", "10")
    assert extract(sh, *extractor.build_arguments(), stdin=extractor.build_state()).ids == expected


def test_sigterm_ends_workers_that_are_blocked_on_the_pipe(sh, db):
    create_table(db, 4000, width=1900)
    job = sh.start(f"db-extract $DB --table t --jobs 2 --verbose | {WAIT_FOR_FILE}")
    wait_until(lambda: "running:" in job.stderr, "a range to start", 20)
    counters = Path(f"/proc/{job.list_stages()['db-extract']}/io")

    def get_written_bytes():
        return int(counters.read_text().split("wchar:")[1].split()[0])

    wait_until(lambda: get_written_bytes() > 500_000, "the pipe to fill", 20)
    job.signal("db-extract", signal.SIGTERM)
    wait_until(lambda: "db-extract" not in job.list_stages(), "db-extract to exit", 20)
    db.sql("DROP TABLE t")  # waits for any lock that is left
    (sh.dir / "go").touch()
    assert job.wait().statuses[0] == 128 + signal.SIGTERM
