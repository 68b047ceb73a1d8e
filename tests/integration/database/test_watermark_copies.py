"""The watermark on replicas and other copies, and PostgreSQL's xmin."""

import re

import pytest

from helpers.extracting import IncrementalExtractor
from helpers.services.mysql import Mysql, Replica
from helpers.services.postgres import Postgres, Standby

TABLE = "CREATE TABLE c (id int PRIMARY KEY, v text, u timestamptz)"
XMIN = ("--table", "c", "--cursor", "xmin")


def test_a_lagging_standby_is_rejected_until_bounded_and_then_misses_nothing(sh, start):
    primary = start(Postgres())
    db = primary.create_database()
    db.sql(f"{TABLE}; INSERT INTO c VALUES (1, 'old', '2024-01-01')")
    standby = start(Standby(primary))
    db.sql("INSERT INTO c VALUES (2, 'ahead', now() + interval '1 s')")
    standby.catch_up()
    extractor = IncrementalExtractor(sh, db.on(standby).url, "--table", "c", "--cursor", "u")
    message = extractor.get_extract_error()
    assert all(
        expected_text in message for expected_text in ("standby", "--lookback 1h", "--cursor xmin")
    )

    standby.sql("SELECT pg_wal_replay_pause()")
    db.sql("INSERT INTO c VALUES (3, 'lagging', now())")
    db.sql("SELECT pg_sleep(1.2)")  # by any clock, row 2 has now settled
    assert extractor.sync("--lookback", "0").ids == [1, 2]
    standby.sql("SELECT pg_wal_replay_resume()")
    standby.catch_up()
    assert extractor.sync("--lookback", "0").ids == [2, 3]

    by_xmin = IncrementalExtractor(sh, db.on(standby).url, *XMIN)
    slow = db.connect()
    slow.sql("BEGIN; INSERT INTO c VALUES (4, 'slow')")
    db.sql("INSERT INTO c VALUES (5, 'fast')")
    standby.catch_up()
    by_xmin.sync()
    slow.sql("COMMIT")
    standby.catch_up()
    assert [by_xmin.sync().ids, by_xmin.sync().ids] == [[4, 5], []]


def test_a_repair_from_a_lagging_standby_spares_rows_that_a_later_sync_added(sh, start, bq):
    primary = start(Postgres())
    db = primary.create_database()
    standby = start(Standby(primary))
    db.sql(f"{TABLE}; INSERT INTO c SELECT generate_series(1, 9)")
    standby.catch_up()
    standby.sql("SELECT pg_wal_replay_pause()")
    db.sql("INSERT INTO c VALUES (10)")
    load = "to-ndjson | gzip-chunk | bq-load $DATASET.c | bq-merge"
    sh(f"db-extract {db.url} --table c | {load}")
    sh(f"db-extract {db.on(standby).url} --table c | bq-diff $DATASET.c | {load}")
    assert len(bq.rows("c")) == 10


@pytest.mark.mysql
def test_a_lagging_mysql_replica_goes_by_its_rows_and_not_by_the_clock(sh, start):
    primary = start(Mysql())
    replica = start(Replica(primary))
    db = primary.create_database()
    db.sql("""CREATE TABLE c (id int PRIMARY KEY, v text, u timestamp NULL);
        INSERT INTO c VALUES (1, 'a', NOW() - INTERVAL 2 DAY), (2, 'b', NOW() - INTERVAL 1 DAY),
        (3, 'future', '2037-01-01')""")
    replica.catch_up()
    extractor = IncrementalExtractor(sh, db.on(replica).url, "--table", "c", "--cursor", "u")
    assert "replica" in extractor.get_extract_error()
    replica.sql("SET GLOBAL read_only = 0")
    assert "replica" in extractor.get_extract_error()
    extractor.sync("--lookback", "10m")
    # It committed a day ago on the primary, just behind row 2, and arrives only now.
    db.sql("INSERT INTO c SELECT 4, 'late', u - INTERVAL 1 MINUTE FROM c WHERE id = 2")
    replica.catch_up()
    assert extractor.sync("--lookback", "10m").ids == [2, 3, 4]
    by_id = IncrementalExtractor(
        sh, db.on(replica).url, "--table", "c", "--cursor", "id", "--lookback", "1h"
    )
    assert "use a time cursor" in by_id.get_extract_error()


@pytest.mark.mysql
def test_a_repair_from_a_mysql_replica_is_rejected_until_its_lag_is_bounded(sh, start, bq):
    primary = start(Mysql())
    replica = start(Replica(primary))
    db = primary.create_database()
    db.sql("CREATE TABLE c (id int PRIMARY KEY, v text); CREATE TABLE other (id int)")
    db.sql("INSERT INTO c (id) VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9)")
    reader = db.on(replica).build_url(db.create_user("pw"), "pw")
    replica.catch_up()
    load = "to-ndjson | gzip-chunk | bq-load $DATASET.c | bq-merge"

    def repair(url, options="", **expected):
        return sh(f"db-extract {url} --table c {options} | bq-diff $DATASET.c | {load}", **expected)

    with replica.connect(db.name) as blocker:
        blocker.sql("LOCK TABLES other READ")
        db.sql("INSERT INTO other VALUES (1); INSERT INTO c (id) VALUES (10)")
        sh(f"db-extract {db.url} --table c | {load}")
        for url in (db.on(replica).url, reader):
            assert "--lookback 1h" in repair(url, check=False).stderr
            assert len(bq.rows("c")) == 10
        repair(reader, "--lookback 1h")
        assert len(bq.rows("c")) == 10


def test_a_materialized_view_lags_like_a_replica_even_under_a_view(sh, pg):
    pg.sql(f"{TABLE}; CREATE MATERIALIZED VIEW m AS TABLE c; CREATE VIEW v AS TABLE m")
    assert (
        "m is a materialized view"
        in IncrementalExtractor(sh, pg.url, "--table", "v", "--cursor", "u").get_extract_error()
    )


def test_xmin_sees_every_write_and_late_commits(sh, pg):
    pg.sql(f"{TABLE}; INSERT INTO c VALUES (1, 'a'), (2, 'b')")
    extractor = IncrementalExtractor(sh, pg.build_url(pg.create_user("pw"), "pw"), *XMIN)
    assert [extractor.sync().ids, extractor.sync().ids] == [[1, 2], []]
    slow = pg.connect()
    slow.sql("BEGIN; SAVEPOINT s; INSERT INTO c VALUES (3, 'slow')")
    pg.sql("UPDATE c SET v = 'new' WHERE id = 1")
    assert extractor.sync().ids == [1]
    slow.sql("COMMIT")
    pg.sql("VACUUM FREEZE c")
    assert [extractor.sync().ids, extractor.sync().ids] == [[1, 3], []]


def test_xmin_reads_all_of_a_newly_attached_partition(sh, pg):
    pg.sql("""CREATE TABLE c (id int, v text) PARTITION BY LIST (id);
        CREATE TABLE one PARTITION OF c FOR VALUES IN (1); INSERT INTO c VALUES (1, 'a');
        CREATE TABLE two (LIKE c); INSERT INTO two VALUES (2, 'b')""")
    extractor = IncrementalExtractor(sh, pg.url, *XMIN)
    extractor.sync()
    pg.sql("ALTER TABLE c ATTACH PARTITION two FOR VALUES IN (2)")
    assert [extractor.sync().ids, extractor.sync().ids] == [[2], []]


def test_xmin_crosses_wraparound(sh, start):
    db = start(Postgres(next_xid=2**32 - 20)).create_database()
    db.sql(f"{TABLE}; INSERT INTO c VALUES (0, 'before')")
    extractor = IncrementalExtractor(sh, db.url, *XMIN)
    extractor.sync()
    for number in range(1, 30):
        db.sql(f"INSERT INTO c VALUES ({number}, 'v')")
        assert extractor.sync().ids == [number]
    assert int(extractor.position["value"]) > 2**32
    db.sql("VACUUM FREEZE c")
    assert len(IncrementalExtractor(sh, db.url, *XMIN).sync().rows) == 30

    extractor.position["value"] = "5"  # after an outage of four billion transactions
    assert len(extractor.sync().rows) == 30
    extractor.position["value"] = str(2**40)
    assert "restored" in extractor.get_extract_error()


def test_xmin_reads_every_row_again_after_a_restore(sh, start):
    primary = start(Postgres())
    db = primary.create_database()
    db.sql(f"{TABLE}; INSERT INTO c VALUES (1, 'backed up')")
    reader = db.create_user("pw")
    restored = start(Standby(primary))
    restored.catch_up()
    restored.sql("SELECT pg_promote()")
    restored.sql("CHECKPOINT")
    for number in range(2, 6):
        db.sql(f"INSERT INTO c VALUES ({number}, 'lost')")
    extractor = IncrementalExtractor(sh, db.build_url(reader, "pw"), *XMIN)
    extractor.sync()
    with restored.connect(db.name) as session:
        for number in range(10, 20):
            session.sql(f"INSERT INTO c VALUES ({number}, 'reuses a transaction id')")
    extractor.url = db.on(restored).build_url(reader, "pw")
    assert [extractor.sync().ids, extractor.sync().ids] == [[1, *range(10, 20)], []]


@pytest.mark.compat
def test_an_unvalidated_not_null_constraint_hides_no_row(sh, start):
    db = start(Postgres(version_18=True)).create_database()
    db.sql("""CREATE TABLE c (id int, k int, u timestamptz);
        INSERT INTO c VALUES (1, 1, '2024-01-01'), (2, 2, '2024-01-02'), (3, 3, '2024-01-03'),
        (4, NULL, NULL);
        ALTER TABLE c ADD NOT NULL k NOT VALID, ADD NOT NULL u NOT VALID""")
    by_time = IncrementalExtractor(sh, db.url, "--table", "c", "--cursor", "u")
    assert by_time.sync("--since", "2024-01-03").ids == [3, 4]
    assert "cursor is not set" in by_time.get_extract_error("--settled")
    by_key = IncrementalExtractor(sh, db.url, "--table", "c", "--key", "k", "--max-rows", "2")
    assert sorted(by_key.sync().ids + by_key.sync().ids) == [1, 2, 3, 4]


def test_the_suggested_grant_works_for_a_managed_services_administrator(sh, pg):
    pg.sql(TABLE)
    reader, administrator = pg.create_user("pw"), pg.create_user("pw")
    pg.sql(f"GRANT pg_monitor TO {administrator} WITH ADMIN OPTION")
    extractor = IncrementalExtractor(
        sh, pg.build_url(reader, "pw"), "--table", "c", "--cursor", "u"
    )
    [grant] = re.findall("GRANT .*;", extractor.get_extract_error())
    pg.sql(f"SET ROLE {administrator}; {grant} RESET ROLE")
    assert extractor.sync().rows == []


def test_xmin_needs_a_postgres_table(sh, db):
    db.sql("CREATE VIEW c AS SELECT 1 AS id")
    assert "needs a PostgreSQL table" in IncrementalExtractor(sh, db.url, *XMIN).get_extract_error(
        status=2
    )
