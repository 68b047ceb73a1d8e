"""The emulator's Parquet loads."""

import io
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

from helpers.chunking import chunks
from helpers.emulator_api import Api, format_job_error
from helpers.loading import stream

NOON = datetime(2024, 1, 31, 12, tzinfo=UTC)


def load_file(bq, data, fields=(), **config):
    return format_job_error(
        Api(bq).load(data, fields=list(fields), sourceFormat="PARQUET", **config)
    )


def make_parquet_file(values):
    out = io.BytesIO()
    pq.write_table(pa.table({"v": values}), out)
    return out.getvalue()


def test_what_to_parquet_writes_loads_by_its_own_schema(sh, bq):
    cases = {
        "bool": ("true", True),
        "int64": ("-1", -1),
        "float64": ("0.5", 0.5),
        "decimal(12,2)": ("-1.50", Decimal("-1.5")),
        "decimal(38,0)": ("9" * 38, Decimal("9" * 38)),
        "decimal": ("1.50", "1.50"),
        "json": ("[1]", "[1]"),
        "bytes": ("AP8=", b"\0\xff"),
        "date": ("2024-01-31", date(2024, 1, 31)),
        "time": ("12:00:00", "12:00:00"),
        "datetime": ("2024-01-31 12:00:00", NOON),
        "timestamp": ("2024-01-31T12:00:00Z", NOON),
    }
    fields, values = zip(*cases.values(), strict=True)
    columns = {f"c{i}": kind for i, kind in enumerate(cases)}
    (data,) = chunks(sh, "to-parquet", stream([fields], columns, key=())).files.values()
    assert "overflow" in load_file(bq, data)
    assert load_file(bq, data, decimalTargetTypes=["NUMERIC", "BIGNUMERIC"]) == ""
    assert bq.rows("t") == [values]


def test_what_google_does_not_document_is_rejected(bq):
    assert "not in Parquet format" in load_file(bq, b'{"v":1}\n')
    assert "cannot be loaded" in load_file(bq, make_parquet_file(pa.array(["1"], pa.json_())))
    zoneless = make_parquet_file(pa.array([0], pa.timestamp("us")))
    assert "changed type" in load_file(bq, zoneless, [{"name": "v", "type": "DATETIME"}])
    assert "Cannot add field v" in load_file(bq, zoneless, [{"name": "w", "type": "TIMESTAMP"}])
