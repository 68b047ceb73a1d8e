"""The options of db-extract that a sync of a whole database relies on."""

import json
from datetime import datetime, timedelta

import pytest

from helpers.extracting import IncrementalExtractor, extract, get_extract_error


def get_time_type(db):
    return "timestamptz" if db.kind == "postgres" else "timestamp(6) NULL"


def get_settled_time(extractor):
    return datetime.fromisoformat(extractor.position["settled_until"])


def test_only_leaves_out_inheritance_children_but_not_partitions_and_keeps_the_state(sh, pg):
    pg.sql("""CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE child () INHERITS (t);
        CREATE TABLE root (id int) PARTITION BY RANGE (id);
        CREATE TABLE part PARTITION OF root DEFAULT; INSERT INTO root VALUES (7)""")
    extractor = IncrementalExtractor(sh, pg.url, "--table=t", "--cursor=xmin")
    extractor.sync()
    pg.sql("INSERT INTO t VALUES (1, 1); INSERT INTO child VALUES (2, 2)")
    assert extractor.sync("--only").ids == [1]
    assert extract(sh, pg.url, "--table=t").ids == [1, 2]
    assert extract(sh, pg.url, "--table=root", "--only").ids == [7]


def test_source_id_is_appended_to_the_rows_and_the_key(sh, db):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 5), (2, 6);
        CREATE TABLE taken (_source_id int)""")
    stream = extract(sh, db.url, "--table=t", "--source-id=eu-1")
    assert sorted(stream.rows) == [("1", "5", "eu-1"), ("2", "6", "eu-1")]
    assert (stream.names[-1], stream.types[-1]) == ("_source_id", "string")
    assert stream.begin["key"] == ["id", "_source_id"]
    assert [stream.begin[feature] for feature in stream.begin["requires"]] == ["eu-1"]
    keyless = extract(sh, db.url, "--query=SELECT 1 AS n", "--source-id=a")
    assert keyless.rows == [("1", "a")] and not keyless.begin.get("key")
    extractor = IncrementalExtractor(sh, db.url, "--table=t", "--cursor=id + 0", "--max-rows=1")
    assert extractor.sync("--source-id=a").rows == [("1", "5", "a")]
    assert "another --source-id" in extractor.get_extract_error("--source-id=b")
    assert "not 'a'b'" in sh.fails(["db-extract", db.url, "--table=t", "--source-id=a'b"]).stderr
    error = get_extract_error(sh, db.url, "--table=taken", "--source-id=a", status=2)
    assert "already has" in error


def test_settled_until_precedes_a_row_that_is_held_back(sh, db):
    db.sql(f"""CREATE TABLE t (id int PRIMARY KEY, at {get_time_type(db)});
        INSERT INTO t VALUES (1, now() - INTERVAL '3' HOUR), (2, now() - INTERVAL '1' HOUR)""")
    times = sorted(map(datetime.fromisoformat, extract(sh, db.url, "--table=t").values))
    extractor = IncrementalExtractor(sh, db.url, "--table=t", "--cursor=at", "--settled")
    assert extractor.sync("--lookback=2h").ids == [1]
    assert times[0] < get_settled_time(extractor) < times[1]
    assert extractor.sync().ids == [2]
    assert get_settled_time(extractor) > times[1] + timedelta(minutes=50)


def test_settled_until_stays_while_an_integer_cursor_holds_rows_back(sh, pg):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)")
    extractor = IncrementalExtractor(sh, pg.url, "--table=t", "--cursor=id", "--settled")
    assert extractor.sync().ids == [1]
    before = get_settled_time(extractor)
    assert before.year > 1970
    pg.sql("INSERT INTO t VALUES (2, 2)")
    assert extractor.sync("--lookback=1h").ids == []
    assert get_settled_time(extractor) == before


def test_a_coalesce_cursor_from_db_tables_finds_inserts_and_updates_by_the_index(sh, db):
    time = get_time_type(db)
    db.sql(f"""CREATE TABLE t (id int PRIMARY KEY, created_at {time}, updated_at {time});
        CREATE INDEX by_time ON t (updated_at);
        INSERT INTO t VALUES (1, '2020-01-01', NULL), (2, '2024-01-01', NULL), (3, NULL, NULL),
            (4, '2020-01-01', '2024-01-01'), (5, '2024-01-01', '2020-01-01')""")
    cursor = sh("db-tables $DB --inspect").json()["update_cursor"]
    options = "--table=t", "--cursor", cursor, "--since=2022-01-01"
    assert extract(sh, db.url, *options).ids == [2, 3, 4]
    if db.kind == "postgres":
        log = extract(sh, db.url, *options, "--dry-run").stderr
        query = log.split("would run: ")[1].splitlines()[0]
        db.sql("SET enable_seqscan = off")
        assert "by_time" in str(db.sql(f"EXPLAIN {query}"))


@pytest.mark.parametrize(
    "change",
    ["DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, at)", "ALTER at TYPE date USING '2024-01-01'"],
)
def test_a_changed_key_or_cursor_type_has_the_reason_needs_resync(sh, pg, change):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, at int); INSERT INTO t VALUES (1, 1)")
    extractor = IncrementalExtractor(sh, pg.url, "--table=t", "--cursor=at")
    extractor.sync()
    pg.sql(f"ALTER TABLE t {change}")
    log = extractor.get_extract_error("--log-format=json")
    assert json.loads(log.splitlines()[-1])["reason"] == "needs_resync"


def test_a_locked_table_fails_after_the_lock_timeout(sh, db):
    db.sql("CREATE TABLE t (id int)")
    db.connect().sql("BEGIN; LOCK t" if db.kind == "postgres" else "LOCK TABLES t WRITE")
    error = get_extract_error(sh, db.url, "--table=t", "--lock-timeout=100ms", status=75)
    assert "another session has locked the table" in error
