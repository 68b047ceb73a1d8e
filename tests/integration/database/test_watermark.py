"""No committed row is missed, and an idle table moves none."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from helpers.extracting import IncrementalExtractor, extract
from helpers.services.server import wait_until

OLD = "2024-05-01 10:00:00"
# With no lookback, only the listing of open transactions keeps these tests from losing rows.
TIGHT = ("--table", "c", "--cursor", "u", "--lookback", "0")


def get_now_sql(db):
    return "now()" if db.kind == "postgres" else "NOW(6)"


def format_utc_time(**shift):
    return f"{datetime.now(UTC) + timedelta(**shift):%Y-%m-%d %H:%M:%S}"


def create_table(db, declared=None):
    declared = declared or ("timestamptz" if db.kind == "postgres" else "timestamp(6) NULL")
    db.sql(
        "SET TimeZone = 'UTC'"
        if db.kind == "postgres"
        else "SET time_zone = '+00:00', sql_mode = ''"
    )
    db.sql(f"CREATE TABLE c (id int PRIMARY KEY, v text, u {declared})")


def get_zoneless_type(db):
    return "timestamp(0)" if db.kind == "postgres" else "datetime"


def insert_row(db, number, cursor=None, session=None):
    value = get_now_sql(db) if cursor is None else "NULL" if cursor == "NULL" else f"'{cursor}'"
    (session or db).sql(f"INSERT INTO c VALUES ({number}, 'v', {value})")


def test_an_idle_table_is_finalized_with_every_digit(sh, db):
    create_table(db)
    extractor = IncrementalExtractor(sh, db.url, "--table", "c", "--cursor", "u")
    assert extractor.sync().end["position"]["value"] is None
    insert_row(db, 1, OLD + ".000789")
    first = extractor.sync()
    assert (first.ids, first.begin["scope"]) == ([1], "changes")
    assert extractor.position["value"] == "2024-05-01T10:00:00.000789Z"
    assert extractor.sync().ids == []
    assert extractor.position["value"] == "2024-05-01T10:00:00.000789Z"


def test_a_tie_with_the_newest_row_is_not_lost(sh, db):
    create_table(db, get_zoneless_type(db))
    extractor = IncrementalExtractor(
        sh, db.url, "--table", "c", "--cursor", "u", "--timezone", "UTC"
    )
    second = format_utc_time()
    insert_row(db, 5, second)
    extractor.sync()
    insert_row(db, 2, second)
    assert extractor.sync().ids == [2, 5]


@pytest.mark.parametrize("first_run", [True, False])
def test_a_late_commit_is_not_lost(sh, db, first_run):
    create_table(db)
    insert_row(db, 0, OLD)
    extractor = IncrementalExtractor(sh, db.url, *TIGHT)
    if not first_run:
        extractor.sync()
    slow = db.connect()
    slow.sql("BEGIN")
    insert_row(db, 1, session=slow)
    for number in (2, 3):
        insert_row(db, number)
        extractor.sync()
    slow.sql("COMMIT")
    extractor.sync()
    assert sorted(extractor.copy) == [0, 1, 2, 3]
    wait_until(lambda: extractor.sync().ids == [], "the table to settle", 20)


@pytest.mark.parametrize("first_run", [True, False])
def test_a_prepared_transaction_is_not_lost(sh, db, first_run):
    create_table(db)
    extractor = IncrementalExtractor(sh, db.url, *TIGHT)
    if not first_run:
        extractor.sync()
    slow, name = db.connect(), f"'{db.name}'"
    slow.sql("BEGIN" if db.kind == "postgres" else f"XA START {name}")
    insert_row(db, 1, session=slow)
    insert_row(db, 2)
    slow.sql(
        f"PREPARE TRANSACTION {name}"
        if db.kind == "postgres"
        else f"XA END {name}; XA PREPARE {name}"
    )
    slow.close()
    for _ in range(2):
        note = extractor.sync().stderr
    assert ("prepared transaction" in note) == first_run
    db.sql(f"COMMIT PREPARED {name}" if db.kind == "postgres" else f"XA COMMIT {name}")
    extractor.sync()
    assert sorted(extractor.copy) == [1, 2]


@pytest.mark.parametrize("seen_waiting", [True, False])
def test_a_statement_that_waited_for_a_metadata_lock_is_not_lost(sh, mysql, seen_waiting):
    create_table(mysql)
    mysql.sql("CREATE TABLE gate AS SELECT 1 AS n")
    extractor = IncrementalExtractor(sh, mysql.url, *TIGHT)
    extractor.sync()
    holder, slow = mysql.connect(), mysql.connect()
    holder.sql("LOCK TABLES gate WRITE")
    slow.sql("BEGIN")
    with ThreadPoolExecutor() as pool:
        statement = pool.submit(slow.sql, "INSERT INTO c SELECT n, 'v', NOW(6) FROM gate")
        waiting = (
            "SELECT count(*) FROM information_schema.PROCESSLIST WHERE STATE LIKE '%metadata lock'"
        )
        wait_until(lambda: mysql.value(waiting), "the statement to wait", 20)
        insert_row(mysql, 2)
        if seen_waiting:
            extractor.sync()
        time.sleep(3)  # so that InnoDB's start time is well after the statement's NOW()
        holder.sql("UNLOCK TABLES")
        statement.result()
    extractor.sync()
    slow.sql("COMMIT")
    extractor.sync()
    assert sorted(extractor.copy) == [1, 2]


def test_innodbs_cached_list_of_transactions_is_not_trusted(sh, mysql):
    create_table(mysql)
    extractor = IncrementalExtractor(sh, mysql.url, *TIGHT)
    poller, slow = mysql.connect(), mysql.connect()

    def keep_the_cache_stale():
        for _ in range(150):
            poller.sql("SELECT * FROM information_schema.INNODB_TRX")
            time.sleep(0.01)

    with ThreadPoolExecutor() as pool:
        pool.submit(keep_the_cache_stale)
        time.sleep(0.2)
        slow.sql("BEGIN")
        insert_row(mysql, 1, session=slow)
        insert_row(mysql, 2)
        extractor.sync()
    slow.sql("COMMIT")
    extractor.sync()
    assert sorted(extractor.copy) == [1, 2]


def test_null_and_never_set_cursors_are_read_on_every_run(sh, db):
    create_table(db)
    insert_row(db, 1, OLD)
    extractor = IncrementalExtractor(sh, db.url, *TIGHT, "--on-bad-value", "null")
    extractor.sync()
    insert_row(db, 2, "NULL")
    insert_row(db, 3, "-infinity" if db.kind == "postgres" else "0000-00-00")
    assert [extractor.sync().ids, extractor.sync().ids] == [[2, 3], [2, 3]]


def test_a_future_value_does_not_move_the_position(sh, db):
    create_table(db)
    insert_row(db, 1, "2037-01-01")
    if db.kind == "postgres":
        insert_row(db, 3, "infinity")
    extractor = IncrementalExtractor(sh, db.url, *TIGHT, "--on-bad-value", "clamp")
    extractor.sync()
    insert_row(db, 2)
    assert 2 in extractor.sync().ids
    assert extractor.position["value"] < "2037"


def test_an_expression_is_a_cursor_even_if_it_is_not_selected(sh, db):
    create_table(db)
    insert_row(db, 1, "NULL")
    fallback = f"TIMESTAMP '{OLD}'"
    options = ("--select", "id, v", "--cursor", f"COALESCE(u, {fallback})", "--timezone", "UTC")
    extractor = IncrementalExtractor(sh, db.url, "--table", "c", *options)
    assert extractor.sync().rows == [("1", "v")]
    assert extractor.sync().rows == []


def test_a_query_has_a_cursor_in_any_column(sh, db):
    db.sql("CREATE TABLE r (label text, n int PRIMARY KEY); INSERT INTO r VALUES ('1', 10)")
    extractor = IncrementalExtractor(
        sh, db.url, "--query", "SELECT label, n FROM r", "--cursor", "n"
    )
    extractor.sync()
    db.sql("INSERT INTO r VALUES ('2', 20)")
    assert (extractor.sync().values, extractor.position["value"]) == (["20"], "20")


def test_a_zoneless_cursor_may_be_in_any_zone(sh, db):
    create_table(db, get_zoneless_type(db))
    insert_row(db, 1, format_utc_time(hours=-13))
    insert_row(db, 2, format_utc_time(hours=-1))
    extractor = IncrementalExtractor(sh, db.url, *TIGHT)
    assert "--timezone" in extractor.sync().stderr
    insert_row(db, 3, format_utc_time(hours=-11))  # written just now, in Pago Pago
    assert extractor.sync().ids == [2, 3]


def test_a_named_zone_gives_an_exact_bound_in_any_client_zone(sh, db):
    create_table(db, get_zoneless_type(db))
    insert_row(db, 1, format_utc_time(hours=9, minutes=-6))
    insert_row(db, 2, format_utc_time(hours=9, minutes=-1))
    sh.env["TZ"] = "America/Adak"
    extractor = IncrementalExtractor(
        sh, db.url, "--table", "c", "--cursor", "u", "--timezone", "Asia/Tokyo"
    )
    assert extractor.sync().stderr == ""
    assert extractor.sync().ids == [2]


def test_the_hour_that_repeats_in_autumn_is_read_twice(sh, db):
    soon = datetime.now(UTC) + timedelta(minutes=10)
    (sh.dir / "rules").write_text(f"Zone Autumn 1:00 - DST {soon:%Y %b %d %H:%M}u\n 0:00 - STD\n")
    sh("PATH=$PATH:/usr/sbin zic -d . rules")
    sh.env["TZDIR"] = str(sh.dir)
    create_table(db, get_zoneless_type(db))
    insert_row(db, 1, format_utc_time(minutes=-30))
    insert_row(db, 2, format_utc_time(minutes=50))  # written ten minutes ago
    extractor = IncrementalExtractor(sh, db.url, *TIGHT, "--timezone", "Autumn")
    extractor.sync()
    insert_row(
        db, 3, format_utc_time(minutes=15)
    )  # as it will be written once the clocks have gone back
    assert extractor.sync().ids == [2, 3]


def test_a_date_is_finalized_only_after_its_day_ends(sh, db):
    create_table(db, "date")
    today, long_ago = format_utc_time()[:10], format_utc_time(days=-2)[:10]
    insert_row(db, 1, long_ago)
    insert_row(db, 2, format_utc_time(days=1)[:10])
    insert_row(db, 3, today)
    extractor = IncrementalExtractor(
        sh, db.url, "--table", "c", "--cursor", "u", "--timezone", "UTC"
    )
    extractor.sync()
    assert (extractor.position["value"], extractor.sync().ids) == (long_ago, [2, 3])


def create_serial_table(db):
    declared = "serial" if db.kind == "postgres" else "int AUTO_INCREMENT"
    db.sql(f"CREATE TABLE c (id {declared} PRIMARY KEY, v text)")
    return "INSERT INTO c (v) VALUES ('v')"


def test_an_integer_waits_for_the_transactions_that_were_open(sh, db):
    add = create_serial_table(db)
    extractor = IncrementalExtractor(sh, db.url, "--table", "c", "--cursor", "id")
    db.sql(add)
    assert [extractor.sync().ids, extractor.sync().ids] == [[1], []]
    slow = db.connect()
    slow.sql(f"BEGIN; {add}")
    db.sql(add)
    assert extractor.sync().ids == [3]
    slow.sql("COMMIT")
    assert [extractor.sync().ids, extractor.sync().ids] == [[2, 3], []]


def test_an_integer_moves_on_although_some_transaction_is_always_open(sh, pg):
    add = create_serial_table(pg)
    extractor = IncrementalExtractor(sh, pg.url, "--table", "c", "--cursor", "id")
    first, second = pg.connect(), pg.connect()
    first.sql(f"BEGIN; {add}")
    pg.sql(add)
    extractor.sync()
    second.sql(f"BEGIN; {add}")
    pg.sql(add)
    first.sql("COMMIT")
    assert (extractor.sync().ids, extractor.position["value"]) == ([1, 2, 4], "2")


def test_an_integer_that_is_a_unix_time_keeps_its_ties(sh, db):
    create_table(db, "bigint")
    extractor = IncrementalExtractor(sh, db.url, "--table", "c", "--cursor", "u")
    second = int(time.time())
    insert_row(db, 1, second - 3600)
    insert_row(db, 2, second)
    extractor.sync()
    insert_row(db, 3, second)
    assert extractor.sync().ids == [2, 3]


def test_an_unsigned_cursor_passes_the_signed_range(sh, mysql):
    mysql.sql(
        "CREATE TABLE c (id bigint unsigned PRIMARY KEY, v text); INSERT INTO c VALUES (~1, 'a')"
    )
    extractor = IncrementalExtractor(sh, mysql.url, "--table", "c", "--cursor", "id")
    extractor.sync()
    mysql.sql("INSERT INTO c VALUES (~0, 'b')")
    assert [extractor.sync().ids, extractor.sync().ids] == [[2**64 - 1], []]


@pytest.mark.parametrize("source", [("--table", "c"), ("--query", "TABLE c"), ("--table", "v")])
def test_a_cached_sequence_is_rejected(sh, pg, source):
    create_serial_table(pg)
    pg.sql("ALTER SEQUENCE c_id_seq CACHE 20; CREATE VIEW v AS TABLE c")
    message = IncrementalExtractor(sh, pg.url, *source, "--cursor", "id").get_extract_error()
    assert "ALTER SEQUENCE c_id_seq CACHE 1;" in message


def test_a_user_who_cannot_see_transactions_gets_hints_that_work(sh, db):
    create_table(db)
    insert_row(db, 1, OLD)
    url = db.build_url(db.create_user("pw"), "pw")
    extractor = IncrementalExtractor(sh, url, "--table", "c", "--cursor", "u")
    message = extractor.get_extract_error()
    assert ("--cursor xmin" in message) == (db.kind == "postgres")
    assert "--lookback 1h" in message
    assert extractor.sync("--lookback", "1h").ids == [1]
    [grant] = [line.split("hint: ")[1] for line in message.splitlines() if "GRANT" in line]
    db.sql(grant)
    extractor.sync()
    assert extractor.sync().ids == []


def test_since_takes_a_value_or_a_duration_and_only_seeds_a_first_run(sh, db):
    create_table(db)
    insert_row(db, 1, OLD)
    insert_row(db, 2, format_utc_time(hours=-23))
    table = (db.url, "--table", "c", "--cursor", "u", "--since")
    assert extract(sh, *table, "1d").ids == [2]
    assert extract(sh, *table, "2024-05-01T19:00:00+09:00").ids == [1, 2]
    assert extract(sh, *table, "2024-05-01 19:00:01", "--timezone", "Asia/Tokyo").ids == [2]
    extractor = IncrementalExtractor(sh, *table, "2024-06-01")
    assert [extractor.sync().ids, extractor.sync().ids] == [[2], []]


@pytest.mark.parametrize(
    ("options", "changed"),
    [
        (("--table", "d", "--cursor", "u"), "table or query"),
        (("--table", "c", "--cursor", "id"), "--cursor"),
        (("--table", "c", "--cursor", "u", "--where", "v <> 'secret'"), "--where"),
        (("--table", "c", "--cursor", "u", "--key", "v"), "key"),
    ],
)
def test_state_from_another_sync_is_rejected(sh, pg, options, changed):
    create_table(pg)
    pg.sql("CREATE TABLE d (LIKE c INCLUDING ALL)")
    extractor = IncrementalExtractor(sh, pg.url, "--table", "c", "--cursor", "u")
    extractor.sync()
    extractor.url = pg.url.replace("127.0.0.1", "localhost")
    extractor.sync("--select", "id, u")
    extractor.options = options
    assert f"saved with another {changed}," in extractor.get_extract_error()


def test_settled_sends_each_row_once_and_refuses_null_cursors(sh, db):
    create_table(db)
    insert_row(db, 1, format_utc_time(minutes=-30))
    insert_row(db, 2, format_utc_time(minutes=-10))
    extractor = IncrementalExtractor(sh, db.url, "--table", "c", "--cursor", "u", "--settled")
    first = extractor.sync("--lookback", "20m")
    assert (first.ids, first.begin["settled_column"]) == ([1], "u")
    insert_row(db, 3)
    second = extractor.sync("--select", "id, v")
    assert (second.ids, second.names[-1]) == ([2], "_diffsync_cursor")
    assert extractor.sync().ids == []
    insert_row(db, 4, "NULL")
    assert "row id=4: the cursor is not set" in extractor.get_extract_error()
