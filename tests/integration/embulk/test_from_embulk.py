"""from-embulk: the scripts that it prints are run, or their arguments are recorded."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from helpers.loading import disable_rate_limits

IN = {"type": "postgresql", "host": "db", "user": "app", "database": "shop", "table": "t"}
OUT = {"type": "bigquery", "project": "p", "dataset": "d", "table": "t"}
TOOLS = ["state-get", "db-extract", "to-ndjson", "gzip-chunk", "bq-load", "bq-merge", "state-put"]


def write_config(sh, source=None, out=None, **sections):
    config = {"in": IN | (source or {}), "out": OUT | (out or {}), **sections}
    (sh.dir / "c.yml").write_text(yaml.safe_dump(config))


def get_connection_options(db):
    server = db.server
    kind = "postgresql" if db.kind == "postgres" else "mysql"
    return {"type": kind, "host": server.host, "port": server.port, "database": db.name} | {
        "user": server.superuser,
        "password": server.password,
    }


def run_translated_script(sh, db, bq, source, out, options="", zone="Asia/Tokyo"):
    disable_rate_limits(bq)
    write_config(
        sh, get_connection_options(db) | source, {"project": bq.project, "dataset": bq.name} | out
    )
    sh(f"from-embulk c.yml --timezone {zone} {options} >run.sh")
    sh.env |= dict.fromkeys(["PGPASSWORD", "MYSQL_PWD"], db.server.password)
    return sh("sh run.sh")


def record_arguments(sh, command, **env):
    """The arguments that /bin/sh gives to each tool."""
    script = sh(command, env=env).stdout
    recorders = "record() { name=$1; shift; printf '%s\\0' \"$@\" >$name.args; }\n"
    recorders += "".join(f"alias {tool}='record {tool}'\n" for tool in TOOLS)
    sh(["/bin/sh"], stdin=recorders + script, env=env)
    return {path.stem: path.read_text().split("\0")[:-1] for path in sh.dir.glob("*.args")}


def get_option_value(words, option):
    return words[words.index(option) + 1]


def test_a_window_of_changes_is_merged_into_a_table_with_embulks_types(sh, db, bq):
    time_type = "timestamp" if db.kind == "postgres" else "datetime"
    db.sql(f"CREATE TABLE t (id int PRIMARY KEY, price decimal(6,2), day date, seen {time_type})")
    db.sql("INSERT INTO t VALUES (1, 9, NULL, '2020-01-01'), (2, 2.5, '2021-03-04', '2021-03-04')")
    bq.query(f"""CREATE TABLE `{bq.table("t")}` AS SELECT id, 1.5 AS price,
        TIMESTAMP '2019-01-01' AS day, TIMESTAMP '2019-01-01' AS seen FROM UNNEST([1, 2]) AS id""")
    out = {"mode": "replace", "table": "diff", "formatter": {"type": "csv", "delimiter": "\0"}}
    run_translated_script(
        sh, db, bq, {"where": "seen > '2021-01-01'"}, out, "--into t --order-by seen --sql-in-utc"
    )
    old, new = datetime(2019, 1, 1, tzinfo=UTC), datetime(2021, 3, 3, 15, tzinfo=UTC)
    assert bq.rows("t", "id, price, day, seen") == [(1, 1.5, old, old), (2, 2.5, new, new)]
    assert bq.list_tables() == ["t"]


def test_replace_takes_a_filter_keeps_a_backup_and_may_empty_the_table(sh, db, bq):
    db.sql("CREATE TABLE t (id int, v text); INSERT INTO t VALUES (1, 'a'), (2, 'it''s $HOME')")
    source = {"select": "id, upper(v) AS v", "where": "v = 'it''s $HOME'", "socket_timeout": 60}
    run_translated_script(sh, db, bq, source, {"mode": "replace"})
    assert bq.rows("t") == [(2, "IT'S $HOME")]
    db.sql("DELETE FROM t")
    run_translated_script(sh, db, bq, source, {"mode": "replace_backup", "table_old": "old"})
    assert (bq.rows("t"), bq.rows("old")) == ([], [(2, "IT'S $HOME")])


@pytest.mark.parametrize(
    ("source", "last"),
    [
        ({"incremental_columns": ["id"]}, [2]),
        ({"incremental_columns": ["u", "id"]}, ["2020-01-02T00:00:00.000000", 2]),
        (
            {"incremental_columns": ["id"], "use_raw_query_with_incremental": True}
            | {"table": None, "query": "SELECT * FROM t WHERE id > :id"},
            [2],
        ),
    ],
)
def test_appending_continues_just_after_last_record(sh, db, bq, source, last):
    time_type = "timestamp" if db.kind == "postgres" else "datetime"
    db.sql(f"CREATE TABLE t (id int PRIMARY KEY, u {time_type} NOT NULL)")
    db.sql("INSERT INTO t VALUES (1, '2020-01-01'), (2, '2020-01-02'), (3, '2020-01-02')")
    (sh.dir / "diff.yml").write_text(f"in:\n  last_record: {json.dumps(last)}\nout: {{}}\n")
    run_translated_script(
        sh, db, bq, {"incremental": True} | source, {}, "--state state --config-diff diff.yml"
    )
    db.sql("INSERT INTO t VALUES (4, '2020-01-03')")
    sh("sh run.sh; sh run.sh")
    assert bq.rows("t", "id") == [(3,), (4,)]


def test_partitioning_and_column_options_reach_the_table(sh, pg, bq, gcs):
    pg.sql("""CREATE SCHEMA "My App"; CREATE TABLE "My App".t AS SELECT 7 AS id, 1.50 AS price,
        date '2024-02-03' AS day, timestamp '2024-02-03 04:05:06' AS at, '12' AS n""")
    source = {
        "schema": "My App", "table": None, "query": "SELECT * FROM t;\n", "ssl": True,
        "application_name": "my sync", "connect_timeout": 5, "fetch_rows": 10,
        "column_options": {
            "price": {"value_type": "string"},
            "day": {"type": "string", "timestamp_format": "%Y-%m-%d", "timezone": "+09:00"},
        },
    }  # fmt: skip
    out = {
        "column_options": [{"name": "n", "type": "INTEGER"}, {"name": "at", "type": "TIMESTAMP"}],
        "time_partitioning": {"type": "MONTH", "field": "at", "expiration_ms": 10**12},
        "clustering": {"fields": ["id", "n"]}, "description": "-it's", "gcs_bucket": gcs,
        "temporary_table_expiration": 3600, "location": "asia-northeast1",
        "auth_method": "json_key", "json_keyfile": sh.env.pop("GOOGLE_APPLICATION_CREDENTIALS"),
    }  # fmt: skip
    run_translated_script(sh, pg, bq, source, out)
    assert bq.rows("t") == [(7, "1.50", "2024-02-03", datetime(2024, 2, 2, 19, 5, 6, 0, UTC), 12)]
    table = bq.describe("t")
    assert table["timePartitioning"] == {
        "type": "MONTH",
        "field": "at",
        "expirationMs": str(10**12),
    }
    assert (table["clustering"], table["description"]) == ({"fields": ["id", "n"]}, "-it's")


@pytest.mark.parametrize(
    ("source", "url"),
    [
        ({"user": "a@b", "port": 1, "host": "::1"}, "postgres://a%40b@[::1]:1/shop"),
        ({"options": {"sslmode": "verify-ca"}}, "postgres://app@db/shop?sslmode=verify-ca"),
        ({"type": "mysql", "ssl": "verify"}, "mysql://app@db/shop?ssl-mode=VERIFY_CA"),
        ({"type": {"source": "maven", "name": "mysql"}, "ssl": False}, "mysql://app@db/shop"),
        (
            {"type": "jdbc", "url": "jdbc:mysql://h:1/x?useSSL=true&password=pw"}
            | {"host": None, "database": None, "driver_class": "com.mysql.jdbc.Driver"},
            "mysql://app@h:1/x?ssl-mode=REQUIRED",
        ),
    ],
)
def test_the_connection_becomes_a_url(sh, source, url):
    write_config(sh, source)
    assert record_arguments(sh, "from-embulk c.yml --timezone UTC")["db-extract"][0] == url


def test_projects_ranges_and_dated_names(sh):
    ranges = {"field": "id", "range": {"start": 0, "end": 90, "interval": 10}}
    out = {"destination_project": "data", "auto_create_dataset": True, "table": "t_%Y%m%d%H"}
    write_config(sh, {}, out | {"range_partitioning": ranges, "schema_file": "a b.json"})
    hours = [datetime.now(UTC)]
    load = record_arguments(sh, "from-embulk c.yml --timezone -09:30")["bq-load"]
    hours.append(datetime.now(UTC))
    assert load[0] in [f"data.d.t_{now - timedelta(hours=9.5):%Y%m%d%H}" for now in hours]
    options = ("--billing-project", "--location", "--partition-by", "--schema")
    assert [get_option_value(load, name) for name in options] == [
        "p",
        "US",
        "id:0:90:10",
        "a b.json",
    ]


@pytest.mark.parametrize("text", ["'$(touch x)' `touch x` \\ \"!\"", "a\n\tb = 'é'\n", "-- c\n1=1"])
def test_text_stays_text(sh, text):
    write_config(sh, {"where": text})
    words = record_arguments(sh, "from-embulk c.yml --timezone UTC")["db-extract"]
    assert f"--where={text}" in words or get_option_value(words, "--where") == text
    assert not (sh.dir / "x").exists()


LIQUID = """\
{% include 'shared/names' %}{% comment %} {% nonsense {% endcomment %}
base: &base {type: mysql, host: "{{ env.HOST | default: 'it-is' }}"}
in:
  <<: *base
{% include 'login', who: 'app' %}
  table: {{ name | upcase | replace: 'S', 'Z' }}{{ who }}
  where: day = '{{ 'now' | date: '%s' | minus: 86400 | date: '%F' }}' AND v = '{{ env['V'] }}'
out:
  type: bigquery
  {%- if env.STAGE == 'test' or env.NONE %}
  dataset: test
  {%- elsif env.STAGE contains 'pro' and name %}
  dataset: {% case env.STAGE %}{% when 'a', 'prod' %}live{% else %}other{% endcase %}
  {%- else %}
  dataset: neither
  {%- endif %}
  table: {{ target }}
  description: '{% unless name %}no{% else %}{% raw %}{{ x }}{% endraw %}{% endunless %}'
"""
FILES = {
    "c.yml.liquid": LIQUID,
    "shared/_names.yml.liquid": "{% assign name = 'user' | append: \"s\" %}\n"
    "{% capture target %}tmp_{{ name }}{% endcapture %}\n",
    "_login.yml.liquid": "  user: {{ who }}\n  password: {{ env.PW | default: 'hunter2' }}\n"
    "  database: shop\n",
}


@pytest.mark.parametrize("windows", [False, True])
def test_liquid_leaves_variables_to_the_shell(sh, windows):
    (sh.dir / "conf/shared").mkdir(parents=True)
    for name, text in FILES.items():
        saved = "\ufeff" + text.rstrip("\n").replace("\n", "\r\n") if windows else text
        (sh.dir / "conf" / name).write_bytes(saved.encode())
    env = {"STAGE": "prod", "PW": "hunter3", "V": 'hunter4 "$(x)"'}
    command = "from-embulk conf/c.yml.liquid --timezone UTC"
    printed = sh(command, env=env)
    assert "hunter" not in printed.stdout + printed.stderr
    assert 'MYSQL_PWD="$PW" db-extract' in printed.stdout
    assert "# $STAGE shaped" in printed.stdout
    days = [datetime.now(UTC)]
    found = record_arguments(sh, command, **env)
    days.append(datetime.now(UTC))
    extract, load = found["db-extract"], found["bq-load"]
    assert extract[:3] == ["mysql://app@it-is/shop", "--table", "`UZERZ`"]
    wheres = [f"day = '{day - timedelta(1):%F}' AND v = '{env['V']}'" for day in days]
    assert get_option_value(extract, "--where") in wheres
    assert (load[0], get_option_value(load, "--description")) == ("live.tmp_users", "{{ x }}")


def test_a_key_in_the_config_gives_only_its_project(sh):
    key = json.dumps({"project_id": "mine", "private_key": "hunter2"})
    out = {"project": None, "auth_method": "json_key", "json_keyfile": {"content": key}}
    write_config(sh, {"password": "hunter2", "options": {"password": "hunter2"}}, out)
    printed = sh("from-embulk c.yml --timezone UTC")
    assert "hunter2" not in printed.stdout + printed.stderr
    assert all(word in printed.stdout for word in ("mine.d.t", "PGPASSWORD", "GOOGLE_CREDENTIALS"))


def test_all_that_cannot_be_translated_is_named_and_nothing_is_printed(sh):
    source = {
        "password": "hunter2", "where": "dblink('password=hunter2')", "after_select": "DELETE",
        "options": {"sslpassword": "hunter2"}, "password:hunter2": "x", "order_by": "1 LIMIT 5",
        "column_options": {"a": {"type": "string", "timestamp_format": "%d/%m"}},
    }  # fmt: skip
    out = {"template_table": "x", "max_bad_records": 1, "mode": "hunter2", "table": "t$20240101"}
    out["column_options"] = [{"name": "b", "type": "DATE", "timezone": "Asia/Tokyo"}]
    write_config(sh, source, out, filters=[{"type": "ruby_proc"}])
    result = sh.fails("from-embulk c.yml --timezone UTC")
    assert (result.status, result.stdout, "hunter2" in result.stderr) == (1, "", False)
    for name in [
        "in.where",
        "in.after_select",
        "in.options.sslpassword",
        "in.password...",
        "in.order_by",
        "in.column_options.a.timestamp_format",
        "out.template_table",
        "out.max_bad_records",
        "out.mode",
        "out.table",
        "out.column_options.b.timezone",
        "filters.ruby_proc",
    ]:
        assert f" {name}: " in result.stderr


@pytest.mark.parametrize("where", ["u > current_date - 1", "u >= '2024-01-01'"])
def test_sql_that_would_move_with_the_zone_is_rejected(sh, where):
    write_config(sh, {"where": where})
    rejected = sh.fails("from-embulk c.yml --timezone America/New_York")
    assert (rejected.stdout, "--sql-in-utc" in rejected.stderr) == ("", True)
    for hint in ("--sql-in-utc", "--skip in.where --into t --cursor u --state s"):
        sh(f"from-embulk c.yml --timezone America/New_York {hint}")
    sh("from-embulk c.yml --timezone UTC")


def test_harmless_and_skipped_options_get_a_comment(sh):
    out = {"compression": "GZIP", "max_bad_records": 0, "retries": 9, "with_rehearsal": True}
    write_config(
        sh, {"after_select": "DELETE", "driver_path": "x.jar"}, out, exec={"max_threads": 1}
    )
    script = sh("from-embulk c.yml --timezone UTC --skip in.after_select").stdout
    for name in ["in.after_select", "in.driver_path", "exec", *(f"out.{name}" for name in out)]:
        assert f"\n# {name}: " in script


@pytest.mark.parametrize(
    ("source", "out", "options", "hint"),
    [
        ({"incremental": True, "incremental_columns": ["id"]}, {}, "", "--state"),
        ({"incremental": True}, {}, "--state s", "--cursor"),
        ({"incremental": True}, {"mode": "replace"}, "--state s --cursor id", "--into"),
        ({"incremental": True, "last_record": ["x"]}, {}, "--state s --cursor c", "not text"),
        ({"table": None, "query": "SELECT 1"}, {}, "--into t", "--key"),
        ({"type": "mysql", "where": "u > CURDATE() - INTERVAL 1 DAY"}, {}, "", "--sql-in-utc"),
        ({"type": "s3"}, {}, "", "postgresql mysql jdbc"),
    ],
)
def test_what_the_config_does_not_say_is_asked_for(sh, source, out, options, hint):
    write_config(sh, source, out)
    assert hint in sh.fails(f"from-embulk c.yml --timezone UTC {options}").stderr
    assert "--timezone, the zone that Embulk's JVM had" in sh.fails("from-embulk c.yml").stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("in:\n  password: 'hunter2\n", "line 3 of the YAML"),
        ("\n{% assign pw = 'hunter2 %}", "_c.yml.liquid:2: a value is missing"),
        ("{% if a %}", "lacks its 'endif'"),
        ("{% include 'c' %}", "nest too deeply"),
        ("{% include 'gone' %}", "_gone.yml.liquid"),
        ("{% for a in b %}", "tag 'for'"),
        ("{{ env.HOME | upcase }}", "filter 'upcase'"),
        ("in:\ntype: mysql\nout:\ntype: bigquery", "not indented"),
        ("in: " + "[" * 999, "nests too deeply"),
        ("", "no Embulk config"),
    ],
)
def test_a_broken_file_is_explained_but_not_quoted(sh, text, words):
    (sh.dir / "_c.yml.liquid").write_text(text)
    result = sh.fails("from-embulk _c.yml.liquid --timezone UTC")
    assert (result.status, words in result.stderr, "hunter2" in result.stderr) == (1, True, False)
