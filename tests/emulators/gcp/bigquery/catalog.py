"""Tables as immutable values, and the transactions that replace them."""

import secrets
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..errors import ApiError, Json, make_invalid_error, make_not_found_error, make_query_error
from .engine import ROWS, Segment, Usage, map_columns_by_name
from .names import Ref, check_labels, check_table_name
from .partitioning import MAX_PARTITIONS, Partitioning, check_partitioning_and_clustering
from .schema import Columns, parse_columns, validate_fields


def get_time_ms() -> int:
    return time.time_ns() // 10**6


def generate_etag() -> str:
    return secrets.token_urlsafe(16) + "=="


def build_partition_filter(partitions: Iterable[str]) -> str:
    return f"part IN ({', '.join(map(repr, ['none', *partitions]))})"


def get_kms_key(encryption: Json | None) -> str:
    key: str = (encryption or {}).get("kmsKeyName", "")
    if "/cryptoKeyVersions/" in key:
        raise make_invalid_error("A key's resource ID cannot include a version.")
    return key


def validate_resource(given: Json) -> Json:
    """Validate what a request or job says of a table, and format it as replies do."""
    resource = {name: value for name, value in given.items() if value is not None}
    fields = validate_fields(resource.pop("schema", {}).get("fields") or [])
    if fields:
        resource["schema"] = {"fields": fields}
    if "expirationTime" in resource:
        resource["expirationTime"] = str(resource["expirationTime"])
    if "timePartitioning" in resource:
        by_time = {k: v for k, v in resource["timePartitioning"].items() if v is not None}
        resource["timePartitioning"] = {"type": "DAY"} | by_time
        if by_time.get("requirePartitionFilter"):
            resource.setdefault("requirePartitionFilter", True)
    if len(resource.get("description", "")) > 16_384:
        raise make_invalid_error("The table's description is too long: at most 16384 characters.")
    get_kms_key(resource.get("encryptionConfiguration"))
    check_labels(resource.get("labels"))
    check_partitioning_and_clustering(resource, parse_columns(fields))
    return resource


@dataclass(frozen=True, eq=False)
class Table:
    """Its rows are those of `segments` less those of `removed`."""

    ref: Ref
    location: str
    resource: Json
    segments: tuple[Segment, ...] = ()
    removed: tuple[Segment, ...] = ()
    row_policies: tuple[Json, ...] = ()
    # Replaced when all rows are; and for each partition, when any row in it is changed.
    contents: object = field(default_factory=object)
    mutations: dict[str, object] = field(default_factory=dict)
    created: int = field(default_factory=get_time_ms)
    modified: int = field(default_factory=get_time_ms)
    etag: str = field(default_factory=generate_etag)

    @property
    def fields(self) -> list[Json]:
        return list(self.resource.get("schema", {}).get("fields", []))

    @cached_property
    def columns(self) -> Columns:
        return parse_columns(self.fields)

    @cached_property
    def partitioning(self) -> Partitioning:
        return Partitioning.from_resource(self.resource)

    @property
    def has_expired(self) -> bool:
        return int(self.resource.get("expirationTime", 2**63)) <= get_time_ms()

    @property
    def partition_lifetime(self) -> int:
        return int(self.resource.get("timePartitioning", {}).get("expirationMs", 0))

    @cached_property
    def usage(self) -> Usage:
        usage: Usage = defaultdict(Counter)
        for segment in self.segments:
            for partition, sizes in segment.usage.items():
                usage[partition].update(sizes)
        for segment in self.removed:
            for partition, sizes in segment.usage.items():
                usage[partition].subtract(sizes)
        lifetime = self.partition_lifetime
        return {
            partition: sizes
            for partition, sizes in usage.items()
            if sizes[ROWS] and not (lifetime and self.partitioning.has_expired(partition, lifetime))
        }

    def count_rows(self, partition: str = "") -> int:
        return sum(sizes[ROWS] for key, sizes in self.usage.items() if partition in ("", key))

    def count_bytes(self, partitions: Iterable[str]) -> int:
        return sum(self.usage[p].total() - self.usage[p][ROWS] for p in partitions)

    def build_rows_sql(self, partition: str = "") -> str:
        """SQL for the rows of the table, or of one partition."""
        selects = [
            f"SELECT rid, part{map_columns_by_name(segment.columns, self.columns)} "
            f"FROM {segment.name}"
            for segment in self.segments
        ] or [
            f"SELECT 0::BIGINT AS rid, '' AS part{map_columns_by_name((), self.columns)} "
            "WHERE false"
        ]
        sql = f"SELECT * FROM ({' UNION ALL '.join(selects)})"
        if self.removed:
            gone = " UNION ALL ".join(f"SELECT rid FROM {s.name}" for s in self.removed)
            sql += f" ANTI JOIN ({gone}) USING (rid)"
        if partition or self.partition_lifetime:
            sql += f" WHERE {build_partition_filter(p for p in self.usage if partition in ('', p))}"
        return sql

    def copy_with_changes(self, **changes: Any) -> "Table":
        table = replace(self, **changes, modified=get_time_ms(), etag=generate_etag())
        if len(table.usage) > MAX_PARTITIONS:
            raise ApiError("quotaExceeded", f"A table can have {MAX_PARTITIONS} partitions.")
        return table

    def copy_with_members(self, **members: Any) -> "Table":
        """Set members of the resource; None removes one."""
        return self.copy_with_changes(resource=validate_resource(self.resource | members))

    def copy_without_rows(self) -> "Table":
        return self.copy_with_changes(segments=(), removed=(), contents=object(), mutations={})

    def to_json(self) -> Json:
        key = get_kms_key(self.resource.get("encryptionConfiguration"))
        in_use = {"encryptionConfiguration": {"kmsKeyName": f"{key}/cryptoKeyVersions/1"}}
        return (
            self.resource
            | (in_use if key else {})
            | {
                "kind": "bigquery#table",
                "id": str(self.ref),
                "tableReference": self.ref.to_json(),
                "etag": self.etag,
                "type": "TABLE",
                "location": self.location,
                "creationTime": str(self.created),
                "lastModifiedTime": str(self.modified),
                "numRows": str(self.count_rows()),
                "numBytes": str(self.count_bytes(self.usage)),
            }
        )


class Conflict(ApiError):
    """Another job has changed what this one read."""

    def __init__(self, ref: Ref) -> None:
        text = f"Could not serialize access to table {ref} due to concurrent update"
        super().__init__("invalidQuery", text)
        self.ref = ref

    def to_transaction_error(self) -> ApiError:
        text = f"Transaction is aborted due to concurrent update against table {self.ref}"
        return make_query_error(text)


# Runs on the snapshot, and again on the latest table at commit. None is no table.
Change = Callable[[Table | None], Table | None]


class Catalog:
    def __init__(self) -> None:
        self.datasets: dict[tuple[str, str], Json] = {}
        # Replaced, never changed, so that a reference to it is a snapshot.
        self.tables: dict[Ref, Table] = {}
        self.lock = threading.RLock()

    def get_dataset(self, project: str, name: str) -> Json:
        if (project, name) not in self.datasets:
            raise make_not_found_error(f"Dataset {project}:{name}")
        return self.datasets[project, name]

    def list_tables(self, project: str, dataset: str) -> list[Table]:
        tables = (t for r, t in self.tables.items() if (r.project, r.dataset) == (project, dataset))
        return sorted((t for t in tables if not t.has_expired), key=lambda t: t.ref.table)

    def make_table(self, ref: Ref, given: Json) -> Table:
        """Make a table with its dataset's defaults; a Change must still publish it."""
        check_table_name(ref.table)
        dataset, resource = self.get_dataset(ref.project, ref.dataset), validate_resource(given)
        if "timePartitioning" in resource and "defaultPartitionExpirationMs" in dataset:
            lifetime = dataset["defaultPartitionExpirationMs"]
            resource["timePartitioning"].setdefault("expirationMs", lifetime)
        elif "defaultTableExpirationMs" in dataset:
            expires = get_time_ms() + int(dataset["defaultTableExpirationMs"])
            resource.setdefault("expirationTime", str(expires))
        return Table(ref, dataset["location"], resource)

    def change_table(self, ref: Ref, change: Change) -> Table | None:
        with self.lock:
            self.tables = apply_change(self.tables, ref, change)
            return self.tables.get(ref)


def find_live_table(tables: dict[Ref, Table], ref: Ref) -> Table | None:
    table = tables.get(ref)
    return None if table is None or table.has_expired else table


def require_table(table: Table | None, ref: Ref) -> Table:
    if table is None:
        raise make_not_found_error(f"Table {ref}")
    return table


def apply_change(tables: dict[Ref, Table], ref: Ref, change: Change) -> dict[Ref, Table]:
    result = dict(tables)
    if table := change(find_live_table(tables, ref)):
        result[ref] = table
    else:
        result.pop(ref, None)
    return result


class Transaction:
    """Sees the tables as they were when it began, plus its own changes."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        # Holding the snapshot keeps its segments from being dropped.
        self.snapshot = self.tables = catalog.tables
        self.changes: list[tuple[Ref, Change]] = []

    def find(self, ref: Ref) -> Table | None:
        return find_live_table(self.tables, ref)

    def apply(self, ref: Ref, change: Change) -> None:
        self.tables = apply_change(self.tables, ref, change)
        self.changes.append((ref, change))

    def commit(self) -> None:
        with self.catalog.lock:
            tables = self.catalog.tables
            for ref, change in self.changes:
                tables = apply_change(tables, ref, change)
            self.catalog.tables = tables
