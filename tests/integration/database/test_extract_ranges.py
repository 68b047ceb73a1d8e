"""--jobs and --max-rows: every row once, whatever the key."""

import re

import pytest

from helpers.extracting import IncrementalExtractor, Stream, extract, get_extract_error
from helpers.services.server import wait_until

# The columns, the key, and SQL for the values of row n.
SHAPES = {
    "composite": ("a int, b int", "a, b", "1 + (n > 3) + 7 * (n > 150), n"),
    "skewed": (
        "a bigint",
        "a",
        "CASE WHEN n < 5 THEN n - 9223372036854775807 ELSE 9007199254740992 + n END",
    ),
    "text": ("a varchar(9)", "a", "CONCAT(SUBSTR('aB''c\\\\日😀', 1 + n % 7, 1), n)"),
    "time": (
        "a timestamp(6), b decimal(30,20)",
        "a, b",
        "TIMESTAMP '2024-01-01 00:00:00.5', n / 7.0",
    ),
}


def create_table(db, shape):
    columns, key, values = SHAPES[shape]
    if db.kind == "postgres":
        values = re.sub(r"\(n > \d+\)", r"\g<0>::int", values)
    db.sql(f"CREATE TABLE t (n int, {columns}, PRIMARY KEY ({key}))")
    db.sql(f"""INSERT INTO t
        WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 200)
        SELECT n, {values} FROM s""")
    db.sql("CREATE VIEW v AS SELECT * FROM t")
    return key


def read_in_batches(extractor, *options):
    streams = [extractor.sync(*options)]
    while extractor.position.get("more"):
        streams.append(extractor.sync(*options))
    return streams


@pytest.mark.parametrize("shape", SHAPES)
def test_any_key_gives_every_row_once(sh, db, shape):
    key = create_table(db, shape)
    everything = list(range(1, 201))
    for source in (("--table", "t"), ("--table", "v", "--key", key)):
        stream = extract(sh, db.url, *source, "--jobs", "2", "--verbose")
        assert stream.ids == everything
        is_mysql_view = db.kind == "mysql" and "v" in source  # its engines are unknown
        assert (stream.stderr.count("running:") > 1) != is_mysql_view
    batches = read_in_batches(
        IncrementalExtractor(sh, db.url, "--table", "t"), "--max-rows", "67", "--jobs", "2"
    )
    assert [len(batch.rows) for batch in batches] == [67, 67, 66]
    assert sorted(n for batch in batches for n in batch.ids) == everything
    assert batches[0].begin["scope"] == "filtered"


@pytest.mark.parametrize(
    "declared", ["varchar(4) CHARSET sjis", "varbinary(4)", "enum('z','b','a')"]
)
def test_mysql_keys_that_text_would_not_carry(sh, mysql, declared):
    values = ["'z'", "'b'", "'a'"] if "enum" in declared else ["x'8740'", "x'8741'", "x'955c'"]
    mysql.sql(f"CREATE TABLE t (n int, a {declared} PRIMARY KEY)")
    for number, value in enumerate(values):
        mysql.sql(f"INSERT INTO t VALUES ({number}, {value})")
    extractor = IncrementalExtractor(sh, mysql.url, "--table", "t", "--type", "a=bytes")
    assert sorted(
        n for batch in read_in_batches(extractor, "--max-rows", "1") for n in batch.ids
    ) == [
        0,
        1,
        2,
    ]


def test_null_and_repeated_keys_are_read_once(sh, db):
    db.sql("""CREATE TABLE t (n int, a int, b int); CREATE VIEW v AS SELECT * FROM t;
        INSERT INTO t VALUES (1, 9, NULL), (2, NULL, 1), (3, 1, 1), (4, 1, 1),
        (5, 1, 1), (6, 2, 1), (7, 3, 1)""")
    source = (db.url, "--table", "v", "--key", "a,b")
    assert extract(sh, *source, "--jobs", "3").ids == list(range(1, 8))
    batches = read_in_batches(IncrementalExtractor(sh, *source), "--max-rows", "2")
    assert sorted(n for batch in batches for n in batch.ids) == list(range(1, 8))


def test_postgres_jobs_share_one_snapshot_and_need_no_key(sh, pg):
    pg.sql("""CREATE TABLE t (n int, v text) PARTITION BY HASH (n);
        CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO t SELECT n, repeat('x', 1000) FROM generate_series(1, 20000) AS n""")
    job = sh.start(
        "db-extract $PG_URL --table t --jobs 2 --verbose |"
        "{ until [ -e go ]; do sleep 0.02; done; cat; }"
    )
    wait_until(lambda: "running:" in job.stderr, "a range to start", 20)
    pg.sql("UPDATE t SET v = 'new'")
    (sh.dir / "go").touch()
    stream = Stream.parse(job.wait())
    assert (stream.ids, set(stream.values)) == (list(range(1, 20001)), {"x" * 1000})


def test_one_failing_range_fails_the_run_with_one_message(sh, pg):
    pg.sql("""CREATE TABLE t AS SELECT n, CASE n WHEN 9000 THEN 'infinity' ELSE now() END AS u
        FROM generate_series(1, 20000) AS n""")
    assert get_extract_error(sh, pg.url, "--table", "t", "--jobs", "4").count("infinity") == 1
    stream = extract(sh, pg.url, "--table", "t", "--jobs", "4", "--on-bad-value", "null")
    assert stream.end["counters"] == {"bad_values_nulled": 1}


def test_a_failing_range_does_not_wait_for_a_slow_one(sh, db):
    rows = ", ".join(f"({n}, '{'x' * 500}')" for n in range(1, 400))
    db.sql(f"CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES {rows}")
    slow = "pg_sleep(300)::text" if db.kind == "postgres" else "CONCAT(SLEEP(300))"
    select = f"id, CASE id WHEN 1 THEN {slow} WHEN 399 THEN 'bad' ELSE '1' END AS n"
    options = "--table", "t", "--jobs", "3", "--select", select, "--type", "n=int64"
    message = get_extract_error(sh, db.url, *options, timeout=20)
    assert "id=399" in message
    assert "SIGTERM" not in message


@pytest.mark.parametrize("cursor", ["u", "xmin"])
def test_updates_during_a_backfill_arrive_after_it(sh, db, cursor):
    declared = "timestamptz" if db.kind == "postgres" else "timestamp(6) NULL"
    if db.kind == "mysql" and cursor == "xmin":
        cursor = "COALESCE(u, u)"
    db.sql(f"""CREATE TABLE t (id int PRIMARY KEY, v text, u {declared}); INSERT INTO t VALUES
        (1, 'old', '2024-01-01'), (2, 'old', '2024-01-02'),
        (50, 'old', '2024-01-09'), (100, 'old', '2024-01-03')""")
    options = ("--cursor", cursor, "--lookback", "0", "--timezone", "UTC", "--max-rows", "2")
    extractor = IncrementalExtractor(sh, db.url, "--table", "t", *options)
    assert extractor.sync().ids == [1, 2]
    for number in (1, 100):
        db.sql(f"UPDATE t SET v = 'new', u = CURRENT_TIMESTAMP(6) WHERE id = {number}")
    assert (extractor.sync().ids, extractor.position.get("more")) == ([50, 100], None)
    assert extractor.sync().ids == [1, 100]
    assert extractor.copy == {1: "new", 2: "old", 50: "old", 100: "new"}


def test_a_backfill_keeps_its_since_and_can_be_finished_in_one_run(sh, db):
    create_table(db, "composite")
    extractor = IncrementalExtractor(sh, db.url, "--table", "t", "--cursor", "n", "--since", "101")
    assert extractor.sync("--max-rows", "10").ids == list(range(101, 111))
    assert [extractor.sync().ids, extractor.sync().ids] == [list(range(111, 201)), []]


def test_a_key_in_the_state_is_never_parsed_as_sql(sh, db):
    create_table(db, "skewed")
    extractor = IncrementalExtractor(sh, db.url, "--table", "t", "--max-rows", "5")
    extractor.sync()
    extractor.position["batch"]["after"] = ["0' OR '1' = '1"]
    extractor.get_extract_error()


def test_without_state_max_rows_takes_a_sample(sh, db):
    create_table(db, "skewed")
    stream = extract(sh, db.url, "--query", "SELECT n FROM t", "--max-rows", "3")
    assert (len(stream.rows), stream.begin["scope"]) == (3, "filtered")
    assert "needs a primary key" in IncrementalExtractor(
        sh, db.url, "--table", "v", "--max-rows", "3"
    ).get_extract_error(status=2)


@pytest.mark.parametrize("watcher", ["terminal", "digdag", "cron"])
def test_progress_shows_on_a_terminal_and_under_digdag(sh, pg, watcher):
    pg.sql("CREATE TABLE t AS SELECT repeat('x', 1000) FROM generate_series(1, 9000); ANALYZE t")
    pipe = "db-extract $PG_URL --table t | { sleep 2.3; cat >/dev/null; }"
    if watcher == "terminal":
        shown = sh(["script", "-qec", pipe, "/dev/null"], env={"TERM": "xterm"}).stdout
        assert "\n" not in shown
    else:
        shown = sh(pipe, env={"session_uuid": "x"} if watcher == "digdag" else {}).stderr
    found = re.search(r"public\.t: \d+ rows, \d+ a second, about 0:\d\d:\d\d left", shown)
    assert bool(found) == (watcher != "cron")


def test_too_few_connections_for_the_workers_fail_with_a_hint(sh, pg):
    pg.sql("CREATE TABLE t AS SELECT generate_series(1, 9000)")
    user = pg.create_user("pw")
    pg.sql(f"ALTER USER {user} CONNECTION LIMIT 2")
    message = get_extract_error(
        sh, pg.build_url(user, "pw"), "--table", "t", "--jobs", "4", status=75
    )
    assert "--jobs 4 takes 5 connections" in message
