"""A source clock that is set back hides no write."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from helpers.extracting import IncrementalExtractor

HOUR = 3600 * 10**6


def insert_row(db, row_id, minutes_ago, declared="timestamp"):
    time = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    value = int(time.timestamp()) if declared == "bigint" else f"'{time:%Y-%m-%d %H:%M:%S}'"
    db.sql(f"INSERT INTO c VALUES ({row_id}, 'v', {value})")


def start_extractor(sh, db, *options, declared="timestamp"):
    column_type = "datetime" if (db.kind, declared) == ("mysql", "timestamp") else declared
    db.sql(f"CREATE TABLE c (id int PRIMARY KEY, v text, u {column_type})")
    insert_row(db, 1, 600, declared)
    insert_row(db, 2, 10, declared)
    extractor = IncrementalExtractor(
        sh, db.url, "--table", "c", "--cursor", "u", "--timezone", "UTC", *options
    )
    assert extractor.sync().ids == [1, 2]
    return extractor


def simulate_step(extractor, is_clock_shared=False):
    """As if the last run was an hour ago, with a source clock that was an hour fast."""
    clock = extractor.position["clock"]
    if is_clock_shared:
        clock["uptime"] -= HOUR
    else:
        clock["local"] -= HOUR
        clock["boot_id"] = "another machine"


@pytest.mark.parametrize(
    ("is_clock_shared", "declared"), [(False, "timestamp"), (True, "timestamp"), (False, "bigint")]
)
def test_a_step_is_found_after_the_clock_has_passed_the_position(sh, db, is_clock_shared, declared):
    extractor = start_extractor(sh, db, declared=declared)
    simulate_step(extractor, is_clock_shared)
    insert_row(db, 3, 50, declared)
    stream = extractor.sync()
    assert stream.ids == [2, 3]
    assert "clock was set back" in stream.stderr
    assert "clock" not in extractor.sync().stderr


def test_settled_refuses_after_a_step_and_its_hint_resends_the_rows(sh, db):
    extractor = start_extractor(sh, db, "--settled")
    simulate_step(extractor)
    insert_row(db, 3, 50)
    [restart] = re.findall(r"state-put --set '(.*)'", extractor.get_extract_error())
    extractor.position |= {"value": restart, "reread": True}
    assert [extractor.sync().ids, extractor.sync().ids] == [[2, 3], []]


def test_a_position_without_a_clock_record_continues_or_is_rewound_from_the_future(sh, pg):
    extractor = start_extractor(sh, pg)
    del extractor.position["clock"]
    assert extractor.sync().ids == []
    del extractor.position["clock"]
    extractor.position["value"] = f"{datetime.now(UTC) + timedelta(minutes=5):%F %T}"
    insert_row(pg, 3, 0)
    assert 3 in extractor.sync().ids


@pytest.mark.parametrize("options", [(), ("--settled",)])
def test_a_fast_source_clock_does_not_move_the_position_past_ours(sh, pg, options):
    pg.sql("""ALTER FUNCTION pg_catalog.clock_timestamp() RENAME TO real_clock;
        CREATE TABLE public.skew AS SELECT interval '1 hour' AS amount;
        CREATE FUNCTION pg_catalog.clock_timestamp() RETURNS timestamptz LANGUAGE sql
        AS 'SELECT pg_catalog.real_clock() + amount FROM public.skew'""")
    extractor = start_extractor(sh, pg, *options)
    insert_row(pg, 3, -30)
    extractor.sync()
    pg.sql("UPDATE skew SET amount = '0'")
    insert_row(pg, 4, 6)
    assert 4 in extractor.sync().ids


@pytest.mark.parametrize("option", ["--exclude=u", "--mask=u=null"])
def test_a_redacted_time_cursor_stays_out_of_the_position(sh, pg, option):
    extractor = start_extractor(sh, pg, option)
    assert extractor.position["value"] > str(pg.value("SELECT max(u) + '1 min' FROM c"))
    assert extractor.sync().ids == []
    insert_row(pg, 3, 1)
    assert extractor.sync().ids == [3]
