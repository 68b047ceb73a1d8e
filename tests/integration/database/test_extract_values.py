"""A value arrives exactly, or the run fails and says which option resolves it."""
# ruff: noqa: E501 (a table reads best with one case on each line)

import base64
import json
from decimal import Decimal

import pytest

from helpers.extracting import extract, get_extract_error
from helpers.services.mysql import Mysql
from helpers.services.postgres import Postgres

LONG = "1234567890" * 8

# The column's SQL type, its type in the stream, and each literal with its text format.
POSTGRES = [
    ("boolean", "bool", {"true": "true", "false": "false"}),
    ("smallint", "int64", {"-32768": "-32768", "0": "0"}),
    ("int", "int64", {"2147483647": "2147483647"}),
    ("bigint", "int64", {"-9223372036854775808": "-9223372036854775808"}),
    ("oid", "int64", {"4294967295": "4294967295"}),
    ("real", "float64", {"0.1": "0.1", "7654321": "7654321", "'3.4028235e38'": "3.4028235e38"}),
    ("float8", "float64", {"'NaN'": "NaN", "'-Infinity'": "-Infinity", "'5e-324'": "5e-324"}),
    ("numeric(12,2)", "decimal(12,2)", {"0": "0.00", "-0.5": "-0.50", "10000": "10000.00"}),
    ("numeric(5,-2)", "decimal(7,0)", {"1234500": "1234500"}),
    ("numeric(3,5)", "decimal(5,5)", {"0.00123": "0.00123"}),
    ("numeric(80,0)", "decimal(80,0)", {LONG: LONG}),
    ("numeric", "decimal", {"1/3.0": "0.33333333333333333333", "1.10": "1.1", "1e-38": "0." + "0" * 37 + "1", "1e20": "1" + "0" * 20}),
    ("money", "decimal(19,2)", {"-1234.5": "-1234.50"}),
    ("text", "string", {"''": "", "'NULL'": "NULL", r"'\N'": r"\N", r"'\.'": r"\.", r"E'a\t\n\r\x01\x0b'": "a\t\n\r\x01\x0b", "'𠮷🍣'": "𠮷🍣"}),
    ("char(4)", "string", {"'ab'": "ab  "}),
    ("uuid", "string", {"'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}),
    ("mood", "string", {"'so so'": "so so"}),
    ("price", "decimal(6,2)", {"1.5": "1.50"}),
    ("pair", "string", {"ROW(1, 'a b')": '(1,"a b")', "ROW(NULL, NULL)": "(,)"}),
    ("inet", "string", {"'10.0.0.1'": "10.0.0.1"}),
    ("bit(3)", "string", {"B'101'": "101"}),
    ("interval", "string", {"'1 year 2 days 03:04:05.6'": "1 year 2 days 03:04:05.6"}),
    ("timetz", "string", {"'12:00+09'": "12:00:00+09"}),
    ("tstzrange", "string", {"'[2024-01-31 09:00+09,)'": '["2024-01-31 00:00:00+00",)'}),
    ("point", "string", {"'(0.1,0.30000000000000004)'": "(0.1,0.30000000000000004)"}),
    ("bytea", "bytes", {r"'\x00ff0a5c'": "AP8KXA==", "''": ""}),
    ("date", "date", {"'0001-01-01'": "0001-01-01", "'9999-12-31'": "9999-12-31", "'2024-02-29'": "2024-02-29"}),
    ("time", "time", {"'23:59:59.999999'": "23:59:59.999999", "'00:00'": "00:00:00"}),
    ("timestamp", "datetime", {"'1969-12-31 23:59:59.5'": "1969-12-31 23:59:59.500000"}),
    ("timestamptz", "timestamp", {"'2024-05-01 09:00:00.000789+09'": "2024-05-01T00:00:00.000789Z"}),
    ("json", "json", {"E'{\"k\":\\n1}'": '{"k":\n1}', "'null'": "null"}),
    ("jsonb", "json", {"'[100000000000000000001,0.12345678901234567890]'": "[100000000000000000001, 0.12345678901234567890]"}),
    ("text[]", "json", {"ARRAY[NULL,'NULL','','x,\"y']": r'[null,"NULL","","x,\"y"]', "'{}'": "[]"}),
    ("int[]", "json", {"'{{1,2},{3,4}}'": "[[1,2],[3,4]]", "'[0:1]={5,6}'": "[5,6]"}),
    ("float8[]", "json", {"'{0.30000000000000004,NaN}'": '[0.30000000000000004,"NaN"]'}),
    ("bytea[]", "json", {r"ARRAY['\x00ff'::bytea]": r'["\\x00ff"]'}),
    ("timestamptz[]", "json", {"ARRAY['2024-01-31 09:00+09'::timestamptz]": '["2024-01-31T00:00:00+00:00"]'}),
    ("money[]", "json", {"ARRAY[1.5::money]": "[1.50]"}),
    ("fee[]", "json", {"ARRAY[1234.5::fee]": "[1234.50]"}),
    ("mood[]", "json", {"'{ok}'": '["ok"]'}),
    ("pair[]", "json", {"ARRAY[ROW(1, 'a')::pair]": '[{"n":1,"s":"a"}]'}),
    ("hstore", "json", {"'a=>1,b=>NULL'": '{"a": "1", "b": null}'}),
]  # fmt: skip

MYSQL = [
    ("tinyint(1)", "int64", {"7": "7", "-1": "-1"}),
    ("int unsigned", "int64", {"4294967295": "4294967295"}),
    ("int(6) zerofill", "int64", {"12": "12"}),
    ("bigint", "int64", {"-9223372036854775808": "-9223372036854775808"}),
    ("bigint unsigned", "decimal(20,0)", {"18446744073709551615": "18446744073709551615", "0": "0"}),
    ("year", "int64", {"2024": "2024"}),
    ("bit(1)", "bool", {"b'0'": "false", "b'1'": "true"}),
    ("bit(10)", "int64", {"b'1000000010'": "514", "0": "0"}),
    ("bit(64)", "decimal(20,0)", {"~0": "18446744073709551615"}),
    ("float", "float64", {"7654321": "7654321", "0.1": "0.1"}),
    ("double", "float64", {"0.30000000000000004e0": "0.30000000000000004"}),
    ("decimal(38,18)", "decimal(38,18)", {"12345678901234567890.000000000000000001": "12345678901234567890.000000000000000001"}),
    ("decimal(6,2) zerofill", "decimal(6,2)", {"1.5": "1.50"}),
    ("decimal(65,0)", "decimal(65,0)", {"-" + LONG[:65]: "-" + LONG[:65]}),
    ("text CHARSET utf8mb4", "string", {"CONCAT('a',CHAR(0),'b')": "a\0b", "'𠮷🍣'": "𠮷🍣", "''": "", "REPEAT('é', 9000)": "é" * 9000}),
    ("char(4)", "string", {"'ab'": "ab"}),
    ("varchar(9) CHARSET latin1", "string", {"x'80e9'": "€é"}),
    ("varchar(9) CHARSET sjis", "string", {"x'955C3F'": "表?", "''": ""}),
    ("varchar(9) CHARSET utf16", "string", {"'🍣'": "🍣"}),
    ("varchar(9) COLLATE utf8mb4_bin", "string", {"'a'": "a"}),
    ("enum('a','b')", "string", {"'b'": "b"}),
    ("set('a','b')", "string", {"'a,b'": "a,b"}),
    ("time(3)", "string", {"'300:00:00'": "300:00:00.000", "'-00:00:00.250'": "-00:00:00.250"}),
    ("time", "string", {"'-838:59:59'": "-838:59:59"}),
    ("blob", "bytes", {"x'00ff0a5c'": "AP8KXA==", "''": ""}),
    ("binary(2)", "bytes", {"x'01'": "AQA="}),
    ("geometry", "bytes", {"POINT(0, 0)": base64.b64encode(bytes(4) + b"\1\1" + bytes(19)).decode()}),
    ("date", "date", {"'2024-03-01'": "2024-03-01", "'9999-12-31'": "9999-12-31", "'0000-00-00'": None}),
    ("datetime(6)", "datetime", {"'2024-03-10 02:30:00.000001'": "2024-03-10 02:30:00.000001", "0": None}),
    ("timestamp NULL", "timestamp", {"'2024-05-01 09:00:00'": "2024-05-01T00:00:00Z"}),
    ("json", "json", {"'{\"a\": [1, null]}'": '{"a": [1, null]}'}),
]  # fmt: skip


def check_every_type(sh, database, cases, env=None):
    for number, (declared, _, values) in enumerate(cases):
        database.sql(f"CREATE TABLE t{number} (id int PRIMARY KEY, v {declared})")
        for index, literal in enumerate([*values, "NULL"]):
            database.sql(f"INSERT INTO t{number} VALUES ({index}, {literal})")
    found = []
    for number, (declared, _, _) in enumerate(cases):
        stream = extract(sh, database.url, "--table", f"t{number}", env=env)
        found.append((declared, stream.types[1], stream.values))
    assert found == [(name, kind, [*values.values(), None]) for name, kind, values in cases]


def test_every_postgres_type_under_hostile_defaults(sh, pg):
    pg.sql(f"""
        CREATE EXTENSION hstore;
        CREATE TYPE mood AS ENUM ('ok', 'so so');
        CREATE TYPE pair AS (n int, s text);
        CREATE DOMAIN amount AS money;
        CREATE DOMAIN fee AS amount;
        CREATE DOMAIN price AS numeric(6,2);
        ALTER DATABASE {pg.name} SET DateStyle = 'German, DMY';
        ALTER DATABASE {pg.name} SET IntervalStyle = sql_standard;
        ALTER DATABASE {pg.name} SET bytea_output = escape;
        ALTER DATABASE {pg.name} SET extra_float_digits = -10;
        ALTER DATABASE {pg.name} SET TimeZone = 'Asia/Tokyo';
        ALTER DATABASE {pg.name} SET client_encoding = SJIS;
        ALTER DATABASE {pg.name} SET standard_conforming_strings = off;
        ALTER DATABASE {pg.name} SET default_transaction_isolation = serializable""")
    check_every_type(sh, pg, POSTGRES, {"TZ": "America/Adak", "LC_ALL": "C.UTF-8"})


@pytest.mark.mysql
def test_every_mysql_type_under_hostile_defaults(sh, start):
    hostile = {"character_set_server": "latin1", "sql_mode": "ANSI,PAD_CHAR_TO_FULL_LENGTH"}
    server = start(Mysql(env={"TZ": "JST-9"}, settings=hostile))
    database = server.create_database()
    database.sql("SET sql_mode = '', time_zone = '+09:00'")
    server.sql("SET GLOBAL sql_select_limit = 1, sql_auto_is_null = 1")
    check_every_type(sh, database, MYSQL, {"TZ": "America/Adak"})


def test_arrays_are_the_json_that_the_server_would_write(sh, pg):
    pg.sql(r"""CREATE TABLE t AS SELECT '{t,f,NULL}'::bool[] AS bools, '{-32768,0}'::int2[] AS shorts,
        '{{{1},{NULL}},{{3},{4}}}'::int4[] AS cube, '{-9223372036854775808}'::int8[] AS longs,
        '{0.1,-Infinity,3.4e38}'::float4[] AS singles, '{1e-300,Infinity,-2.5}'::float8[] AS doubles,
        '{1.50,NaN,-0.001,1e40,-Infinity}'::numeric[] AS decimals, '{a,"b c"}'::char(4)[] AS padded,
        ARRAY[E'\t\n\001\\"/', '𠮷', chr(127)]::varchar[] AS texts, ARRAY[gen_random_uuid()] AS ids""")
    exact = {"parse_float": Decimal, "parse_int": Decimal}
    found = sh('db-extract "$PG_URL" --table t | to-ndjson --plain').stdout
    expected = pg.value("SELECT to_json(t)::text FROM t")
    assert json.loads(found, **exact) == json.loads(expected, **exact)


def test_money_keeps_the_meaning_that_its_locale_gives_it(sh, start, tmp_path_factory):
    locales = tmp_path_factory.mktemp("locales", numbered=True)
    sh(["localedef", "-i", "ja_JP", "-f", "UTF-8", locales / "ja_JP.UTF-8"])
    for directory in [locales, *locales.parents[:3]]:
        directory.chmod(directory.stat().st_mode | 0o111)
    server = start(Postgres(env={"LOCPATH": str(locales)}, settings={"lc_monetary": "ja_JP.UTF-8"}))
    database = server.create_database()
    database.sql("CREATE TABLE t (v money); INSERT INTO t VALUES (1234)")
    stream = extract(sh, database.url, "--table", "t")
    assert (stream.types, stream.values) == (["decimal(19,0)"], ["1234"])


# The column, the value, what the message shows, and the value once clamped or read as a string.
BAD_POSTGRES = [
    ("timestamptz", "infinity", "infinity", "9999-12-31T23:59:59.999999Z"),
    ("timestamp", "-infinity", "-infinity", "0001-01-01 00:00:00"),
    ("timestamptz", "0044-03-15 00:00Z BC", "0044-03-15T00:00:00Z BC", "0001-01-01T00:00:00Z"),
    ("timestamp", "20240-05-01 01:02:03", "20240-05-01 01:02:03", "9999-12-31 23:59:59.999999"),
    ("date", "5874897-12-31", "5874897-12-31", "9999-12-31"),
    ("date", "-infinity", "-infinity", "0001-01-01"),
    ("time", "24:00:00", "24:00:00", "23:59:59.999999"),
    ("numeric", "1e-50", "0." + "0" * 49 + "1", "0"),
    ("numeric", "-1e40", "-1" + "0" * 40, "-" + "9" * 38 + "." + "9" * 38),
    ("numeric", "Infinity", "Infinity", "9" * 38 + "." + "9" * 38),
    ("numeric(3,0)", "NaN", "NaN", None),
    ("numeric(5,2)", "NaN", "NaN", None),
]


@pytest.mark.parametrize(("declared", "literal", "shown", "clamped"), BAD_POSTGRES)
def test_a_value_that_does_not_fit_names_itself_and_each_hint_works(
    sh, pg, declared, literal, shown, clamped
):
    pg.sql(
        f"CREATE TABLE t (id int PRIMARY KEY, v {declared}); INSERT INTO t VALUES (7, '{literal}')"
    )
    table = (pg.url, "--table", "t")

    message = get_extract_error(sh, *table)
    assert "public.t, row id=7, column 'v'" in message
    assert f"'{shown}'" in message
    assert "--type 'v=string'" in message
    assert ("--on-bad-value 'v=clamp'" in message) == (clamped is not None)

    assert extract(sh, *table, "--type", "v=string").values == [shown]
    nulled = extract(sh, *table, "--on-bad-value", "null")
    assert (nulled.values, nulled.end["counters"]) == ([None], {"bad_values_nulled": 1})
    assert "id=7" in nulled.stderr
    clamp = ("--on-bad-value", "v=clamp", "--on-bad-value", "null")
    if clamped is None:
        assert "id=7" in get_extract_error(sh, *table, *clamp)
    else:
        assert extract(sh, *table, *clamp).values == [clamped]


def test_a_bad_key_is_never_changed(sh, pg):
    pg.sql("CREATE TABLE t (d date PRIMARY KEY); INSERT INTO t VALUES ('infinity')")
    assert "row d='infinity'" in get_extract_error(
        sh, pg.url, "--table", "t", "--on-bad-value", "null"
    )


def test_zero_dates_are_counted_and_impossible_ones_rejected(sh, mysql):
    mysql.sql("""SET sql_mode = 'ALLOW_INVALID_DATES';
        CREATE TABLE t (id int PRIMARY KEY, d datetime NOT NULL);
        INSERT INTO t VALUES (1, 0), (2, '2024-02-30'), (3, '2024-00-15')""")
    table = (mysql.url, "--table", "t")
    assert "id=2, column 'd' (datetime): '2024-02-30 00:00:00' is not on" in get_extract_error(
        sh, *table
    )
    stream = extract(sh, *table, "--on-bad-value", "d=null")
    assert stream.values == [None, None, None]
    assert stream.end["counters"] == {"zero_dates": 1, "bad_values_nulled": 2}


def test_a_character_that_sjis_lacks_is_rejected_until_the_real_charset_is_given(sh, mysql):
    mysql.sql("""CREATE TABLE t (id int PRIMARY KEY, s varchar(9) CHARSET sjis);
        INSERT INTO t VALUES (1, x'8740'), (2, x'955C'), (3, NULL)""")
    table = (mysql.url, "--table", "t")
    message = get_extract_error(sh, *table)
    assert "id=1, column 's'" in message
    assert "--charset 's=cp932'" in message
    assert extract(sh, *table, "--charset", "s=cp932").values == ["①", "表", None]
    assert extract(sh, *table, "--type", "s=bytes").values[0] == "h0A="
    assert "sjis" not in get_extract_error(sh, *table, "--charset", "s=x) FROM t; -- ")


@pytest.mark.parametrize(("encoding", "stored"), [("SQL_ASCII", "e8a1a8"), ("EUC_JP", "c9bd")])
def test_a_database_in_another_encoding_arrives_as_utf8(sh, pg_server, encoding, stored):
    options = f"ENCODING {encoding} LOCALE 'C' TEMPLATE template0"
    with pg_server.create_database(options=options) as database:
        database.sql(f"CREATE TABLE t AS SELECT convert_from('\\x{stored}', '{encoding}') AS v")
        assert extract(sh, database.url, "--table", "t").values == ["表"]


def test_bytes_that_are_not_utf8_name_their_row(sh, pg_server):
    with pg_server.create_database(options="ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0") as d:
        d.sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (4, E'caf\\xe9')")
        table = (d.url, "--table", "t")
        assert r"id=4, column 'v' (string): 'caf\xe9' is not UTF-8" in get_extract_error(sh, *table)
        assert extract(sh, *table, "--on-bad-value", "clamp").values == ["caf\ufffd"]
        assert extract(sh, *table, "--type", "v=bytes").values == ["Y2Fm6Q=="]


@pytest.mark.parametrize(
    ("expression", "requested_type", "exact", "clamped"),
    [
        ("1", "bool", "true", None),
        ("7", "bool", None, None),
        ("true", "int64", "1", None),
        ("'007'", "int64", "7", None),
        ("2.5", "int64", None, "3"),
        ("1e19", "int64", None, "9223372036854775807"),
        ("0.1", "float64", "0.1", None),
        ("9007199254740993", "float64", None, "9.007199254740992e15"),
        ("1e-7::float8", "decimal(9,8)", "0.00000010", None),
        ("99.995::numeric(5,3)", "decimal(4,2)", None, "99.99"),
        ("12.5::numeric(5,1)", "decimal(6,3)", "12.500", None),
        ("'2024-01-31'::date", "datetime", "2024-01-31 00:00:00", None),
        ("'2024-01-31 01:00'::timestamp", "date", None, "2024-01-31"),
        ("'300:00:00'", "time", None, "23:59:59.999999"),
        ("'{\"a\": 1}'", "JSON", '{"a": 1}', None),
        ("'{a}'", "json", None, None),
        ("'\\x6162'::bytea", "string", "ab", None),
    ],
)
def test_type_converts_exactly_or_stops(sh, pg, expression, requested_type, exact, clamped):
    query = (pg.url, "--query", f"SELECT {expression} AS v", "--type", f"v={requested_type}")
    if exact:
        assert extract(sh, *query).values == [exact]
    else:
        assert "row 1, column 'v'" in get_extract_error(sh, *query)
    if clamped:
        assert extract(sh, *query, "--on-bad-value", "clamp").values == [clamped]


def test_zoneless_times_become_instants_only_in_a_named_zone(sh, db):
    declared = "timestamp" if db.kind == "postgres" else "datetime"
    db.sql(f"""CREATE TABLE t (id int PRIMARY KEY, v {declared}); INSERT INTO t VALUES
        (1, '2024-03-10 02:30'), (2, '2024-11-03 01:30'), (3, '2024-11-03 02:30')""")
    table = (db.url, "--table", "t", "--type", "v=timestamp")
    assert "--timezone" in get_extract_error(sh, *table, status=2)
    assert "unknown time zone" in get_extract_error(
        sh, *table, "--timezone", "Asia/Tokio", status=2
    )
    stream = extract(sh, *table, "--timezone", "America/New_York", env={"TZ": "Asia/Tokyo"})
    assert stream.values == ["2024-03-10T07:30:00Z", "2024-11-03T05:30:00Z", "2024-11-03T07:30:00Z"]
    assert stream.end["counters"] == {"skipped_local_times": 1, "repeated_local_times": 1}
    assert extract(sh, *table, "--timezone=+09:00").values[0] == "2024-03-09T17:30:00Z"


def test_no_value_is_parsed_as_a_marker(sh, pg):
    marker = '{"$diffsync":"end","version":1,"rows":0}'
    pg.sql('CREATE TABLE t AS SELECT %s::text AS "$diffsync"', [marker])
    sh('db-extract "$PG_URL" --table t | to-ndjson | gzip-chunk | tar x')
    assert sh("zcat part-00000.json.gz").json() == {"_diffsync": marker}


def test_a_row_over_the_limit_is_rejected_by_name(sh, pg):
    query = "SELECT 5 AS id, repeat('x', 105000000) AS v"
    message = get_extract_error(sh, pg.url, "--query", query, "--key", "id")
    assert "row id=5: the size exceeds BigQuery's limit of 100 MiB a row; column 'v'" in message


def test_a_value_that_the_server_truncates_is_an_error(sh, mysql):
    query = "SELECT REPEAT('x', @@max_allowed_packet + 1) AS v"
    assert "max_allowed_packet" in get_extract_error(sh, mysql.url, "--query", query)


@pytest.mark.parametrize(
    "form", ["COALESCE({0}, {0})", "IF(id, {0}, {0})", "MAX({0})", "(SELECT {0} FROM t)"]
)
def test_a_bit_keeps_its_value_through_an_expression(sh, mysql, form):
    select = ", ".join(f"{form.format(name)} AS {name}2" for name in "abcd")
    mysql.sql(f"""CREATE TABLE t (id int PRIMARY KEY, a bit(1), b bit(8), c bit(16), d bit(64));
        INSERT INTO t VALUES (1, 1, 5, 12, ~0);
        CREATE VIEW v AS SELECT {select} FROM t""")
    [(flag, *numbers)] = extract(sh, mysql.url, "--table", "v").rows
    assert flag in ("true", "1")  # servers differ on which expressions are still of type BIT
    assert numbers == ["5", "12", str(2**64 - 1)]
