"""The tables, tabledata and rowAccessPolicies resources."""

from dataclasses import replace

from ..errors import ApiError, Json, make_invalid_error, make_unsupported_error, require_member
from ..web.messages import Handler, Request, Response, decode_page_token, encode_page_token
from . import values
from .catalog import Table, find_live_table, get_time_ms, require_table, validate_resource
from .datasets import apply_patch, check_etag
from .job_context import Backend, Result
from .names import Ref, check_table_name
from .partitioning import PARTITIONING_MEMBERS
from .schema import check_patch, find_column_index

LISTED = ("id", "tableReference", "kind", "type", "creationTime", "expirationTime", "labels")
OTHER_KINDS = ("view", "materializedView", "externalDataConfiguration")
PAGE_ROWS = 100_000
PAGE_BYTES = 10 << 20


def parse_page_bounds(request: Request) -> tuple[int, int]:
    """Return the start index and the maximum row count of a request for data."""
    start = decode_page_token(request.query.get("pageToken")) or int(
        request.query.get("startIndex", 0)
    )
    size = request.query.get("maxResults", request.json.get("maxResults"))
    return start, PAGE_ROWS if size is None else min(int(size), PAGE_ROWS)


def build_row_page(request: Request, page: Result, start: int, total: int) -> Json:
    rows = page.rows
    if rows.nbytes > PAGE_BYTES:
        rows = rows.slice(0, max(1, rows.num_rows * PAGE_BYTES // rows.nbytes))
    options = request.json.get("formatOptions") or {}
    as_int64 = request.get_flag("formatOptions.useInt64Timestamp") or options.get(
        "useInt64Timestamp"
    )
    reply: Json = {"totalRows": str(total)}
    if rows.num_rows:
        reply["rows"] = values.encode_rows(rows, page.columns, bool(as_int64))
    if start + rows.num_rows < total:
        reply["pageToken"] = encode_page_token(start + rows.num_rows)
    return reply


def check_expiry(resource: Json) -> None:
    if int(resource.get("expirationTime") or 2**63) <= get_time_ms():
        raise make_invalid_error("The expiration time must be in the future.")


def apply_default_collation(resource: Json, dataset: Json) -> Json:
    """A STRING column without a `collation` member inherits one; "" means none."""
    default = resource.get("defaultCollation", dataset.get("defaultCollation"))
    fields = []
    for field in (resource.get("schema") or {}).get("fields") or []:
        inherited = default if field.get("type") == "STRING" else None
        fields.append(field | {"collation": field.get("collation", inherited) or None})
    return resource | {"schema": {"fields": fields}}


class Tables:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.catalog = backend.catalog

    def get_handlers(self) -> dict[str, Handler]:
        return {
            "tables.insert": self.insert,
            "tables.get": self.get,
            "tables.list": self.list,
            "tables.patch": self.update,
            "tables.update": self.update,
            "tables.delete": self.delete,
            "tabledata.list": self.list_rows,
            "rowAccessPolicies.insert": self.insert_policy,
            "rowAccessPolicies.list": self.list_policies,
        }

    def find(self, request: Request, verb: str) -> tuple[Table, str]:
        ref, partition = Ref.from_json(request.params).split_decorator()
        check_table_name(ref.table)
        self.backend.check_permission(request.caller, verb, ref)
        table = require_table(find_live_table(self.catalog.tables, ref), ref)
        if partition:
            table.partitioning.check_decorator(partition)
        return table, partition

    def insert(self, request: Request) -> Json:
        ref = Ref.from_json(require_member(request.json, "tableReference"))
        if (ref.project, ref.dataset) != (request.params["projectId"], request.params["datasetId"]):
            raise make_invalid_error("tableReference names another dataset than the URL does.")
        if any(request.json.get(kind) for kind in OTHER_KINDS):
            raise make_unsupported_error("views and external tables")
        self.backend.check_permission(request.caller, "tables.create", ref)
        dataset = self.catalog.get_dataset(ref.project, ref.dataset)
        table = self.catalog.make_table(ref, apply_default_collation(request.json, dataset))
        check_expiry(table.resource)
        with self.catalog.lock:
            if find_live_table(self.catalog.tables, ref):
                raise ApiError("duplicate", f"Already Exists: Table {ref}")
            self.backend.count_update(request.caller, ref)
            self.catalog.change_table(ref, lambda _: table)
        return table.to_json()

    def get(self, request: Request) -> Json:
        table, partition = self.find(request, "tables.get")
        return table.to_json() | {"numRows": str(table.count_rows(partition))}

    def list(self, request: Request) -> Json:
        project, dataset = request.params["projectId"], request.params["datasetId"]
        self.backend.check_permission(request.caller, "tables.list", Ref(project, dataset, "*"))
        tables = self.catalog.list_tables(project, dataset)
        page, more = request.get_page(tables, 50)
        entries = [
            {
                name: value
                for name, value in table.to_json().items()
                if name in LISTED + PARTITIONING_MEMBERS
            }
            for table in page
        ]
        reply = {"kind": "bigquery#tableList", "totalItems": len(tables), **more}
        return reply | ({"tables": entries} if entries else {})

    def update(self, request: Request) -> Json:
        with self.catalog.lock:
            old, _ = self.find(request, "tables.update")
            check_etag(request, old.etag)
            base = old.resource if request.method == "PATCH" else {}
            new = old.copy_with_changes(resource=validate_resource(apply_patch(base, request.json)))
            check_patch(old.ref, old.fields, new.fields)
            check_expiry(new.resource)
            if new.partitioning != old.partitioning:
                raise make_invalid_error("Cannot change the partitioning specification of a table.")
            self.backend.count_update(request.caller, old.ref)
            self.catalog.change_table(old.ref, lambda _: new)
        return new.to_json()

    def delete(self, request: Request) -> Response:
        with self.catalog.lock:
            table, partition = self.find(request, "tables.delete")
            rest = None
            if partition:
                with self.backend.engine.open_cursor() as cursor:
                    gone = self.backend.engine.store_existing_rows(
                        cursor, table.build_rows_sql(partition), table.columns
                    )
                mutations = table.mutations | {partition: object()}
                rest = table.copy_with_changes(removed=(*table.removed, gone), mutations=mutations)
            self.catalog.change_table(table.ref, lambda _: rest)
        return Response(204)

    def list_rows(self, request: Request) -> Json:
        table, partition = self.find(request, "tables.getData")
        indexes = range(len(table.columns))
        names = [name for name in request.query.get("selectedFields", "").split(",") if name]
        requested_indexes = {find_column_index(table.columns, name) for name in names} or set(
            indexes
        )
        if None in requested_indexes:
            raise make_invalid_error(f"selectedFields names a field that the table lacks: {names}")
        chosen = [index for index in indexes if index in requested_indexes]
        start, size = parse_page_bounds(request)
        with self.backend.engine.open_cursor() as cursor:
            rows = cursor.execute(
                f"SELECT {', '.join(f'c{index}' for index in chosen) or 'rid'} "
                f"FROM ({table.build_rows_sql(partition)}) ORDER BY rid LIMIT {size} OFFSET {start}"
            ).to_arrow_table()
        page = Result(tuple(table.columns[index] for index in chosen), rows)
        reply = build_row_page(request, page, start, table.count_rows(partition))
        return {"kind": "bigquery#tableDataList", **reply}

    def insert_policy(self, request: Request) -> Json:
        require_member(require_member(request.json, "rowAccessPolicyReference"), "policyId")
        require_member(request.json, "filterPredicate")
        with self.catalog.lock:
            table, _ = self.find(request, "rowAccessPolicies.create")
            with_policy = replace(table, row_policies=(*table.row_policies, request.json))
            self.catalog.change_table(table.ref, lambda _: with_policy)
        return request.json

    def list_policies(self, request: Request) -> Json:
        table, _ = self.find(request, "rowAccessPolicies.list")
        return {"rowAccessPolicies": table.row_policies} if table.row_policies else {}
