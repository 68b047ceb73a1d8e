"""glue-register --print-ddl, held to the documented grammar of Athena and Redshift."""

import pytest
import sqlglot

from helpers.cataloging import DAYS, OPENX, catalog_fixture  # noqa: F401
from helpers.loading import assert_rejected


def test_athena_ddl_needs_no_aws_and_keeps_text_as_text(catalog):
    receipt = catalog.make_receipt(
        ["dt=it%27s%5C/", *DAYS[:100]], {"a`b": "bool"}, format="parquet"
    )
    sql = catalog.run(receipt, "--print-ddl athena").stdout
    assert catalog.relay.requests == []
    assert sql.count("ADD IF NOT EXISTS") == 2
    tokens = {token.text for token in sqlglot.tokenize(sql, "hive")}
    assert {"a`b", "it's\\", f"{catalog.location}dt=it%27s%5C/"} <= tokens
    create = sqlglot.parse_one(sql.split(";")[1], "hive")
    assert [c.name for c in create.find_all(sqlglot.exp.ColumnDef)] == ["a`b", "dt"]


def test_spectrum_ddl(catalog):
    columns = {"A b": "string", "f": "float64", "on": "date", "dt": "string"}
    receipt = catalog.make_receipt(["dt=it%27s/"], columns)
    result = catalog.run(receipt, "--print-ddl spectrum --iam-role arn:r --region eu-west-1")
    assert result.stdout.replace(catalog.database, "d").replace(catalog.location, "s3://t/") == (
        f"""CREATE EXTERNAL SCHEMA IF NOT EXISTS "d" FROM DATA CATALOG DATABASE 'd'
REGION 'eu-west-1'
IAM_ROLE 'arn:r'
CREATE EXTERNAL DATABASE IF NOT EXISTS;

CREATE EXTERNAL TABLE "d"."t" (
  "A b" varchar(65535),
  "f" double precision,
  "on" varchar(65535)
)
PARTITIONED BY (
  "dt" varchar(65535)
)
ROW FORMAT SERDE '{OPENX}'
STORED AS TEXTFILE
LOCATION 's3://t/'
TABLE PROPERTIES (
  'data_cleansing_enabled' = 'true',
  'surplus_char_handling' = 'FAIL',
  'surplus_bytes_handling' = 'FAIL',
  'invalid_char_handling' = 'FAIL',
  'numeric_overflow_handling' = 'FAIL'
);

ALTER TABLE "d"."t" ADD IF NOT EXISTS
  PARTITION ("dt" = 'it''s') LOCATION 's3://t/dt=it%27s/';
"""
    )


@pytest.mark.parametrize(
    ("kind", "clause"),
    [
        ("parquet", "AS PARQUET;"),
        ("ndjson.gz", "AS JSON 'auto ignorecase' GZIP TIMEFORMAT 'auto';"),
    ],
)
def test_copy_has_every_column_in_the_files_order(catalog, kind, clause):
    receipt = catalog.make_receipt(
        DAYS[:1], {"id": "int64", "dt": "date", "a b": "json"}, format=kind
    )
    assert_rejected(catalog.run(receipt, "--print-ddl redshift"), 2, "--manifest")
    sql = catalog.run(receipt | {"manifest": "s3://ops/m"}, "--print-ddl redshift").stdout
    _, create, _ = sqlglot.parse(sql, "redshift")
    assert [c.name for c in create.find_all(sqlglot.exp.ColumnDef)] == ["id", "dt", "a b"]
    assert sql.endswith(f"FROM 's3://ops/m'\nIAM_ROLE default\nMANIFEST\nFORMAT {clause}\n")


@pytest.mark.parametrize("dialect", ["spectrum", "redshift"])
def test_a_name_that_redshift_would_truncate_is_rejected(catalog, sh, dialect):
    receipt = catalog.make_receipt() | {"manifest": "s3://ops/m"}
    long_column = catalog.make_receipt([], {"c" * 128: "bool"}) | {"manifest": "s3://ops/m"}
    assert_rejected(catalog.run(long_column, f"--print-ddl {dialect}"), 1, "127 bytes", "--rename")
    sh.env["TABLE"] = "d." + "t" * 128
    assert_rejected(
        catalog.run(receipt, f"--print-ddl {dialect}"), 1, "127 bytes", "DATABASE.TABLE"
    )


def test_a_region_that_the_sql_cannot_name_is_rejected(catalog):
    assert_rejected(
        catalog.run(catalog.make_receipt(), "--print-ddl athena --region eu-west-1"), 2, "--region"
    )


def test_copy_has_no_column_that_only_a_directory_holds(catalog, s3, sh):
    (sh.dir / "s").write_text('[{"name": "id", "type": "INT64"}, {"name": "dt", "type": "DATE"}]')
    s3.put("t/dt=2024-01-31/log", b'{"id":1}')
    assert_rejected(catalog.scan("--schema s --print-ddl redshift"), 1, "leave 'dt' NULL")
    s3.put("t/dt=2024-01-31/log", b'{"id":1,"dt":"2024-01-31"}')
    assert '"dt" date' in catalog.scan("--schema s --print-ddl redshift").stdout
