"""The Python peers: ADBC or ConnectorX reads Arrow batches, and polars or pyarrow writes them.

usage: arrow_peer.py adbc|connectorx ndjson|parquet URL QUERY
"""

from __future__ import annotations

import sys
from typing import Any

# Each library is imported only by the run that uses it, so that none is timed for another.


def write_batches(output_format: str, schema: Any, batches: Any) -> None:
    if output_format == "parquet":
        import pyarrow.parquet

        with pyarrow.parquet.ParquetWriter(sys.stdout.buffer, schema, compression="zstd") as out:
            for batch in batches:
                out.write_batch(batch)
        return
    import polars

    as_base64 = polars.col(polars.Binary).bin.encode("base64")
    for batch in batches:
        frame: Any = polars.from_arrow(batch)
        if polars.Binary in frame.dtypes:
            frame = frame.with_columns(as_base64)
        frame.write_ndjson(sys.stdout.buffer)


def main(reader: str, output_format: str, url: str, query: str) -> None:
    if reader == "connectorx":
        import connectorx

        table = connectorx.read_sql(url, query, return_type="arrow")
        write_batches(output_format, table.schema, table.to_batches())
        return
    import adbc_driver_postgresql.dbapi

    with adbc_driver_postgresql.dbapi.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute(query)
        batches = cursor.fetch_record_batch()
        write_batches(output_format, batches.schema, batches)


main(*sys.argv[1:])
