"""Trino, Athena's engine, reads what lake-put wrote through the catalog that we registered."""

import base64
import gzip
import math
from datetime import datetime
from decimal import Decimal

import pytest

from helpers.services.database import make_unique_name
from helpers.services.glue import Glue
from helpers.services.trino import Trino

pytestmark = pytest.mark.compat

FORMATS = {"parquet": "to-parquet", "ndjson": "to-ndjson | gzip-chunk"}
EVERY_TYPE = r"""
    CREATE TABLE every (
        id bigint, yes boolean, f float8, d9 numeric(9,2), d18 numeric(18,0), d38 numeric(38,9),
        d50 numeric(50,10), free numeric, s text, b bytea, day date, t time, dt timestamp,
        ts timestamptz, j json);
    INSERT INTO every VALUES
        (-9223372036854775808, true, 1e-7, -9999999.99, 999999999999999999,
         12345678901234567890123456789.123456789, 1e39, 0.000000000000000000001,
         E'鈴木 😀 "\\\n\t\r\u2028', '\x00ff10', '0001-01-01', '23:59:59.999999',
         '2024-01-31 12:00:00.123456', '9999-12-31 23:59:59.999999Z', '{"Env": "a", "env": 1.10}'),
        (0, false, '-Infinity', 0.01, 0, 0, 0, 10, '', '', '1582-10-10', '00:00',
         '1969-12-31 23:59:59.5', '1500-01-01 00:00:00Z', 'null'),
        (9007199254740993, true, 'NaN', 1, 1, 1, 1, 1, '010', 'a', '9999-12-31', '01:02:03',
         '0001-01-01', '2024-01-31 12:00:00+09', '"x"');
    INSERT INTO every (id) VALUES (9223372036854775807)"""


@pytest.fixture(scope="module")
def trino(minio, moto_server):
    with Glue(moto_server) as glue, Trino(minio, glue.url) as server:
        server.glue_url = glue.url
        yield server


@pytest.fixture
def lake(trino, pg, s3, moto, sh):
    """The name of a database in Glue."""
    sh.env |= {"AWS_ENDPOINT_URL_GLUE": trino.glue_url, "LAKE": make_unique_name("lake")}
    return sh.env["LAKE"]


def publish(sh, table, writer, put="", register=""):
    sh(f"""db-extract "$PG_URL" --table {table} | {writer} | lake-put {put} "$S3/{table}/" |
           glue-register {register} "$LAKE.{table}" """)


def is_same_value(source, read):
    """Whether Trino's JSON represents the value that psycopg read."""
    if source is None or read is None:
        return source is read
    if isinstance(source, float):
        return float(read) == source or (math.isnan(source) and read == "NaN")
    if isinstance(source, datetime):
        return datetime.fromisoformat(read).replace(tzinfo=None) == source
    if isinstance(source, Decimal | bytes):
        return (Decimal if isinstance(source, Decimal) else base64.b64decode)(read) == source
    return (type(source).fromisoformat(read) if hasattr(source, "isoformat") else read) == source


@pytest.mark.parametrize("kind", FORMATS)
def test_every_type_has_the_sources_value(trino, lake, pg, sh, kind):
    pg.sql(EVERY_TYPE)
    publish(sh, "every", FORMATS[kind])
    source = pg.sql("""SELECT id, yes, f, d9, d18, d38, d50, free, s, b, day, t, dt,
                              ts AT TIME ZONE 'UTC', j::text FROM every ORDER BY id""")
    # A Parquet timestamp is shown to the millisecond unless the reader is asked for more.
    session = {"timestamp_precision": "MICROSECONDS"} if kind == "parquet" else {}
    read = trino.query(f"SELECT * FROM {lake}.every ORDER BY id", **session)
    pairs = [pair for rows in zip(source, read, strict=True) for pair in zip(*rows, strict=True)]
    assert [pair for pair in pairs if not is_same_value(*pair)] == []


@pytest.mark.parametrize("kind", FORMATS)
def test_odd_names_and_values_survive_a_new_column_and_a_replace(trino, lake, pg, sh, kind):
    pg.sql("""
        CREATE TABLE odd ("Id" int, "名前" text, "ＡＢ" text, "a b:c" text, "1st#" text,
                          "select" text, land text);
        INSERT INTO odd VALUES (1, '一', 'w', 'x', 'y', 'z', 'a/b:c %'),
                               (2, '二', 'w', 'x', 'y', 'z', '日本'),
                               (3, '三', 'w', 'x', 'y', 'z', NULL)""")
    writer = f"{FORMATS[kind]} --partition-by land"
    publish(sh, "odd", writer)
    odd = '"a b:c", "1st#"' if kind == "parquet" else 'a_b_c, "1st_"'
    query = f'SELECT id, "名前", "ａｂ", {odd}, "select", land{{}} FROM {lake}.odd ORDER BY 1'
    assert trino.query(query.format("")) == [list(r) for r in pg.sql("TABLE odd ORDER BY 1")]

    pg.sql('ALTER TABLE odd ADD "新" int DEFAULT 7; DELETE FROM odd WHERE "Id" = 2')
    publish(sh, "odd", writer)
    assert trino.query(query.format(', "新"')) == [list(r) for r in pg.sql("TABLE odd ORDER BY 1")]
    assert len(trino.query(f'SELECT * FROM {lake}."odd$partitions"')) == 2


def test_a_database_table_joins_scanned_logs(trino, lake, pg, s3, sh):
    pg.sql("CREATE TABLE users AS SELECT * FROM (VALUES (1, '鈴木'), (2, 'Ann')) t(id, name)")
    publish(sh, "users", "to-parquet")
    first = '{"userId":1,"@tags":{"Env":"a","env":"b"}}\n'
    s3.put("logs/2024/01/31/23/a.gz", gzip.compress(first.encode()))
    sh("from-ndjson --print-schema >schema.json", stdin=first)
    sh('glue-register "$LAKE.logs" --scan "$S3/logs" --schema schema.json')
    s3.put("logs/2024/02/01/00/b.gz", gzip.compress(b'{"userId":2}\n'))
    sh('glue-register "$LAKE.logs" --scan "$S3/logs" --since 2024-02-01')
    assert trino.query(f"""SELECT name, day, _tags FROM {lake}.users
                           JOIN {lake}.logs ON id = userid ORDER BY id""") == [
        ["鈴木", "31", '{"Env":"a","env":"b"}'],
        ["Ann", "01", None],
    ]


def test_projection_alone_finds_every_row(trino, lake, pg, moto, sh):
    pg.sql("""CREATE TABLE hits AS SELECT n, now() - n * interval '7 hours' AS at,
                  (ARRAY['jp', NULL])[n % 2 + 1] AS land FROM generate_series(0, 3) n""")
    keys = "--partition-by 'dt=at:%F' --partition-by 'hour=at:%H' --partition-by land"
    publish(sh, "hits", f"to-parquet {keys} --timezone Pacific/Kiritimati", register="--projection")
    glue, table = moto.client("glue"), {"DatabaseName": lake, "TableName": "hits"}
    for partition in glue.get_partitions(**table)["Partitions"]:
        glue.delete_partition(**table, PartitionValues=partition["Values"])
    read = trino.query(f"SELECT n, land FROM {lake}.hits ORDER BY n")
    assert read == [[0, "jp"], [1, None], [2, "jp"], [3, None]]
