"""db-tables --inspect describes every table, and one that cannot be read fails only itself."""

from datetime import datetime
from urllib.parse import urlsplit

from helpers.extracting import extract


def inspect_tables(sh, url, *options, **run):
    records = sh(["db-tables", url, "--inspect", *options], **run).records()
    return {record["target"]: record for record in records}


def get_member(tables, name):
    return {target: table.get(name) for target, table in tables.items()}


def test_every_table_is_listed_and_the_selected_ones_are_described(sh, db):
    time = "timestamptz" if db.kind == "postgres" else "datetime"
    db.sql(f"""CREATE TABLE t (a int NOT NULL, b int NOT NULL, c int UNIQUE, UNIQUE (b, a),
            created_at {time} NOT NULL, updated_at {time});
        CREATE INDEX by_time ON t (updated_at);
        INSERT INTO t VALUES (1, 2, 3, '2024-01-01', NULL);
        CREATE TABLE keyless (n int UNIQUE, updated_at {time}); CREATE TABLE skipped (n int);
        CREATE VIEW named AS SELECT 1 AS n; CREATE VIEW unnamed AS SELECT 1 AS n""")
    options = "--exclude=skipped", "--exclude=absent", "--view=named", "--view=t", "--view=absent"
    tables = inspect_tables(sh, db.url, *options)
    assert get_member(tables, "selected") == {
        "t": True, "keyless": True, "named": True, "skipped": False
    }  # fmt: skip
    assert set(tables["skipped"]) == {"table", "name", "qualified_name", "target", "selected"}
    assert not any(get_member(tables, "error").values())
    table, url = tables["t"], urlsplit(db.url)
    assert table["server"] == f"{url.hostname}:{url.port}{url.path}"
    assert table["columns"] == ["a", "b", "c", "created_at", "updated_at"]
    assert (table["key_option"], table["rows"], table["large"]) == ("b,a", 1, False)
    assert table["update_cursor"].startswith("COALESCE(") and table["update_cursor_indexed"]
    assert datetime.fromisoformat(table["data_time"]).tzinfo
    cursor = "--cursor", table["update_cursor"], "--since", "2023-01-01"
    assert extract(sh, db.url, "--table", table["table"], *cursor).ids == [1]
    assert tables["keyless"]["key_option"] is None
    assert tables["keyless"]["update_cursor"] == "updated_at"
    assert (tables["named"]["columns"], tables["named"]["version"]) == (["n"], None)
    assert sh("db-tables $DB --json --include t").json()["key"] == ["b", "a"]


def test_the_version_changes_with_any_value_or_column_and_not_otherwise(sh, db):
    is_postgres = db.kind == "postgres"
    db.sql(f"""CREATE TABLE t (t int, a varchar(9), b varchar(9), long_text text,
        f {"real" if is_postgres else "float"}, g {"point" if is_postgres else "geometry"})""")
    versions = [inspect_tables(sh, db.url)["t"]["version"]]
    for change in [
        "INSERT INTO t (t, f) VALUES (1, 1.0000001)",
        "UPDATE t SET f = 1.0000002",
        "UPDATE t SET a = ''",
        "UPDATE t SET a = NULL, b = ''",
        "UPDATE t SET b = ' '",
        "UPDATE t SET long_text = 'a'",
        "UPDATE t SET long_text = 'A'",
        "UPDATE t SET g = point(1, 2)",
        "INSERT INTO t SELECT * FROM t",
        "INSERT INTO t SELECT * FROM t",
        "TRUNCATE t; ALTER TABLE t "
        + ("ALTER t TYPE bigint" if is_postgres else "MODIFY t bigint"),
    ]:
        db.sql(change)
        versions.append(inspect_tables(sh, db.url)["t"]["version"])
    assert None not in versions and len(set(versions)) == len(versions)
    assert inspect_tables(sh, db.url)["t"]["version"] == versions[-1]


def test_a_table_that_was_never_analysed_is_counted_up_to_the_threshold(sh, db):
    db.sql("""CREATE TABLE three (n int); INSERT INTO three VALUES (1), (2), (3);
        CREATE TABLE two (n int); INSERT INTO two VALUES (1), (2)""")
    tables = inspect_tables(sh, db.url, "--large", "3")
    assert get_member(tables, "large") == {"three": True, "two": False}
    assert tables["three"]["version"] is None and tables["two"]["version"]


def test_a_locked_table_fails_only_itself_in_any_batch(sh, db):
    db.sql(";".join(f"CREATE TABLE t{i:02} (n int)" for i in range(53)))
    lock = "BEGIN; LOCK t01, t51" if db.kind == "postgres" else "LOCK TABLES t01 WRITE, t51 WRITE"
    db.connect().sql(lock)
    tables = inspect_tables(sh, db.url)
    assert len(tables) == 53
    for name, table in tables.items():
        is_locked = name in ("t01", "t51")
        assert ("timeout" in (table["error"] or "")) == is_locked
        assert (table["version"] is None) == is_locked


def test_an_inheritance_parent_is_described_without_its_children(sh, pg):
    pg.sql("""CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child () INHERITS (parent);
        CREATE TABLE root (id int) PARTITION BY RANGE (id);
        CREATE TABLE part PARTITION OF root DEFAULT""")
    before = inspect_tables(sh, pg.url)
    assert get_member(before, "has_children") == {"parent": True, "child": False, "root": False}
    assert before["parent"]["key_option"] == "id"
    pg.sql("INSERT INTO child VALUES (1); INSERT INTO root VALUES (1)")
    after = inspect_tables(sh, pg.url)
    assert {name for name in after if after[name]["version"] != before[name]["version"]} == {
        "child", "root"
    }  # fmt: skip


def test_a_saved_list_gives_the_choices_and_a_missing_table_fails_only_itself(sh, db):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE unlisted (n int)")
    saved = (
        "absent\tgone\t-\t-\t-\t0\treplace\nt\trenamed\tn\tid\tyes\t0\tcursor\t--where 'n > 0'\n"
    )
    tables = inspect_tables(sh, db.url, "--from", "-", stdin=saved)
    assert list(tables) == ["gone", "renamed"]
    assert "there is no table or view 'absent'" in tables["gone"]["error"]
    expected = {
        "name": "t",
        "key_option": "n",
        "update_cursor": "id",
        "strategy": "cursor",
        "options": "--where 'n > 0'",
        "columns": ["id", "n"],
        "error": None,
    }
    assert {name: tables["renamed"][name] for name in expected} == expected


def test_a_missing_privilege_fails_only_its_table(sh, pg):
    user = pg.create_user("secret")
    pg.sql(f"""REVOKE pg_read_all_data FROM {user};
        CREATE SCHEMA hidden; CREATE TABLE hidden.t (n int); CREATE TABLE denied (n int);
        CREATE TABLE granted (n int); CREATE TABLE partial (n int, password text);
        GRANT SELECT ON hidden.t, granted TO {user}; GRANT SELECT (n) ON partial TO {user}""")
    tables = inspect_tables(sh, pg.build_url(user, "secret"))
    assert "permission denied for schema hidden" in tables["hidden__t"]["error"]
    assert "permission denied for table denied" in tables["denied"]["error"]
    assert (tables["partial"]["error"], tables["partial"]["version"]) == (None, None)
    assert tables["granted"]["version"] and "secret" not in str(tables)
