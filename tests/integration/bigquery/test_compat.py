"""Google's own bq reads what the pipeline loaded."""

import json

import pytest

from helpers.services.google_bq import bq_command, get_bq_environment

pytestmark = pytest.mark.compat


@pytest.fixture
def google_bq(bq, sh):
    """Runs bq, pointed at the emulator, and returns its JSON output."""
    command, env = bq_command(sh.env), get_bq_environment()
    return lambda *arguments: json.loads(sh([*command, *arguments], env=env).stdout)


def test_bq_reads_a_synced_table(pg, bq, sh, google_bq):
    pg.sql("""
        CREATE TABLE users (id bigint PRIMARY KEY, name text, balance numeric(20,2), born date);
        INSERT INTO users VALUES (9007199254740993, '鈴木', 123456789012345678.91, '1999-12-31'),
                                 (1, NULL, NULL, NULL)""")
    sh("""db-extract "$PG_URL" --table users | to-ndjson | gzip-chunk |
          bq-load "$DATASET.users" | bq-merge""")

    assert [table["tableReference"]["tableId"] for table in google_bq("ls", bq.name)] == ["users"]
    types = {f["name"]: f["type"] for f in google_bq("show", "--schema", f"{bq.name}.users")}
    assert (types["id"], types["balance"], types["born"]) == ("INTEGER", "NUMERIC", "DATE")
    query = f"SELECT id, name, balance, born FROM {bq.name}.users ORDER BY id"
    assert google_bq("query", "--nouse_legacy_sql", query) == [
        {"id": "1", "name": None, "balance": None, "born": None},
        {
            "id": "9007199254740993",
            "name": "鈴木",
            "balance": "123456789012345678.91",
            "born": "1999-12-31",
        },
    ]
