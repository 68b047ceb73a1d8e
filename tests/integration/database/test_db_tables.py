"""db-tables finds each table's key, cursor and strategy."""

import pytest

from helpers.extracting import extract

LINE = "public.t\tt\ta,b\tu\tyes\t5\tcursor\t--where \"v <> 'a\\b'\""


def list_tables(sh, db, *options):
    records = sh(["db-tables", db.url, "--json", *options]).records()
    return {record["target"]: record for record in records}


def test_each_shape_of_table_gets_its_strategy(sh, db):
    time = "timestamptz" if db.kind == "postgres" else "datetime"
    db.sql(
        f"""CREATE TABLE indexed (id int PRIMARY KEY, modified {time}, `updatedAt` {time});
        CREATE INDEX by_time ON indexed (`updatedAt`);
        CREATE TABLE unindexed (b int, a int, 更新日時 {time}, PRIMARY KEY (a, b));
        CREATE TABLE misleading (id int PRIMARY KEY, password_updated_at {time}, updated int);
        CREATE TABLE keyless (updated_at {time});
        CREATE VIEW a_view AS SELECT 1 AS n""".replace("`", '"' if db.kind == "postgres" else "`")
    )

    def get_strategies(*options):
        found = list_tables(sh, db, *options)
        return {name: (t["strategy"], t["cursor"], t["indexed"]) for name, t in found.items()}

    small = {
        "indexed": ("cursor", "updatedAt", True),
        "unindexed": ("cursor", "更新日時", False),
        "misleading": ("replace", None, False),
        "keyless": ("replace", "updated_at", False),
    }
    assert get_strategies() == small
    scan = ("xmin", "xmin", False)
    assert get_strategies("--large", "0") == small | {
        "unindexed": scan if db.kind == "postgres" else ("diff", "更新日時", False),
        "misleading": scan if db.kind == "postgres" else ("diff", None, False),
    }
    assert list_tables(sh, db)["unindexed"]["key"] == ["a", "b"]


def test_a_column_that_mysql_sets_on_update_is_a_cursor_under_any_name(sh, mysql):
    mysql.sql("CREATE TABLE t (id int PRIMARY KEY, x timestamp NULL ON UPDATE CURRENT_TIMESTAMP)")
    assert sh("db-tables $MYSQL_URL").lines == ["t\tt\tid\tx\tno\t0\tcursor\t-"]


def test_partitions_count_as_their_root_and_other_schemas_get_a_prefix(sh, pg):
    pg.sql("""CREATE SCHEMA logs; CREATE TABLE logs.t (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF logs.t FOR VALUES FROM (0) TO (10);
        CREATE TABLE high PARTITION OF logs.t DEFAULT;
        INSERT INTO logs.t SELECT generate_series(1, 50); ANALYZE""")
    assert sh("db-tables $PG_URL --large 50").lines == [
        "logs.t\tlogs__t\tid\txmin\tscan\t50\txmin\t-"
    ]


@pytest.mark.parametrize("name", ["a.b", "#1", "tab\there", 'q"\\n', "顧客（旧）"])
def test_an_odd_name_survives_a_saved_list_and_db_extract_takes_it(sh, db, name):
    quote = '"' if db.kind == "postgres" else "`"
    quoted = quote + name.replace(quote, quote * 2) + quote
    db.sql(f"CREATE TABLE {quoted} ({quote}x,y{quote} int PRIMARY KEY)")
    [table] = sh("db-tables $DB --heading | db-tables --from - --json").records()
    assert [table] == list(list_tables(sh, db).values())
    assert table["key"] == ["x,y"]
    assert extract(sh, db.url, "--table", table["table"]).names == ["x_y"]


def test_globs_choose_tables_and_one_that_matches_nothing_is_an_error(sh, pg):
    pg.sql("CREATE TABLE a1 (n int); CREATE TABLE a2 (n int); CREATE TABLE b (n int)")
    assert list(
        list_tables(sh, pg, "--include", "a?", "--include=public.b", "--exclude", "*2")
    ) == [
        "a1",
        "b",
    ]
    assert "no table matches 'c*'" in sh.fails("db-tables $PG_URL --include 'c*'").stderr


def test_two_tables_never_share_a_target(sh, pg):
    pg.sql('CREATE TABLE "a/b" (n int); CREATE TABLE a_b (n int)')
    assert "would both be written to 'a_b'" in sh.fails("db-tables $PG_URL").stderr


@pytest.mark.parametrize(
    "saved",
    [
        f"\ufeff# mine\r\n\r\n{LINE}\t\r\n",
        LINE.replace("\tcursor", "\t Cursor "),
        ',,,\r\npublic.t,t,"a,b",u,yes,5,cursor,"--where ""v <> \'a\\b\'""",,""\r\n',
        "public.t;t;a,b;u;yes;5;cursor;--where \"v <> 'a\\b'\"\n;;;\n",
        "Strategy\t# table\toptions\ttarget\trows\tindexed\tcursor\tkey\t\n"
        "cursor\tpublic.t\t--where \"v <> 'a\\b'\"\tt\t5\tyes\tu\ta,b\n",
        f"# table, target, strategy\n{LINE}\n",
        'public.t\tt\t"a,b"\tu\tyes\t5\tcursor\t"--where ""v <> \'a\\b\'"""\r',
    ],
)
def test_a_list_as_editors_and_spreadsheets_save_it_reads_the_same(sh, saved):
    assert sh("db-tables --from -", stdin=saved).lines == [LINE]


@pytest.mark.parametrize(
    ("saved", "expected_text"),
    [
        (LINE.replace("\t", "    "), "line 2 of the list of tables: the line has 1 fields"),
        (LINE.replace("cursor", "curser"), "must be cursor, xmin, diff or replace"),
        (LINE.replace("a,b", "-"), "needs a key"),
        ("target,table,strategy,optons", "the heading has the unknown field 'optons'"),
        ("target,table,strategy\nt,t,replace,x", "the line has 4 fields, not 3"),
        (LINE.replace("\tt\t", "\t../t\t"), "cannot be named '../t'"),
    ],
)
def test_an_error_in_a_list_names_its_line(sh, saved, expected_text):
    assert expected_text in sh.fails("db-tables --from -", stdin=f"\n{saved}\n").stderr


def test_a_lock_on_another_table_does_not_block_the_listing(sh, pg):
    pg.sql("CREATE TABLE t AS SELECT generate_series(1, 1000); CREATE TABLE locked (id int)")
    pg.connect().sql("BEGIN; LOCK TABLE locked")
    [record] = sh(["db-tables", pg.url, "--json", "--include", "t"], timeout=20).records()
    assert record["rows"] > 0, "a table that was never analysed is estimated from its size"


def test_a_heading_may_leave_out_the_optional_fields(sh):
    saved = '\ufeff"target","table","strategy","key"\r\n"b","a","replace",""\r\n'
    assert sh("db-tables --from -", stdin=saved).lines == ["a\tb\t-\t-\t-\t-\treplace\t-"]
