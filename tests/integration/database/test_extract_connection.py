"""Logging in, TLS, and connections that break: none may look like the end of the table."""

import os
import random
import re
import signal
import socket
from pathlib import Path

import pytest

from helpers.extracting import IncrementalExtractor, Stream, extract, get_extract_error
from helpers.services.mysql import Mysql
from helpers.services.postgres import PgBouncer, Postgres, Standby
from helpers.services.relay import run_relay
from helpers.services.server import wait_until
from helpers.services.tls import Authority

ONE = ("--query", "SELECT 1 AS n")
PASSWORD = "s3cr@t/:%#?"
# Reads nothing until the file `go` exists, so that the server must wait in mid-table.
STALLED = "{ head -c 1 >started; until [ -e go ]; do sleep 0.02; done; tail -n 1; }"


def fill_table(db, rows=60_000):
    if db.kind == "postgres":
        numbers = f"generate_series(1, {rows}) AS n (id)"
    else:
        db.sql(
            "CREATE TABLE d (n int); INSERT INTO d VALUES " + ",".join(f"({n})" for n in range(300))
        )
        numbers = f"(SELECT a.n * 300 + b.n AS id FROM d a, d b LIMIT {rows}) AS n"
    db.sql(f"CREATE TABLE t AS SELECT id, repeat('x', 1000) AS v FROM {numbers}")


def list_reader_ids(db, expected_text="FROM"):
    """The server's ids of the statements that db-extract is running."""
    sql = {
        "postgres": "SELECT pid, query FROM pg_stat_activity "
        "WHERE state = 'active' AND datname = %s",
        "mysql": "SELECT ID, INFO FROM information_schema.PROCESSLIST WHERE DB = %s",
    }[db.kind]
    found = db.sql(sql, [db.name])
    return [
        n for n, text in found if text and text.startswith("/* diffsync") and expected_text in text
    ]


def stall_in_mid_table(sh, db, options=""):
    job = sh.start(f"db-extract '{db.url}' --table t {options} | {STALLED}")
    wait_until(
        lambda: (sh.dir / "started").exists() and (sh.dir / "started").stat().st_size, "rows", 20
    )
    wait_until(lambda: list_reader_ids(db), "the query", 20)
    return job


def resume(sh, job):
    (sh.dir / "go").touch()
    return job.wait()


def test_a_password_comes_from_the_url_the_environment_or_the_usual_file(sh, db):
    user = db.create_user(PASSWORD)
    bare = db.build_url(user)
    assert extract(sh, db.build_url(user, PASSWORD), *ONE).values == ["1"]
    variable = "PGPASSWORD" if db.kind == "postgres" else "MYSQL_PWD"
    assert extract(sh, bare, *ONE, env={variable: PASSWORD}).values == ["1"]
    assert variable in get_extract_error(sh, bare, *ONE)

    name, text = {
        "postgres": (".pgpass", f"*:*:*:{user}:" + PASSWORD.replace(":", r"\:")),
        "mysql": (".my.cnf", f'[client]\npassword="{PASSWORD}"'),
    }[db.kind]
    file = Path(sh.env["HOME"], name)
    file.write_text(text + "\n")
    file.chmod(0o600)
    assert extract(sh, bare, *ONE).values == ["1"]


def test_mysqls_option_file_gives_the_login_and_runs_nothing(sh, mysql):
    mysql.sql("CREATE TABLE t (n int)")
    user = mysql.create_user("a#b \\c'")
    mysql.sql(f"GRANT INSERT ON t TO {user}")
    lines = [
        "\ufeff[client]  # for every program",
        f"host = {mysql.server.host}",
        f"port={mysql.server.port} # not the usual one",
        "user=overridden",
        "; password=old",
        r'''password = "a#b\s\\c'"''',
        "init-command=INSERT INTO t VALUES (1)",
        "[mysqldump]",
        "password=another",
        "[diffsync]",
        f"user='{user}'",
    ]
    Path(sh.env["HOME"], ".my.cnf").write_bytes("\r\n".join(lines).encode())
    assert extract(sh, f"mysql:///{mysql.name}", "--table", "t").rows == []


@pytest.mark.parametrize(
    "password", ["hunter2", "x@hunter2", "hunter2/x", "hunter2%zz", "1/a?hunter2"]
)
def test_no_message_shows_a_password(sh, db, password):
    url = f"{db.kind}://nobody:{password}@127.0.0.1:{db.server.port}/{db.name}"
    for arguments in ([url, *ONE, "--verbose"], [url, url], ["x" + url, *ONE], [f"--url={url}"]):
        result = sh.fails(["db-extract", *arguments])
        assert "hunter2" not in result.stderr + result.stdout


def test_ps_does_not_show_the_password(sh, pg):
    fill_table(pg)
    job = stall_in_mid_table(sh, pg)
    shown = Path(f"/proc/{job.list_stages()['db-extract']}/cmdline").read_text()
    assert pg.name in shown
    assert pg.server.password not in shown


def test_postgres_tls_follows_sslmode(sh, pg):
    login = (pg.server.superuser, pg.server.password)
    query = ("--query", "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    verified = pg.build_url(*login, sslmode="verify-full", sslrootcert=pg.server.ca_file)
    assert extract(sh, verified, *query).values == ["true"]
    assert extract(sh, pg.build_url(*login, sslmode="disable"), *query).values == ["false"]
    (sh.dir / "other.pem").write_text(Authority().pem)
    stranger = pg.build_url(*login, sslmode="verify-full", sslrootcert="other.pem")
    assert "certificate" in get_extract_error(sh, stranger, *query)


@pytest.mark.mysql
def test_mysql_tls_is_on_where_offered_and_can_be_verified(sh, start):
    server = start(Mysql(tls=True, tls_names=["elsewhere.example"]))
    db = server.create_database()
    user = db.create_user("pw")
    server.sql(f"ALTER USER {user} REQUIRE SSL")
    (sh.dir / "other.pem").write_text(Authority().pem)

    def url(**query):
        return db.build_url(user, "pw", **{k.replace("_", "-"): v for k, v in query.items()})

    for works in (
        url(),
        url(ssl_mode="REQUIRED"),
        url(ssl_mode="VERIFY_CA", ssl_ca=server.ca_file),
    ):
        assert extract(sh, works, *ONE).values == ["1"]
    assert "denied" in get_extract_error(sh, url(ssl_mode="DISABLED"), *ONE)
    assert "ssl-ca" in get_extract_error(sh, url(ssl_mode="VERIFY_CA", ssl_ca="other.pem"), *ONE)
    assert "ssl-ca" in get_extract_error(sh, url(ssl_ca="other.pem"), *ONE)
    assert "ssl-ca" in get_extract_error(
        sh, url(ssl_mode="VERIFY_IDENTITY", ssl_ca=server.ca_file), *ONE
    )
    assert "unknown parameter 'tls'" in get_extract_error(sh, url(tls="true"), *ONE, status=2)

    # The option file cannot weaken what the URL asks for, but speaks where the URL is silent.
    file = Path(sh.env["HOME"], ".my.cnf")
    file.write_text(f"[client]\nssl-verify-server-cert=0\nssl-ca={server.ca_file}\n")
    assert "ssl-ca" in get_extract_error(sh, url(ssl_ca="other.pem"), *ONE)
    assert "ssl-ca" in get_extract_error(
        sh, url(ssl_mode="VERIFY_IDENTITY", ssl_ca=server.ca_file), *ONE
    )
    assert extract(sh, url(), *ONE).values == ["1"]
    for strict in ("ssl_ca = other.pem", f"ssl-ca={server.ca_file}\nssl-verify-server-cert"):
        file.write_text(f"[client]\n{strict}\n")
        assert "ssl-ca" in get_extract_error(sh, url(), *ONE)


@pytest.mark.mysql
def test_mysql_verifies_a_name_that_matches(sh, start):
    server = start(Mysql(tls=True))
    query = {"ssl-mode": "VERIFY_IDENTITY", "ssl-ca": server.ca_file}
    url = server.create_database().build_url(server.superuser, server.password, **query)
    assert extract(sh, url, *ONE).values == ["1"]


def test_required_tls_is_never_downgraded(sh, mysql):
    assert "does not offer TLS" in get_extract_error(sh, mysql.url + "?ssl-mode=REQUIRED", *ONE)


REQUIRE_TLS = "[client]\nssl-mode=REQUIRED\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[client ]\nssl-mode=REQUIRED", "does not offer TLS"),
        ("[client-server]\nssl_mode = required", "does not offer TLS"),
        ("!include {home}/conf.d/tls.cnf", "does not offer TLS"),
        ("[mysqld]\n!includedir {home}/conf.d", "does not offer TLS"),
        ("!include {home}/missing.cnf", "missing.cnf"),
        ("!include {home}/.my.cnf", "nested more than 10 deep"),
        ("ssl-mode=REQUIRED", "line 1: expected a [GROUP]"),
        ("[client\nssl-mode=REQUIRED", "line 1: expected [GROUP]"),
        ("[client]\nssl-mode: REQUIRED", "line 2: expected NAME"),
        ("[client]\nsslmode=REQUIRED", "line 2: expected ssl-mode=MODE"),
        ("[client]\nssl-mode", "line 2: expected ssl-mode=MODE"),
        ("[client]\rssl-mode=REQUIRED\r", "carriage return"),
        (REQUIRE_TLS.encode("utf-16-le").decode(), "UTF-16"),
    ],
)
def test_the_option_files_ssl_mode_is_applied_or_the_file_is_rejected(sh, mysql, text, expected):
    home = Path(sh.env["HOME"])
    (home / "conf.d").mkdir()
    (home / "conf.d/tls.cnf").write_text(REQUIRE_TLS)
    (home / ".my.cnf").write_text(text.format(home=home))
    assert expected in sh.fails(["db-extract", mysql.url, *ONE]).stderr


def test_no_whitespace_in_the_option_file_disables_ssl_mode(sh, mysql):
    rng = random.Random(1)
    tokens = ["[mysql]", "\n", "[", "client", "]", "\n", "ssl-mode", "=", "REQUIRED", "\n"]
    for _ in range(30):
        padding = rng.choices(["", " ", "\t", "\ufeff"], [8, 4, 4, 1], k=len(tokens))
        padding[3:5] = rng.choices(["", " "], k=2)
        text = "".join(before + token for before, token in zip(padding, tokens, strict=True))
        Path(sh.env["HOME"], ".my.cnf").write_text(text)
        assert re.search("TLS|my.cnf", sh.fails(["db-extract", mysql.url, *ONE]).stderr), text


def test_only_the_urls_own_ssl_mode_overrides_the_option_files(sh, mysql):
    Path(sh.env["HOME"], ".my.cnf").write_text(REQUIRE_TLS)
    assert "does not offer TLS" in get_extract_error(sh, mysql.url + "?ssl-cipher=AES256-SHA", *ONE)
    assert extract(sh, mysql.url + "?ssl-mode=DISABLED", *ONE).values == ["1"]


def test_the_mysql_dialect_does_not_come_from_a_proxys_handshake(sh, mysql):
    def announce_old_version(data):
        if data[3:5] != b"\0\x0a":  # the first packet, in protocol 10
            return data
        payload = b"\x0a8.0.11" + data[data.index(0, 5) :]
        return len(payload).to_bytes(4, "little") + payload

    with run_relay(mysql, [mysql.server], announce_old_version) as url:
        assert extract(sh, url, *ONE).values == ["1"]


def test_a_mysql_vector_arrives_as_bytes(sh, mysql):
    def report_blob_as_vector(data):
        return re.sub(rb"(?s)(embedding\x09embedding.?\x0c\x3f\0....)\xfc", b"\\1\xf2", data)

    mysql.sql("CREATE TABLE t (embedding blob); INSERT INTO t VALUES (x'0000803f'), (NULL)")
    with run_relay(mysql, [mysql.server], report_blob_as_vector) as url:
        stream = extract(sh, url + "?ssl-mode=DISABLED", "--table", "t")
    assert (stream.types, stream.values) == (["bytes"], ["AACAPw==", None])


def test_pgbouncers_connection_limit_is_retryable(sh, pg, start):
    pooler = start(PgBouncer(pg.server, settings={"max_client_conn": 2}))
    with pooler.connect(pg.name), pooler.connect(pg.name):
        assert "max_client_conn" in get_extract_error(sh, pg.on(pooler).url, *ONE, status=75)


def test_a_hint_for_a_name_with_an_apostrophe_can_be_pasted(sh, pg):
    pg.sql("""CREATE TABLE t AS SELECT 'infinity'::date AS "it's $due" """)
    [option] = re.findall("--type .*", get_extract_error(sh, pg.url, "--table", "t"))
    assert Stream.parse(sh(f"db-extract $PG_URL --table t {option}")).values == ["infinity"]


def test_a_first_login_without_tls_works(sh, mysql):
    # MySQL then requires the full password, and refuses one that was sent in the clear.
    assert extract(sh, mysql.build_url(mysql.create_user("pw"), "pw"), *ONE).values == ["1"]


@pytest.mark.parametrize("scheme", ["postgres", "mysql"])
def test_a_server_that_is_down_is_retryable(sh, scheme):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"{scheme}://u@127.0.0.1:{unused.getsockname()[1]}/d"
        assert "cannot connect" in get_extract_error(sh, url, *ONE, status=75)


def test_a_session_that_is_ended_midway_is_not_the_end_of_the_table(sh, db):
    fill_table(db)
    job = stall_in_mid_table(sh, db)
    [reader] = list_reader_ids(db)
    db.sql(f"SELECT pg_terminate_backend({reader})" if db.kind == "postgres" else f"KILL {reader}")
    result = resume(sh, job)
    assert (result.statuses[0], result.json()["$diffsync"]) == (75, "abort"), result


def test_an_error_after_many_rows_is_not_the_end_of_the_table(sh, pg):
    query = "SELECT 1 / (90000 - n) FROM generate_series(1, 90000) AS n"
    assert "after row 89999: division by zero" in get_extract_error(sh, pg.url, "--query", query)


@pytest.mark.mysql
def test_a_slow_consumer_outlasts_mysqls_timeouts(sh, start):
    db = start(Mysql(settings={"net_write_timeout": 1})).create_database()
    fill_table(db)
    assert (
        sh(f"db-extract {db.url} --table t | {{ sleep 2.5; tail -n 1; }}").json()["rows"] == 60_000
    )


def test_a_slow_consumer_outlasts_postgres_timeouts_and_our_own(sh, pg):
    fill_table(pg)
    pg.sql(f"ALTER DATABASE {pg.name} SET statement_timeout = 300")
    result = sh('db-extract "$PG_URL" --table t --timeout 1s | { sleep 1.5; tail -n 1; }')
    assert result.json()["rows"] == 60_000


def make_slow_query(db):
    db.sql("CREATE TABLE one AS SELECT 60 AS n")
    return f"SELECT {'pg_sleep' if db.kind == 'postgres' else 'SLEEP'}(n) AS slow FROM one"


def test_an_unresponsive_server_times_out_and_its_query_is_cancelled(sh, db):
    message = get_extract_error(
        sh, db.url, "--query", make_slow_query(db), "--timeout", "1s", status=75
    )
    assert "sent nothing for 1 seconds" in message
    wait_until(lambda: not list_reader_ids(db, "slow"), "the query to be cancelled", 3)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_query(sh, db, number):
    job = sh.start(f"db-extract $DB --query '{make_slow_query(db)}' | to-ndjson")
    wait_until(
        lambda: list_reader_ids(db, "slow") and not list_reader_ids(db, "LIMIT 0"), "the query", 20
    )
    job.signal("db-extract", number)
    result = job.wait(timeout=20)
    assert result.statuses == [128 + number] * 2
    assert result.stderr.count("\n") == 1
    wait_until(lambda: not list_reader_ids(db, "slow"), "the query to be cancelled", 3)


def test_a_frozen_server_does_not_hang_the_run(sh, pg):
    job = sh.start(f"db-extract $PG_URL --query '{make_slow_query(pg)}' --timeout 2s")
    wait_until(lambda: list_reader_ids(pg, "COPY"), "the query", 20)
    [backend] = list_reader_ids(pg)
    os.kill(backend, signal.SIGSTOP)
    try:
        assert job.wait(timeout=20).status == 75
    finally:
        os.kill(backend, signal.SIGCONT)


def test_a_closed_pipe_ends_the_run_without_a_message(sh, db):
    fill_table(db, 9000)
    result = sh.fails("db-extract $DB --table t | to-ndjson | head -c 1")
    assert (result.statuses, result.stderr) == ([141, 141, 0], "")


def test_a_standby_that_cancels_the_query_is_retryable(sh, start):
    primary = start(Postgres())
    db = primary.create_database()
    fill_table(db)
    standby = start(Standby(primary, settings={"max_standby_streaming_delay": 0}))
    standby.catch_up()
    # A backend that is waiting for its client takes no cancellation, so this one sleeps instead.
    slow = "CASE id WHEN 9000 THEN pg_sleep(300)::text END IS NULL"
    job = sh.start(["db-extract", db.on(standby).url, "--table", "t", "--where", slow])
    asleep = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    wait_until(lambda: standby.sql(asleep), "the query", 20)
    db.sql("DELETE FROM t")
    db.sql("VACUUM t")
    result = job.wait()
    assert (result.statuses[0], result.json()["$diffsync"]) == (75, "abort")


def test_pgbouncer_in_transaction_mode(sh, pg, pgbouncer):
    pg.sql(
        "CREATE TABLE c (id int PRIMARY KEY, v text, u timestamptz);"
        "INSERT INTO c VALUES (1, 'a', '2024-01-01')"
    )
    pooled = pg.on(pgbouncer)
    extractor = IncrementalExtractor(sh, pooled.url, "--table", "c", "--cursor", "u")
    assert [extractor.sync().ids, extractor.sync().ids] == [[1], []]
    with pgbouncer.connect(pg.name) as session:
        assert session.sql("SHOW row_security") == [("on",)]
        assert session.sql("SHOW extra_float_digits") == [("1",)]


def test_a_table_that_is_refilled_while_the_run_waits_does_not_look_empty(sh, pg):
    pg.sql("""CREATE TABLE t (id int) PARTITION BY RANGE (id);
        CREATE TABLE part PARTITION OF t DEFAULT; INSERT INTO t VALUES (1)""")
    writer = pg.connect()
    writer.sql("BEGIN; TRUNCATE part; INSERT INTO part VALUES (2)")
    job = sh.start("db-extract $PG_URL --table t")
    wait_until(lambda: pg.value("SELECT count(*) FROM pg_locks WHERE NOT granted"), "the wait", 20)
    writer.sql("COMMIT")
    assert Stream.parse(job.wait()).ids == [2]
