"""What db-extract reads: tables, queries, names and keys."""

import pytest

from helpers.extracting import extract, get_extract_error
from helpers.services.server import wait_until


def quote_name(db, name):
    quote = '"' if db.kind == "postgres" else "`"
    return quote + name.replace(quote, quote * 2) + quote


@pytest.fixture
def users(db):
    db.sql("""CREATE TABLE users (name varchar(9), b int, a int, PRIMARY KEY (a, b));
        INSERT INTO users VALUES ('x', 1, 1), ('y', 2, 1)""")
    return db.url, "--table", "users"


def test_a_table_has_full_scope_and_has_its_primary_key(sh, users):
    stream = extract(sh, *users)
    assert stream.rows == [("x", "1", "1"), ("y", "2", "1")]
    assert (stream.begin["scope"], stream.begin["key"]) == ("whole", ["a", "b"])
    assert "position" not in stream.end


def test_select_and_where_narrow_the_scope(sh, users):
    filtered = extract(sh, *users, "--select", "a, b, upper(name) AS n", "--where", "b > 1 -- note")
    assert (filtered.rows, filtered.begin["scope"]) == ([("1", "2", "Y")], "filtered")
    assert filtered.begin["key"] == ["a", "b"]
    assert extract(sh, *users, "--select", "b,a").begin["scope"] == "keys"
    assert extract(sh, *users, "--select", "name,a").begin["key"] == []
    assert extract(sh, *users, "--key", "name").begin["key"] == ["name"]


@pytest.mark.usefixtures("users")
def test_a_query_may_be_pasted_as_people_write_it(sh, db):
    query = "\ufeff-- users\r\nSELECT name FROM users WHERE name <> ';--' ORDER BY b DESC; --\r\n"
    stream = extract(sh, db.url, "--query", query)
    assert (stream.values, stream.begin["scope"]) == (["y", "x"], "filtered")


@pytest.mark.usefixtures("users")
@pytest.mark.parametrize("query", ["DELETE FROM users", "SELECT 1) AS q; DELETE FROM users; --"])
def test_a_query_cannot_write(sh, db, query):
    get_extract_error(sh, db.url, "--query", query)
    assert db.value("SELECT count(*) FROM users") == 2


@pytest.mark.parametrize("name", ["顧客 一覧", "a.b", "Order", "q\"'`; --", '"x"', "100%s\\"])
def test_any_legal_name_works(sh, db, name):
    table, column = quote_name(db, name), quote_name(db, name)
    db.sql(
        f"CREATE TABLE {table} (id int, {column} int PRIMARY KEY);INSERT INTO {table} VALUES (1, 2)"
    )
    schema = "public" if db.kind == "postgres" else db.name
    for typed in (name, f"{schema}.{name}", f"{quote_name(db, schema)}.{table}"):
        stream = extract(sh, db.url, "--table", typed, "--cursor", name, "--since", "2")
        assert stream.rows == [("1", "2")]
        assert stream.begin["key"] == [stream.names[1]]


def test_a_name_that_fits_two_tables_is_rejected(sh, pg):
    pg.sql('CREATE SCHEMA a; CREATE TABLE a.b (n int); CREATE TABLE "a.b" (n int)')
    assert """--table '"a"."b"'""" in get_extract_error(sh, pg.url, "--table", "a.b", status=2)


def test_names_that_bigquery_cannot_hold_are_mapped(sh, pg):
    mapped = {
        "名前": "名前",
        "a b": "a b",
        "a_b": "a_b",
        "価格（円）": "価格_円_",
        "x.y": "x_y",
        "1st": "1st",
        "_PARTITIONTIME": "c_PARTITIONTIME",
        "_diffsync_at": "c_diffsync_at",
    }
    pg.sql("CREATE TABLE t ({})".format(", ".join(f'"{name}" int' for name in mapped)))
    assert extract(sh, pg.url, "--table", "t").names == list(mapped.values())


def test_a_collision_is_an_error_that_rename_resolves(sh, pg):
    pg.sql('CREATE TABLE t (a_b int, "A.B" int PRIMARY KEY)')
    table = (pg.url, "--table", "t")
    assert "--rename 'A.B=A_B_2'" in get_extract_error(sh, *table, status=2)
    stream = extract(sh, *table, "--rename", "A.B=A_B_2")
    assert (stream.names, stream.begin["key"]) == (["a_b", "A_B_2"], ["A_B_2"])
    assert "cannot hold" in get_extract_error(sh, *table, "--rename", "A.B=a/b", status=2)


@pytest.mark.parametrize(
    ("options", "status", "expected_text"),
    [
        (["--key", "nme"], 2, "they are: name, b, a"),
        (["--type", "nme=string"], 2, "--type names 'nme'"),
        (["--type", "name=varchar"], 2, "the types are bool"),
        (["--where", "nme = 1"], 1, "nme"),
        (["--where", "a = 1", "--where", "b = 1"], 2, "given twice"),
        (["--cursor", "a"], 2, "needs --state"),
        (["--cursor", "a", "--since", ""], 2, "got an empty one"),
        (["--cursor", "a", "--since", "1d"], 2, "give an integer"),
        (["--cursor", "name", "--since", "a"], 2, "is of type string"),
        (["--cursor", "a", "--state", "missing"], 1, "state-get 'missing'"),
        (["--query", "SELECT 1"], 2, "either --table or --query"),
    ],
)
def test_a_usage_error_is_named(sh, users, options, status, expected_text):
    assert expected_text in get_extract_error(sh, *users, *options, status=status)


def test_a_missing_table_is_named(sh, db):
    assert "no table or view 'nope.users'" in get_extract_error(sh, db.url, "--table", "nope.users")


def test_views_partitions_and_comments(sh, pg):
    pg.sql("""CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE high PARTITION OF t DEFAULT;
        INSERT INTO t VALUES (1), (11); CREATE VIEW v AS TABLE t;
        COMMENT ON COLUMN t.id IS '番号'""")
    stream = extract(sh, pg.url, "--table", "T")
    assert (stream.ids, stream.begin["key"]) == ([1, 11], ["id"])
    assert stream.begin["columns"][0]["comment"] == "番号"
    assert extract(sh, pg.url, "--table", "v").ids == [1, 11]


def test_a_parent_tables_key_does_not_bind_its_children(sh, pg):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE heir () INHERITS (t)")
    assert extract(sh, pg.url, "--table", "t").begin["key"] == []


def test_invisible_columns_are_read(sh, mysql):
    mysql.sql("""CREATE TABLE t (id int INVISIBLE DEFAULT 4 PRIMARY KEY, v int COMMENT 'hi');
        INSERT INTO t VALUES (5)""")
    stream = extract(sh, mysql.url, "--table", "t")
    assert (stream.rows, stream.begin["columns"][1]["comment"]) == ([("4", "5")], "hi")


def test_row_security_is_an_error_unless_accepted(sh, pg):
    pg.sql("""CREATE TABLE t AS SELECT generate_series(1, 3) AS id;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id = 1)""")
    table = (pg.build_url(pg.create_user("pw"), "pw"), "--table", "t")
    assert "--allow-row-security" in get_extract_error(sh, *table)
    stream = extract(sh, *table, "--allow-row-security")
    assert (stream.ids, stream.begin["scope"]) == ([1], "filtered")


def test_a_dry_run_shows_the_query_and_the_index_and_reads_nothing(sh, users):
    stream = extract(sh, *users, "--cursor", "a", "--since", "1", "--dry-run")
    assert (stream.rows, stream.begin["dry_run"]) == ([], True)
    assert " >= 1" in stream.stderr
    assert "column a: int64, key" in stream.stderr
    assert "the cursor a has an index" in stream.stderr
    assert "CREATE INDEX" in extract(sh, *users, "--cursor=b", "--since=1", "--dry-run").stderr


@pytest.mark.usefixtures("users")
def test_the_url_may_come_from_the_environment_and_stdin_is_left_alone(sh, db):
    job = sh.start("db-extract --table users >rows; echo done >&2", env={"DIFFSYNC_DB_URL": db.url})
    wait_until(lambda: not job.running, "db-extract to end with its stdin open", 20)
    assert job.wait().stderr == "done\n"


def test_a_grant_on_part_of_the_key_gives_no_key(sh, mysql):
    user = mysql.create_user("pw")
    mysql.sql("""CREATE TABLE t (a int, b int, v int, PRIMARY KEY (a, b));
        INSERT INTO t VALUES (1, 1, 1), (1, 2, 2)""")
    assert extract(sh, mysql.build_url(user, "pw"), "--table", "t").begin["key"] == ["a", "b"]
    mysql.sql(f"REVOKE ALL, GRANT OPTION FROM {user}; GRANT SELECT (a, v) ON t TO {user}")
    assert extract(sh, mysql.build_url(user, "pw"), "--table", "t").begin["key"] == []


@pytest.mark.parametrize("query", ["SELECT {} AS n", "SELECT MAX({}) AS n FROM t"])
def test_mysql_runs_a_query_of_one_row_once(sh, mysql, query):
    mysql.sql("""CREATE TABLE t AS SELECT 1 AS id;
        CREATE FUNCTION counted() RETURNS int RETURN @calls := COALESCE(@calls, 0) + 1""")
    assert extract(sh, mysql.url, "--query", query.format("counted()")).values == ["1"]
