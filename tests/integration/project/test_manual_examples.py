"""Every example of the README and the manual, run as written on the shop.

An example's outcome is the one function below whose pattern it matches. The function prepares
what the example takes for granted, calls `run`, and looks at the effect.
"""

import re
from datetime import UTC, datetime

import pyarrow.parquet
import pytest
from test_manual import TOOLS

from emulators.gcp.control import Control
from helpers.manual import list_blocks, parse_markdown_blocks, parse_mdoc_blocks
from helpers.services.paths import ROOT
from helpers.shop import Shop, populate_aws

CALLS_A_TOOL = re.compile(rf"(^|[|;&(]|sudo)\s*({'|'.join(TOOLS)})(\s|$)", re.M)
# These install software, run the tests or need Google.
NEEDS_THE_OUTSIDE = re.compile(r"(make|sudo|scripts/setup|gcloud)\s")
BLOCKS = list_blocks()
OUTCOMES = {}


def is_runnable(block):
    excused = block.is_sample or NEEDS_THE_OUTSIDE.match(block.text)
    return bool(CALLS_A_TOOL.search(block.text)) or not excused


def find_outcomes(block):
    line = " ".join(block.text.split())
    return [function for pattern, function in OUTCOMES.items() if re.search(pattern, line)]


def register_outcome(pattern):
    return lambda function: OUTCOMES.setdefault(pattern, function)


# BigQuery


@register_outcome(r"^state-get .* --table users .*bq-merge")
def check_changes_arrive_and_position_moves(shop, run):
    run()
    shop.change_users()
    assert run().json()["rows"] == 1
    assert shop.select_column("users", "email") == ["u1", "new", "u3"]


@register_outcome(r"--table users \| bq-diff [\w.-]+ \||^diffsync .* --repair$")
def check_repair_makes_table_equal(shop, run):
    shop.sync_users()
    shop.pg.sql("UPDATE users SET email = 'new' WHERE id = 2; DELETE FROM users WHERE id = 3")
    run()
    assert shop.select_column("users", "email") == ["u1", "new"]


@register_outcome(r"--soft-delete deleted_at$")
def check_only_delete_is_soft_deleted(shop, run):
    shop.sync_users()
    shop.change_users()
    run()
    assert shop.select_column("users", "IF(deleted_at IS NULL, email, 'gone')") == [
        "u1",
        "u2",
        "gone",
    ]


@register_outcome(r"users.* --check")
def check_audit_passes_until_row_is_deleted(shop, run):
    shop.sync_users()
    assert "rows in the table: 3" in run().lines
    shop.pg.sql("DELETE FROM users WHERE id = 3")
    result = run(check=False)
    assert (result.status, "deleted: 1" in result.lines) == (5, True)


@register_outcome(r"--check --target-where 'id < 5000000'")
def check_audit_ignores_rows_out_of_its_range(shop, run):
    shop.sh(
        'db-extract "$DB" --table events | to-ndjson | gzip-chunk | bq-load shop.events | bq-merge'
    )
    shop.pg.sql("INSERT INTO events VALUES (5000000)")
    assert "rows in the source: 3" in run().lines


@register_outcome(r"--table (users|plans) \|.* --mode replace$")
def check_table_is_replaced(shop, run):
    table = run().json()["target"]["name"].rpartition(".")[2]
    assert shop.select_column(table) == {"users": [1, 2, 3], "plans": [1]}[table]


@register_outcome(r"orders\$20240131")
def check_one_partition_is_replaced(shop, run):
    shop.sh("""db-extract "$DB" --table orders | to-ndjson | gzip-chunk |
        bq-load shop.orders --mode replace --partition-by day""")
    shop.pg.sql("UPDATE orders SET id = id + 10")
    run()
    assert shop.select_column("orders") == [1, 12]


@register_outcome(r"--table events .*--mode append")
def check_each_event_arrives_once(shop, run):
    run()
    shop.pg.sql("INSERT INTO events DEFAULT VALUES")
    run()
    assert shop.select_column("events") == [1, 2, 3, 4]


@register_outcome(r"^bq-merge --from shop.diff ")
def check_table_that_embulk_loaded_is_merged(shop, run):
    load = 'db-extract "$DB" --table users | to-ndjson | gzip-chunk | bq-load --mode replace'
    shop.sh(f"{load} shop.users")
    shop.change_users()
    shop.sh(f"{load} shop.diff")
    run()
    assert shop.select_column("users", "email") == ["u1", "new", "u3"]


@register_outcome(r"diffsync (\S+ )?my-project\.\w+ --")
def check_every_table_is_synced(shop, run):
    names = sorted(receipt["target"]["name"] for receipt in run().records())
    tables = [name.split(".")[1:] for name in names]
    counts = {table: len(shop.select_column(table, dataset=dataset)) for dataset, table in tables}
    assert counts == {"events": 3, "orders": 2, "plans": 1, "stats": 2, "users": 3}


# State


@register_outcome(r"^state-put .* --(set|reset)")
def check_next_sync_sends_rows_again(shop, run):
    shop.sync_users()
    run()
    assert shop.sync_users()["rows"] == 3


@register_outcome(r"--field saved$")
def check_time_of_last_sync_is_shown(shop, run):
    started = shop.sync_users()["started"]
    saved = datetime.fromisoformat(run().stdout.strip())
    assert datetime.fromisoformat(started) <= saved <= datetime.now(UTC)


# The lake


@register_outcome(r"--table stats .*glue-register")
def check_days_become_partitions(shop, run):
    result = run()
    days = {2: "2024-01-31"} if "--where" in result.script else {1: "2024-01-30", 2: "2024-01-31"}
    assert shop.read_lake_ids("stats/dt=") == list(days)
    assert shop.list_partitions("analytics", "stats") == list(days.values())


@register_outcome(r"^diffsync .*--glue shop$")
def check_matching_tables_are_registered(shop, run):
    run()
    tables = shop.glue.get_tables(DatabaseName="shop")["TableList"]
    assert ([table["Name"] for table in tables], shop.read_lake_ids("shop/")) == (
        ["orders"],
        [1, 2],
    )


@register_outcome(r"^glue-register logs.clicks --scan")
def check_scan_finds_each_hour(shop, run):
    run()
    old, _recent = shop.list_partitions("logs", "clicks")
    assert old == "2024/01/31/20"


@register_outcome(r"lake-cat s3://logs/firehose/")
def check_each_log_record_arrives_once(shop, run):
    run()
    run()
    assert shop.read_lake_ids("logs/dt=2024-01-31/") == [1]


# DynamoDB and JSON


@register_outcome(r"^ddb-scan .*bq-merge$")
def check_items_reach_bigquery(shop, run):
    run()
    assert shop.select_column("users", "email") == ["d1", "d2"]


@register_outcome(r"select\(\.active\).* from-ndjson$")
def check_active_items_become_rows(shop, run):
    assert run().lines[1:-1] == ["1\td1\ttrue"]


@register_outcome(r"select\(\.active\).* s3://lake/users/$")
def check_active_items_reach_lake(shop, run):
    run()
    assert shop.read_lake_ids("users/") == [1]


@register_outcome(r"ddb-to-json \| jq \.$")
def check_items_lose_their_types(shop, run):
    assert re.findall(r'"email": "(\w+)"', run().stdout) == ["d1", "d2"]


@register_outcome(r"^from-ndjson --print-schema")
def check_mondays_types_hold_on_tuesday(shop, run):
    run()
    shop.sh("tar -xf users.tar")
    table = pyarrow.parquet.read_table(shop.sh.dir / "part-00000.parquet")
    assert (table["id"].to_pylist(), str(table["price"].type)) == ([2], "decimal128(38, 9)")


# Local output


@register_outcome(r"--since 1d \| to-ndjson --plain$")
def check_only_recent_rows_are_shown(shop, run):
    shop.change_users()
    assert [record["email"] for record in run().records()] == ["new"]


@register_outcome(r"jq \.email$")
def check_addresses_are_shown(shop, run):
    assert run().records() == ["u1", "u2", "u3"]


@register_outcome(r"--table orders .*tar -x$")
def check_directories_are_days_in_tokyo(shop, run):
    run()
    assert shop.sh("dirname dt=*/*.parquet").lines == ["dt=2024-01-31", "dt=2024-02-01"]


@register_outcome(r"<log.ndjson \| tar -x$")
def check_directories_are_hours_in_tokyo(shop, run):
    run()
    assert shop.sh("zcat dt=2024-02-01/hour=05/*").json()["id"] == 1


@register_outcome(r"^psql .*GRANT")
def check_grants_are_all_that_sync_needs(shop, run):
    server = shop.mysql_server()
    with server.create_database("shop") as mysql:
        mysql.sql("CREATE TABLE users (id int PRIMARY KEY, updated_at timestamp)")
        mysql.sql("INSERT INTO users VALUES (1, '2024-01-31'); CREATE USER sync IDENTIFIED BY 'pw'")
        shop.pg.sql("CREATE USER sync PASSWORD 'pw'")
        try:
            shop.sh(f"cp {server.write_client_file('shop')} ~/.my.cnf")
            run()
            for db, count in ((shop.pg, 3), (mysql, 1)):
                read = f"db-extract {db.build_url('sync', 'pw')} --table users --cursor updated_at"
                assert shop.sh(f"state-get s | {read} --state -").json()["rows"] == count
        finally:
            mysql.sql("DROP USER sync")
            shop.pg.sql("DROP OWNED BY sync; DROP USER sync")


# Embulk


@register_outcome(r"^from-embulk .* sh users.sh$")
def check_configs_window_is_merged(shop, run):
    shop.change_users()
    run()
    assert shop.select_column("users", "email") == ["new"]


@register_outcome(r"^from-embulk .*--skip in.where")
def check_position_replaces_window(shop, run):
    shop.sh(["sh"], stdin=run().data)
    assert shop.select_column("users") == [1, 2, 3]
    assert shop.get_position("gs://ops/state/users") == "2024-01-31T12:00:00Z"


@register_outcome(r"^from-embulk .*--config-diff")
def check_appending_goes_on_after_last_record(shop, run):
    shop.sh(["sh"], stdin=run().data)
    assert shop.select_column("events") == [2, 3]


@pytest.fixture(scope="session")
def _shared_names(emulator, minio, moto_server):
    Control.from_environment(emulator.environment()).create_bucket("ops")
    populate_aws(minio, moto_server)


@pytest.fixture
def shop(request, _shared_names, sh, pg, google, minio, moto_server):
    shop = Shop(sh, pg, google, minio, moto_server)
    shop.mysql_server = lambda: request.getfixturevalue("mysql_server")
    yield shop
    shop.close()


# Several pages have the same example, and once is enough.
EXAMPLES = {" ".join(block.text.split()): block for block in BLOCKS if is_runnable(block)}


@pytest.mark.parametrize("block", EXAMPLES.values(), ids=lambda block: block.location)
def test_example(shop, block):
    found = find_outcomes(block)
    assert len(found) == 1, f"one @outcome must match this example:\n{block.text}"
    results = []

    def run(**options):
        results.append(shop.sh(block.text, **options))
        return results[-1]

    found[0](shop, run)
    assert results, "its outcome did not run it"


def test_every_outcome_has_an_example():
    used = {function for block in EXAMPLES.values() for function in find_outcomes(block)}
    assert set(OUTCOMES.values()) == used


def test_the_make_targets_that_are_not_run_here_exist():
    rules = (ROOT / "Makefile").read_text() + (ROOT / "tests/checks.mk").read_text()
    text = "".join(block.text for block in BLOCKS)
    named = set(re.findall(r"^(?:sudo )?make ([a-z][\w-]*)", text, re.M))
    assert {"demo", "install"} <= named <= set(re.findall(r"^([\w-]+):", rules, re.M))


def test_no_way_of_writing_an_example_escapes():
    sample, call = "rows: 3\n", "state-get s\n"
    page = (
        f".Bd -unfilled\n{sample}.Ed\n.Bd -unfilled\n{call}.Ed\n.Dl unknown\n.Pp\n.Dl make test\n"
    )
    assert [is_runnable(block) for block in parse_mdoc_blocks("", page)] == [
        False,
        True,
        True,
        False,
    ]
    page = f"```text\n{sample}```\n```\nunknown\n```\n  ```sh\n  make\n  {call}  ```\n"
    assert [is_runnable(block) for block in parse_markdown_blocks("", page)] == [False, True, True]
    for page in ("Try `state-get s | jq`.", f"Try:\n\n    {call}"):
        with pytest.raises(AssertionError, match="fenced block"):
            parse_markdown_blocks("", page)
