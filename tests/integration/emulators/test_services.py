"""The servers that the other tests rely on behave as those tests assume."""

from decimal import Decimal

import psycopg
import pymysql
import pytest
from botocore.exceptions import ClientError
from google.api_core.exceptions import NotFound
from google.cloud import bigquery
from google.oauth2.credentials import Credentials

from helpers.datasets import LiveDataset
from helpers.services.mysql import Mysql, Replica
from helpers.services.paths import ServiceError
from helpers.services.postgres import Postgres, Standby


def test_sessions_have_their_own_transactions(db):
    db.sql("CREATE TABLE t (id int, name text); INSERT INTO t VALUES (1, %s)", ["鈴木 🍣"])
    other = db.connect()
    other.sql("BEGIN; INSERT INTO t VALUES (2, 'late')")
    assert db.sql("SELECT * FROM t") == [(1, "鈴木 🍣")]
    other.sql("COMMIT")
    assert db.value("SELECT count(*) FROM t") == 2


def test_database_is_dropped_despite_a_prepared_transaction(db):
    with db.server.create_database() as dropped_database:
        dropped_database.sql("CREATE TABLE t (id int)")
        if db.kind == "postgres":
            dropped_database.sql("BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'x'")
        else:
            dropped_database.sql(
                "XA START 'x'; INSERT INTO t VALUES (1); XA END 'x'; XA PREPARE 'x'"
            )
    with pytest.raises(
        (psycopg.OperationalError, pymysql.OperationalError), match=dropped_database.name
    ):
        dropped_database.connect()


def test_postgres_checks_passwords_and_offers_verified_tls(pg, sh):
    user = pg.create_user("p@ss/word")
    url = pg.build_url(user, "p@ss/word", sslmode="verify-full", sslrootcert=pg.server.ca_file)
    assert sh(["psql", url, "-Atc", "SELECT current_user"]).lines == [user]
    assert "authentication failed" in sh.fails(["psql", pg.build_url(user, "wrong")]).stderr


def test_pgbouncer_shares_one_backend_between_transactions(pg, pgbouncer):
    pooled = pg.on(pgbouncer)
    first, second = pooled.connect(), pooled.connect()
    assert first.value("SELECT pg_backend_pid()") == second.value("SELECT pg_backend_pid()")
    pooled.disconnect()


def test_postgres_crosses_the_xid_wraparound_and_its_standby_follows(start):
    primary = start(Postgres(next_xid=2**32 - 20, settings={"DateStyle": "SQL, DMY"}))
    database = primary.create_database()
    standby = start(Standby(primary))
    database.sql("CREATE TABLE t (xid numeric)")
    for _ in range(40):
        database.sql("INSERT INTO t VALUES (txid_current())")
    standby.catch_up()
    [(low, high, count)] = database.on(standby).sql("SELECT min(xid), max(xid), count(*) FROM t")
    assert low < 2**32 < high and count == 40
    assert standby.sql("SELECT pg_is_in_recovery()") == [(True,)]
    assert database.value("SHOW DateStyle") == "SQL, DMY"


@pytest.mark.mysql
def test_mysql_with_tls_a_zone_and_a_replica(start):
    primary = start(Mysql(tls=True, env={"TZ": "Asia/Tokyo"}))
    database = primary.create_database()
    database.sql("CREATE TABLE t (id int); INSERT INTO t VALUES (7)")
    user = database.create_user("secret")
    verified = {"ssl_ca": str(primary.ca_file), "ssl_verify_cert": True}
    with pymysql.connect(
        host=primary.host, port=primary.port, user=user, password="secret", **verified
    ) as connection:
        cursor = connection.cursor()
        cursor.execute("SHOW STATUS LIKE 'Ssl_version'")
        assert cursor.fetchone()[1].startswith("TLS")
    assert database.value("SELECT TIMESTAMPDIFF(HOUR, UTC_TIMESTAMP(), NOW())") == 9
    assert ("MariaDB" in database.value("SELECT VERSION()")) != primary.oracle

    replica = start(Replica(primary))
    replica.catch_up()
    assert database.on(replica).sql("SELECT id FROM t") == [(7,)]


def test_mysql_learns_a_named_zone(mysql):
    mysql.server.load_time_zone("America/New_York")
    converted = "CONVERT_TZ('2024-07-01 12:00', '+00:00', 'America/New_York')"
    assert mysql.value(f"SELECT HOUR({converted})") == 8


def test_server_that_cannot_start_shows_its_log_and_leaves_nothing():
    server = Postgres(settings={"no_such_setting": 1})
    with pytest.raises(ServiceError, match="no_such_setting"), server:
        pass
    assert not server.dir.exists()


def test_s3_honours_conditional_writes(s3):
    s3.put("state", b"one")
    with pytest.raises(ClientError, match="PreconditionFailed"):
        s3.client.put_object(Bucket=s3.name, Key="state", Body=b"two", IfNoneMatch="*")
    assert (s3.keys(), s3.get("state")) == (["state"], b"one")


def test_moto_serves_glue_and_dynamodb(moto):
    glue = moto.client("glue")
    glue.create_database(DatabaseInput={"Name": "probe"})
    assert glue.get_database(Name="probe")["Database"]["Name"] == "probe"
    with pytest.raises(ClientError, match="ResourceNotFound"):
        moto.client("dynamodb").describe_table(TableName="absent")


def test_live_dataset_reads_as_the_emulator_dataset_does(bq, sh):
    """Only `make test-live` reaches Google, so its fixture is tried on the emulator here."""
    endpoint = {"api_endpoint": sh.env["DIFFSYNC_BIGQUERY_URL"]}
    token = Credentials(sh.env["SANDBOX_TOKEN"])
    live = LiveDataset(bigquery.Client(bq.project, token, client_options=endpoint))
    for dataset in (bq, live):
        dataset.query(f"CREATE TABLE `{dataset.table('t')}` AS SELECT 1 id, NUMERIC '0.10' price")
        assert dataset.list_tables() == ["t"]
        assert dataset.columns("t") == {"id": "INTEGER", "price": "NUMERIC"}
        assert dataset.rows("t") == [(1, Decimal("0.1"))]
    live.drop()
    with pytest.raises(NotFound):
        live.list_tables()
