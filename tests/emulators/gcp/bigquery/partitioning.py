"""Partitioning and clustering."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from ..errors import Json, make_invalid_error, require_member
from .schema import Columns, find_column_index

FORMATS = {"HOUR": "%Y%m%d%H", "DAY": "%Y%m%d", "MONTH": "%Y%m", "YEAR": "%Y"}
PARTITIONING_MEMBERS = ("timePartitioning", "rangePartitioning", "clustering")
UNCLUSTERABLE = ("FLOAT64", "BYTES", "TIME", "JSON", "ARRAY", "STRUCT")
MAX_PARTITIONS = 10_000


@dataclass(frozen=True)
class Partitioning:
    """`unit` is RANGE, a key of FORMATS, or empty. By time with no field means by ingestion."""

    unit: str = ""
    field: str = ""
    bounds: tuple[int, ...] = ()

    @classmethod
    def from_resource(cls, resource: Json) -> "Partitioning":
        if (by_time := resource.get("timePartitioning")) is not None:
            return cls(by_time.get("type") or "DAY", (by_time.get("field") or "").lower())
        if by_range := resource.get("rangePartitioning"):
            limits = require_member(by_range, "range")
            bounds = tuple(
                int(require_member(limits, name)) for name in ("start", "end", "interval")
            )
            return cls("RANGE", require_member(by_range, "field").lower(), bounds)
        return cls()

    def __str__(self) -> str:
        return f"interval(type:{self.unit.lower()},field:{self.field})" if self.unit else "none"

    def build_id_sql(self, columns: Columns) -> str:
        """SQL for a row's partition id, from its columns or else the id it already has."""
        if not self.unit:
            return "''"
        if not self.field:
            return f"coalesce(part, '{datetime.now(UTC):{FORMATS[self.unit]}}')"
        value = f"c{find_column_index(columns, self.field)}"
        if self.unit == "RANGE":
            start, end, step = self.bounds
            inside = f"{value} >= {start} AND {value} < {end}"
            text = f"({value} - ({value}::HUGEINT - ({start})) % {step})::VARCHAR"
        else:
            inside = f"year({value}) BETWEEN 1960 AND 2159"
            text = f"strftime({value}, '{FORMATS[self.unit]}')"
        return (
            f"CASE WHEN {value} IS NULL THEN '__NULL__' WHEN {inside} THEN {text} "
            "ELSE '__UNPARTITIONED__' END"
        )

    def build_start_sql(self) -> str:
        """SQL for the minimum value that a row's partition can hold."""
        if self.unit == "RANGE":
            return "TRY_CAST(part AS BIGINT)"
        return f"try_strptime(part, '{FORMATS[self.unit]}')"

    def check_decorator(self, partition: str) -> None:
        if not self.unit:
            raise make_invalid_error(
                "Cannot read or write a partition of a table that is not partitioned."
            )
        try:
            if self.unit == "RANGE":
                valid = int(partition) in range(*self.bounds)
            else:
                parsed = datetime.strptime(partition, FORMATS[self.unit])
                valid = f"{parsed:{FORMATS[self.unit]}}" == partition
        except ValueError:
            valid = partition in ("__NULL__", "__UNPARTITIONED__")
        if not valid:
            raise make_invalid_error(
                f'Invalid partition key "{partition}" for partitioning {self}.'
            )

    def has_expired(self, partition: str, lifetime_ms: int) -> bool:
        if not re.fullmatch("[0-9]+", partition):
            return False
        cutoff = datetime.now(UTC) - timedelta(milliseconds=lifetime_ms)
        return partition < f"{cutoff:{FORMATS[self.unit]}}"


def get_clustering(resource: Json) -> list[str]:
    return [name.lower() for name in (resource.get("clustering") or {}).get("fields") or []]


def get_column_kind(columns: Columns, name: str, purpose: str) -> str:
    index = find_column_index(columns, name)
    if index is None:
        raise make_invalid_error(
            f"The field specified for {purpose} cannot be found in the schema: {name}"
        )
    return columns[index].type.kind


def check_partitioning_and_clustering(resource: Json, columns: Columns) -> None:
    partitioning = Partitioning.from_resource(resource)
    if "timePartitioning" in resource and "rangePartitioning" in resource:
        raise make_invalid_error(
            "Only one of time partitioning and range partitioning can be specified."
        )
    if "timePartitioning" in resource and partitioning.unit not in FORMATS:
        raise make_invalid_error(
            f"Invalid value for type: {partitioning.unit} is not a valid value"
        )
    if resource.get("requirePartitionFilter") and not partitioning.unit:
        raise make_invalid_error(
            "Cannot require a partition filter on a table that is not partitioned."
        )
    if partitioning.field:
        allowed = {"RANGE": ["INT64"], "HOUR": ["TIMESTAMP", "DATETIME"]}
        kinds = allowed.get(partitioning.unit, ["TIMESTAMP", "DATETIME", "DATE"])
        if (kind := get_column_kind(columns, partitioning.field, "partitioning")) not in kinds:
            raise make_invalid_error(
                f"The field specified for {partitioning.unit} partitioning can only be of type "
                f"{' or '.join(kinds)}. The type found is: {kind}."
            )
    if partitioning.bounds:
        start, end, step = partitioning.bounds
        if step < 1 or start >= end:
            raise make_invalid_error(
                "Range partitioning needs start below end, and a positive interval."
            )
    clustering = get_clustering(resource)
    if len(clustering) > 4 or len(set(clustering)) < len(clustering):
        raise make_invalid_error("At most 4 distinct clustering fields can be specified.")
    for name in clustering:
        if (kind := get_column_kind(columns, name, "clustering")) in UNCLUSTERABLE:
            raise make_invalid_error(
                f"Field {name} has type {kind}, which is not supported for clustering."
            )
    for field in resource.get("schema", {}).get("fields", []):
        if field["name"].lower() in clustering and field.get("collation"):
            raise make_invalid_error(
                f"Field {field['name']} has a collation, and cannot be clustered."
            )


def check_compatible(table: Json, requested: Json) -> None:
    """The partitioning and clustering in `requested` must equal those of `table`."""
    actual = Partitioning.from_resource(table), get_clustering(table)
    expected = Partitioning.from_resource(requested), get_clustering(requested)
    if actual != expected:
        raise make_invalid_error(
            "Incompatible table partitioning specification. Expects partitioning specification "
            f"{actual[0]} clustering({','.join(actual[1])}), "
            "but input partitioning specification is "
            f"{expected[0]} clustering({','.join(expected[1])})"
        )
