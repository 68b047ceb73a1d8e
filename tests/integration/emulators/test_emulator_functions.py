"""Whatever the emulator lets DuckDB compute equals what ZetaSQL's reference evaluator gives."""

import random
import struct

import pytest

from emulators.gcp.bigquery.schema import Column
from emulators.gcp.bigquery.values import encode_cell
from emulators.gcp.control import Control, decode_cell
from emulators.gcp.sql.protos import decode_type, decode_value
from emulators.gcp.sql.zetasql import BUILTIN_POOL, ZetaSql
from helpers.services.paths import find_installed_path

rng = random.Random(1)


def make_decimals(integer_digits, fraction):
    def make_digits(max_digits):
        return "".join(rng.choices("0123456789", k=rng.randint(1, max_digits)))

    return [
        f"{rng.choice('+-')}{make_digits(integer_digits)}.{make_digits(fraction)}" for _ in range(8)
    ]


CLOCKS = ["00:00:00", "23:59:59.999999", "01:02:03.5", "01:02:03.00012", "01:02:03.001"]
MOMENTS = [
    f"{day} {clock}" for day in ("0001-01-01", "1969-12-31", "9999-12-31") for clock in CLOCKS
]
DOUBLES = [repr(struct.unpack("d", rng.randbytes(8))[0]) for _ in range(12)]
TEXTS = {
    "INT64": ["0", "1", "-1", "7", "-7", "63", "64", "9007199254740993", 2**63 - 1, -(2**63)],
    "FLOAT64": ["0", "-0.0", "0.1", "1e15", "1e-5", "123456789012345678", "5e-324",
                "nan", "inf", "-inf", "1.7976931348623157e308", *DOUBLES],
    "NUMERIC": ["0", "100", "-0.000000001", "0.5", "9" * 29 + ".999999999", *make_decimals(27, 9)],
    "BIGNUMERIC": ["0", "100", "-1e-38", "1e-38", "-1", "-5.7e38", *make_decimals(36, 38)],
    "BOOL": ["true", "false"],
    "STRING": ["", "a", "A", "a ", r"a\x00b", "é", "😀あ", r"\\x41\'", "12", "-007", " 1",
               "0x1F", "-0x1f", "0x7fffffffffffffff", "0x8000000000000000", "1.5", "1e3", "1_0"],
    "BYTES": ["", "a", r"\x00", r"a\\x41", "éあ😀" * 20],
    "DATE": ["0001-01-01", "0999-02-28", "1969-12-31", "9999-12-31"],
    "TIME": CLOCKS,
    "DATETIME": MOMENTS,
    "TIMESTAMP": MOMENTS,
}  # fmt: skip
# Over every pair of values a and b.
ANY_TYPE = [
    *(f"a {operator} b" for operator in ("=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM")),
    "a BETWEEN b AND a",
    "a IN (b, b)",
    "a IN UNNEST([b])",
    "a NOT IN UNNEST(IF(a = b, NULL, [b]))",
    "CASE a WHEN b THEN 1 ELSE 2 END",
    "CASE WHEN a = b THEN a END",
    "IF(a < b, a, b)",
    "IFNULL(a, b)",
    "COALESCE(a, b)",
    "NULLIF(a, b)",
    "GREATEST(a, b)",
    "LEAST(a, b)",
    "CAST(a AS STRING)",
    "FORMAT('%T', a)",
]
HASHING = [
    "TO_HEX(MD5(a))",
    "SHA1(a)",
    "TO_BASE64(SHA256(a))",
    "BYTE_LENGTH(a)",
    "LENGTH(a)",
    "CHAR_LENGTH(TO_HEX(SHA1(a)))",
    "a || b",
    "CONCAT(a, b, a)",
    "SUBSTR(a, 2)",
    "SUBSTR(a, 2, 1)",
    "SUBSTR(a, -1)",
    "LEFT(a, 1)",
    "STARTS_WITH(a, b)",
    "ARRAY_LENGTH([a, b])",
    "CAST('0x' || SUBSTR(TO_HEX(MD5(a)), 1, 15) AS INT64)",
]
NUMBERS = [f"SAFE_CAST(a AS {kind})" for kind in ("INT64", "FLOAT64", "NUMERIC", "BIGNUMERIC")]
DAYS = [f"CAST(a AS {kind})" for kind in ("DATE", "DATETIME", "TIMESTAMP")]
BY_TYPE = {
    "INT64": [
        *NUMBERS,
        *("a & b", "a | b", "a ^ b", "~a", "IF(b < 0, 0, a >> b)", "IF(b < 0, 0, a << b)"),
        "FROM_HEX(CAST(a & 4095 AS STRING))",
        *("IF(b IN (0, -1), 0, MOD(a, b))", "IF(b IN (0, -1), 0, DIV(a, b))", "CAST(a AS BOOL)"),
        "ABS(-DIV(a, 4)) + DIV(b, 8) * 2 - 1",
    ],
    "FLOAT64": [
        *NUMBERS,
        "IS_NAN(a)",
        "IS_INF(a)",
        "IF(IS_NAN(a), '', FORMAT('%.17g', a))",
        "FORMAT('%.16e', a)",
    ],
    "NUMERIC": [*NUMBERS, "SAFE_ADD(a, b)"],
    "BIGNUMERIC": [*NUMBERS, "SAFE_MULTIPLY(a, b)"],
    "BOOL": ["a AND b", "a OR NOT b", "a IS TRUE", "a IS FALSE", "CAST(a AS INT64)"],
    "STRING": [*HASHING, *NUMBERS, "CAST(a AS BYTES)", "ARRAY_TO_STRING([a, b], ',')"],
    "BYTES": [*HASHING, "TO_BASE64(a)", "FROM_HEX(TO_HEX(a))"],
    "DATE": [*DAYS, "UNIX_DATE(a)", "TIMESTAMP(a)"],
    "DATETIME": [
        *DAYS,
        "DATE(a)",
        "TIMESTAMP(a)",
        "TIMESTAMP(a, 'UTC')",
        "SAFE.TIMESTAMP(a, 'America/New_York')",
    ],
    "TIMESTAMP": [*DAYS, "DATE(a)", "DATETIME(a)", "UNIX_MICROS(a)", "SAFE.DATETIME(a, 'Japan')"],
}
AGGREGATES = {
    "INT64": ["BIT_XOR(a)", "BIT_OR(a)", "BIT_AND(a)", "SUM(DIV(a, 4))"],
    "NUMERIC": ["SUM(a / 4)", "AVG(a)"],
    "BIGNUMERIC": ["SUM(a / 4)", "AVG(a)"],
    "BOOL": ["LOGICAL_AND(a)", "LOGICAL_OR(a)", "COUNTIF(a)"],
    "STRING": ["STRING_AGG(a, ',' ORDER BY a DESC)"],
}


@pytest.fixture(scope="module")
def check(emulator, tmp_path_factory):
    control = Control.from_environment(emulator.environment())
    package = find_installed_path("zetasql", "test")

    def check(expressions, rest):
        sql = f"SELECT {', '.join(expressions)} {rest}"
        catalog = {"simple_catalog": zetasql.functions, "descriptor_pool_list": BUILTIN_POOL}
        reply = zetasql.call("EvaluateQuery", sql=sql, options=zetasql.options({}), **catalog)
        columns = [Column("", decode_type(column.type)) for column in reply.prepared.columns]
        for row, reference in zip(control.query(sql), reply.content.table_data.row, strict=True):
            for text, got, value, column in zip(
                expressions, row, reference.cell, columns, strict=True
            ):
                wire = encode_cell(
                    decode_value(value, column.type), column.type, int64_timestamps=True
                )
                expected = decode_cell(wire["v"], column.to_json())
                assert got == expected or repr(got) == repr(expected), (text, row[:2])

    with ZetaSql(package, tmp_path_factory.mktemp("zetasql")) as zetasql:
        yield check


def make_values(kind):
    casts = ", ".join(f"CAST('{text}' AS {kind})" for text in TEXTS[kind])
    return f"UNNEST([NULL, {casts}])"


@pytest.mark.parametrize("kind", TEXTS)
def test_functions(check, kind):
    values = make_values(kind)
    pairs = f"FROM {values} a WITH OFFSET i, {values} b WITH OFFSET j ORDER BY i, j"
    check(["a", "b", *ANY_TYPE, *BY_TYPE.get(kind, [])], pairs)


@pytest.mark.parametrize("kind", TEXTS)
def test_aggregates_and_order(check, kind):
    aggregates = ["MIN(a)", "MAX(a)", "COUNT(DISTINCT a)", *AGGREGATES.get(kind, [])]
    for condition in ("TRUE", "FALSE"):
        check(aggregates, f"FROM {make_values(kind)} a WHERE {condition}")
    check(
        ["i", "RANK() OVER (ORDER BY a DESC)"],
        f"FROM {make_values(kind)} a WITH OFFSET i ORDER BY a, i",
    )
