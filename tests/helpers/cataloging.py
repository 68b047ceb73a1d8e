"""A table in Glue, and receipts written by hand, for the tests of glue-register."""

import json
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import pytest

from helpers.services.database import make_unique_name
from helpers.services.glue import Glue

DAYS = [f"dt={date(2020, 1, 1) + timedelta(n)}/" for n in range(260)]
REGISTER = 'glue-register "$TABLE"'
OPENX = "org.openx.data.jsonserde.JsonSerDe"
WRITES = ("Create", "Update", "BatchCreate", "BatchUpdate", "BatchDelete")


class Catalog:
    """The table $TABLE, whose files belong under $S3/t/."""

    def __init__(self, sh: Any, moto: Any, relay: Glue, location: str) -> None:
        self.sh, self.relay, self.location = sh, relay, location
        self.client = moto.client("glue")
        self.database = make_unique_name("db")
        self.ids = {"DatabaseName": self.database, "TableName": "t"}
        sh.env |= {"AWS_ENDPOINT_URL_GLUE": relay.url, "TABLE": f"{self.database}.t"}

    def make_receipt(
        self,
        partitions: Sequence[str] = (),
        columns: dict[str, str] | None = None,
        *,
        keys: Sequence[str] = ("dt",),
        mode: str = "append",
        **lake: Any,
    ) -> dict[str, Any]:
        columns = {"id": "int64"} if columns is None else columns
        described = {
            "location": self.location,
            "format": "ndjson.gz",
            "columns": [{"name": name, "type": kind} for name, kind in columns.items()],
            "partition_by": [{"name": key, "column": key} for key in keys],
            "partitions": list(partitions),
        }
        marker = {"$diffsync": "receipt", "version": 1, "run": "r1", "status": "committed"}
        return marker | {"mode": mode, "lake": described | lake}

    def run(self, receipt: dict[str, Any], options: str = "") -> Any:
        self.relay.requests.clear()
        return self.sh(f"{REGISTER} {options}", stdin=json.dumps(receipt), check=False)

    def register(self, *arguments: Any, options: str = "", **settings: Any) -> dict[str, Any]:
        result = self.run(self.make_receipt(*arguments, **settings), options)
        assert result.status == 0, result
        return result.json()["catalog"]

    def scan(self, options: str = "") -> Any:
        self.relay.requests.clear()
        return self.sh(f'{REGISTER} --scan "$S3/t" {options}', check=False)

    def create(self, columns: dict[str, str], keys: Sequence[str] = ("dt",), **more: Any) -> dict:
        """A table as Athena's DDL makes one."""
        storage = {
            "Columns": [{"Name": name, "Type": kind} for name, kind in columns.items()],
            "Location": self.location.rstrip("/"),
            "SerdeInfo": {"SerializationLibrary": OPENX, "Parameters": {}},
        }
        table = {
            "Name": "t",
            "TableType": "EXTERNAL_TABLE",
            "PartitionKeys": [{"Name": key, "Type": "string"} for key in keys],
            "StorageDescriptor": storage | more.pop("storage", {}),
        }
        self.client.create_database(DatabaseInput={"Name": self.database})
        self.client.create_table(DatabaseName=self.database, TableInput=table | more)
        return table | more

    def add(self, values: Sequence[str], location: str, **more: Any) -> None:
        storage = self.table()["StorageDescriptor"] | {"Location": location}
        partition = {"Values": list(values), "StorageDescriptor": storage, **more}
        self.client.create_partition(**self.ids, PartitionInput=partition)

    def table(self) -> dict[str, Any]:
        return self.client.get_table(DatabaseName=self.database, Name="t")["Table"]

    def get_columns(self, of: dict[str, Any] | None = None) -> list[tuple[str, str]]:
        return [
            (c["Name"], c["Type"]) for c in (of or self.table())["StorageDescriptor"]["Columns"]
        ]

    def get_serde_parameters(self, of: dict[str, Any] | None = None) -> dict[str, str]:
        return (of or self.table())["StorageDescriptor"]["SerdeInfo"]["Parameters"]

    def get_partitions(self) -> dict[tuple[str, ...], dict[str, Any]]:
        return {tuple(p["Values"]): p for p in self.client.get_partitions(**self.ids)["Partitions"]}

    def get_directories(self) -> dict[tuple[str, ...], str]:
        return {
            values: partition["StorageDescriptor"]["Location"].removeprefix(self.location)
            for values, partition in self.get_partitions().items()
        }

    def get_writes(self) -> list[str]:
        return [action for action in self.relay.requests if action.startswith(WRITES)]


@pytest.fixture(name="catalog")
def catalog_fixture(sh, moto, s3):
    with Glue(moto) as relay:
        yield Catalog(sh, moto, relay, f"{s3.url}/t/")
