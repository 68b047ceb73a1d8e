"""How load, copy and query jobs write their destination, and what each disposition keeps."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from ..errors import ApiError, Json, make_invalid_error, make_not_found_error, require_member
from .catalog import Conflict, Table, get_kms_key
from .engine import ROWS, Segment, map_columns_by_name
from .job_context import JobContext
from .names import Ref
from .partitioning import PARTITIONING_MEMBERS, check_compatible
from .schema import extend_fields, parse_columns

ENUMS = {
    "createDisposition": ("CREATE_IF_NEEDED", "CREATE_NEVER"),
    "writeDisposition": ("WRITE_APPEND", "WRITE_EMPTY", "WRITE_TRUNCATE", "WRITE_TRUNCATE_DATA"),
    "schemaUpdateOptions": ("ALLOW_FIELD_ADDITION", "ALLOW_FIELD_RELAXATION"),
}


@dataclass(frozen=True)
class Destination:
    kind: str
    config: Json
    ref: Ref
    partition: str
    disposition: str

    @classmethod
    def from_config(cls, kind: str, config: Json) -> "Destination":
        for name, allowed in ENUMS.items():
            given = config.get(name) or []
            for value in [given] if isinstance(given, str) else given:
                if value not in allowed or (kind, value) == ("copy", "WRITE_TRUNCATE_DATA"):
                    raise make_invalid_error(
                        f"Invalid value for {name}: {value} is not a valid value"
                    )
        ref, partition = Ref.from_json(require_member(config, "destinationTable")).split_decorator()
        default = "WRITE_APPEND" if kind == "load" else "WRITE_EMPTY"
        destination = cls(kind, config, ref, partition, config.get("writeDisposition") or default)
        if config.get("schemaUpdateOptions") and (
            destination.replaces_table or destination.disposition == "WRITE_EMPTY"
        ):
            raise make_invalid_error(
                "Schema update options should only be specified with WRITE_APPEND or "
                "WRITE_TRUNCATE_DATA disposition, or with WRITE_TRUNCATE on a table partition."
            )
        return destination

    @property
    def encryption(self) -> Json | None:
        return self.config.get("destinationEncryptionConfiguration")

    @property
    def truncates(self) -> bool:
        return self.disposition.startswith("WRITE_TRUNCATE")

    @property
    def replaces_table(self) -> bool:
        return self.disposition == "WRITE_TRUNCATE" and not self.partition


@dataclass
class Write:
    context: JobContext
    destination: Destination
    fields: list[Json]
    # A copy inherits its source's partitioning, clustering, keys and row policies.
    source: Table | None = None

    @property
    def partitioning_members(self) -> Json:
        stated = self.source.resource if self.source else self.destination.config
        return {name: stated[name] for name in PARTITIONING_MEMBERS if stated.get(name) is not None}

    def run(self, rows: str, discarded: int = 0) -> Segment:
        """Write `rows`, whose columns are `fields`; `discarded` more are only counted."""
        context, destination, engine = self.context, self.destination, self.context.backend.engine
        snapshot_table = context.find_table(destination.ref, "tables.updateData")
        if snapshot_table is None:
            context.backend.check_permission(context.caller, "tables.create", destination.ref)
        planned = self.plan_table(snapshot_table)
        part = f"'{destination.partition}' AS part" if destination.partition else "part"
        values = map_columns_by_name(parse_columns(self.fields), planned.columns)
        select = f"SELECT {part}{values} FROM ({rows}){' LIMIT 0' if context.dry_run else ''}"
        added = engine.store_rows(context.cursor, select, planned.columns, planned.partitioning)
        if discarded:
            added.usage[destination.partition] = Counter({ROWS: discarded})
        context.check_partitions(destination.ref, len(added.usage))
        if destination.partition and added.usage.keys() - {destination.partition}:
            raise make_invalid_error(
                "Some rows belong to different partitions rather than destination partition "
                + destination.partition
            )
        replaced = None
        if snapshot_table and destination.truncates and destination.partition:
            replaced = engine.store_existing_rows(
                context.cursor,
                snapshot_table.build_rows_sql(destination.partition),
                snapshot_table.columns,
            )

        def change(current: Table | None) -> Table:
            table = self.plan_table(current)
            if table.partitioning != planned.partitioning:
                raise Conflict(destination.ref)
            if destination.truncates and destination.partition:
                if (current and current.etag) != (snapshot_table and snapshot_table.etag):
                    raise Conflict(destination.ref)
                if replaced:
                    mutations = table.mutations | {destination.partition: replaced}
                    table = table.copy_with_changes(
                        removed=(*table.removed, replaced), mutations=mutations
                    )
            return table.copy_with_changes(segments=(*table.segments, added))

        context.transaction.apply(destination.ref, change)
        return added

    def plan_table(self, current: Table | None) -> Table:
        """Return the table as it will be, but for the new rows."""
        table = self.create() if current is None else self.prepare(current)
        if self.destination.partition:
            table.partitioning.check_decorator(self.destination.partition)
        return table

    def create(self) -> Table:
        if self.destination.config.get("createDisposition") == "CREATE_NEVER":
            raise make_not_found_error(f"Table {self.destination.ref}")
        properties = self.destination.config.get("destinationTableProperties") or {}
        resource = {
            name: properties.get(name) for name in ("description", "friendlyName", "labels")
        }
        if self.source:
            inherited = ("description", "labels", "requirePartitionFilter")
            resource = {name: self.source.resource.get(name) for name in inherited}
        if expires := self.destination.config.get("destinationExpirationTime"):
            resource["expirationTime"] = int(datetime.fromisoformat(expires).timestamp() * 1000)
        resource["encryptionConfiguration"] = self.destination.encryption
        resource |= self.partitioning_members | {"schema": {"fields": self.fields}}
        return self.copy_source_controls(
            self.context.backend.catalog.make_table(self.destination.ref, resource)
        )

    def prepare(self, table: Table) -> Table:
        destination = self.destination
        if self.partitioning_members:
            check_compatible(table.resource, self.partitioning_members)
        elif destination.kind == "copy" and table.partitioning.field and not destination.partition:
            raise make_invalid_error(
                "Failed to copy Non partitioned table to Column partitioned table: not supported."
            )
        if destination.disposition == "WRITE_EMPTY" and table.count_rows(destination.partition):
            raise ApiError("duplicate", f"Already Exists: Table {destination.ref}")
        if destination.replaces_table or (self.source and destination.disposition == "WRITE_EMPTY"):
            members = {
                "schema": {"fields": self.fields},
                "encryptionConfiguration": destination.encryption,
            }
            return self.copy_source_controls(table.copy_without_rows().copy_with_members(**members))
        if get_kms_key(destination.encryption) != get_kms_key(
            table.resource.get("encryptionConfiguration")
        ):
            raise make_invalid_error(
                "Existing table encryption settings don't match encryption settings specified "
                "in the request"
            )
        options = destination.config.get("schemaUpdateOptions") or []
        fields = self.fields
        if table.fields:
            fields = extend_fields(
                destination.ref, table.fields, self.get_comparable_fields(table), options
            )
        if fields != table.fields:
            self.context.backend.check_permission(
                self.context.caller, "tables.update", destination.ref
            )
            table = table.copy_with_members(schema={"fields": fields})
        return (
            table.copy_without_rows()
            if destination.truncates and not destination.partition
            else table
        )

    def get_comparable_fields(self, table: Table) -> list[Json]:
        """A query's columns have no mode of their own; its rows are checked instead."""
        is_lenient = self.context.backend.policy.get_setting(
            "queries_fill_required", table.ref.scope
        )
        if self.destination.kind != "query" or not is_lenient:
            return self.fields
        required = {column.key for column in table.columns if column.required}
        return [
            field | {"mode": "REQUIRED"} if field["name"].lower() in required else field
            for field in self.fields
        ]

    def copy_source_controls(self, table: Table) -> Table:
        keys = self.source.resource.get("tableConstraints") if self.source else None
        policies = self.source.row_policies if self.source else ()
        return table.copy_with_members(tableConstraints=keys).copy_with_changes(
            row_policies=policies
        )
