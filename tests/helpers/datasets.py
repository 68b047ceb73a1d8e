"""A dataset that one test has to itself, on the emulator or in a real project."""

from abc import ABC, abstractmethod
from typing import Any

from emulators.gcp.control import Control, LoggedRequest, ScriptedFault
from helpers.services.database import Row, make_unique_name

LOCATION = "asia-northeast1"


class Dataset(ABC):
    """What a test marked `live` may use. Table names are bare: "users"."""

    def __init__(self, project: str) -> None:
        self.project = project
        self.name = make_unique_name("diffsync_test")
        self.id = f"{project}.{self.name}"

    @abstractmethod
    def query(self, sql: str) -> list[Row]:
        """Exact values: Decimal, aware datetime for TIMESTAMP, bytes."""

    @abstractmethod
    def list_tables(self) -> list[str]:
        """Sorted names."""

    @abstractmethod
    def describe(self, table: str) -> dict[str, Any]:
        """The table resource."""

    def table(self, name: str) -> str:
        return f"{self.id}.{name}"

    def rows(self, table: str, columns: str = "*", order_by: str = "1") -> list[Row]:
        return self.query(f"SELECT {columns} FROM `{self.table(table)}` ORDER BY {order_by}")

    def columns(self, table: str) -> dict[str, str]:
        """Each column's type, as the API formats it (INTEGER, FLOAT), in order."""
        return {field["name"]: field["type"] for field in self.describe(table)["schema"]["fields"]}


class EmulatorDataset(Dataset):
    """Also scripts faults and reads logs, each limited to this dataset."""

    def __init__(self, control: Control) -> None:
        super().__init__(control.project)
        self.control = control
        control.create_dataset(self.name, LOCATION)

    def query(self, sql: str) -> list[Row]:
        return self.control.query(sql)

    def list_tables(self) -> list[str]:
        return sorted(self.control.list_tables(self.id))

    def describe(self, table: str) -> dict[str, Any]:
        return self.control.table(self.table(table))

    def inject_fault(self, action: Any, **rule: Any) -> ScriptedFault:
        return self.control.inject_fault(action, **{"about": self.name, **rule})

    def list_requests(self) -> list[LoggedRequest]:
        return self.control.list_requests(self.name)

    def list_jobs(self) -> list[dict[str, Any]]:
        return self.control.list_jobs(self.name)


class LiveDataset(Dataset):
    """Reached through Google's client, which `make test-live` points at a real project."""

    def __init__(self, client: Any) -> None:
        from google.cloud import bigquery  # slow to import, and most runs do not need it

        super().__init__(client.project)
        self._client = client
        dataset = bigquery.Dataset(self.id)
        dataset.location = LOCATION
        dataset.default_table_expiration_ms = 24 * 3600 * 1000  # in case the run is killed
        client.create_dataset(dataset)

    def query(self, sql: str) -> list[Row]:
        rows = self._client.query_and_wait(sql, location=LOCATION)
        return [tuple(row.values()) for row in rows]

    def list_tables(self) -> list[str]:
        return sorted(table.table_id for table in self._client.list_tables(self.id))

    def describe(self, table: str) -> dict[str, Any]:
        return dict(self._client.get_table(self.table(table)).to_api_repr())

    def drop(self) -> None:
        self._client.delete_dataset(self.id, delete_contents=True)
