"""diffsync --config and --print-config."""

import random

import pytest

from helpers.syncing import SYNC, only_postgres

pytestmark = [only_postgres, pytest.mark.usefixtures("shop")]
HEAD = "destination: {dataset}\nstate: state\n"
TABLES = """tables:
  "no*": {skip: true}
  "*":
    exclude: [updated_at]
  users:
    mask: {email: "null"}
  totals: {key: [id]}
"""
RUN = 'diffsync "$DB" --config c.yaml'


def write_config(sh, text, encode=str.encode):
    (sh.dir / "c.yaml").write_bytes(encode(HEAD.format(dataset=sh.env["DATASET"]) + text))


def test_entries_combine_and_a_named_view_is_synced(sh, shop, bq):
    shop.sql("CREATE VIEW totals AS SELECT id FROM users; CREATE VIEW unnamed AS SELECT 1 AS a")
    write_config(sh, TABLES)
    sh(RUN)
    assert bq.list_tables() == ["plans", "totals", "users"]
    assert "updated_at" not in bq.columns("users")
    assert bq.rows("users", "email") == [(None,)] * 3


def test_layout_and_line_ends_make_no_difference(sh, shop):
    shop.sql("CREATE VIEW totals AS SELECT id FROM users")
    write_config(sh, TABLES)
    expected = sh(f"{RUN} --print").stdout
    flow = (
        'tables: {"no*": {skip: yes}, "*": {exclude: updated_at},'
        ' users: {mask: ["email=null"]}, totals: {key: id}}\n'
    )
    rng = random.Random(15)
    for _ in range(12):
        lines = rng.choice([TABLES, flow]).splitlines()
        text = "".join(line + rng.choice(["", "  ", " # note", "\n"]) + "\n" for line in lines)
        line_end = rng.choice(["\n", "\r\n"])
        encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16"])
        write_config(sh, text, lambda t, end=line_end, e=encoding: t.replace("\n", end).encode(e))
        assert sh(f"{RUN} --print").stdout == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("job: 2", "c.yaml:3: unknown key 'job'; the nearest valid key is 'jobs'"),
        ("tables:\n  users:\n    exlude: [email]", "c.yaml:5: unknown key 'exlude'; the nearest"),
        ("tables:\n  user: {skip: true}", "c.yaml:4: there is no table or view 'user'"),
        ('tables:\n  "*": {exclude: [emial]}', "has a column 'emial'"),
        ("tables:\n  users: {}\n  users: {}", "c.yaml:5: key 'users' is given twice"),
        ("tables:\n\tusers: {}", "c.yaml:4: "),
    ],
)
def test_a_mistake_is_located_and_nothing_is_synced(sh, bq, text, message):
    write_config(sh, text)
    result = sh.fails(RUN)
    assert (result.status, message in result.stderr, bq.list_tables()) == (2, True, []), result


def test_a_printed_config_gives_the_same_pipelines(sh, shop):
    command = f"{SYNC} --exclude plans --options '--timezone Asia/Tokyo'"
    sh(f"{command} --print-config >c.yaml")
    assert shop.server.password not in (sh.dir / "c.yaml").read_text()
    assert sh(f"{RUN} --print").stdout == sh(f"{command} --print").stdout


def test_parquet_uploads_give_the_same_rows(sh, bq):
    write_config(sh, "format: parquet")
    assert "to-ndjson" not in sh(f"{RUN} --print").stdout
    sh(f"{RUN}; {RUN} users --check")
    assert bq.rows("users", "id, email") == [(1, "a"), (2, "b"), (3, "c")]
