"""The datasets resource."""

from ..errors import ApiError, Json, make_invalid_error, require_member
from ..policy import DAY, make_rate_limit_error
from ..web.messages import Handler, Request, Response
from .catalog import generate_etag, get_time_ms
from .job_context import Backend
from .names import check_dataset_name, check_labels, normalize_location

LIFETIMES = ("defaultTableExpirationMs", "defaultPartitionExpirationMs")
LISTED = ("kind", "id", "datasetReference", "location", "labels")


def apply_patch(old: Json, patch: Json) -> Json:
    """Apply PATCH: objects merge, null removes, anything else replaces."""
    result = dict(old)
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = (
                apply_patch(old.get(name, {}), value) if isinstance(value, dict) else value
            )
    return result


def check_etag(request: Request, etag: str) -> None:
    if request.headers.get("If-Match", "*").strip('"') not in ("*", etag):
        raise ApiError("conditionNotMet", "Precondition check failed.")


class Datasets:
    def __init__(self, backend: Backend) -> None:
        self.catalog = backend.catalog
        self.policy = backend.policy

    def get_handlers(self) -> dict[str, Handler]:
        return {
            "datasets.insert": self.insert,
            "datasets.get": lambda request: self.find(request, "get"),
            "datasets.list": self.list,
            "datasets.patch": self.patch,
            "datasets.delete": self.delete,
        }

    def find(self, request: Request, verb: str) -> Json:
        project, name = request.params["projectId"], request.params["datasetId"]
        check_dataset_name(name)
        dataset = self.catalog.get_dataset(project, name)
        what = f"Dataset {project}:{name}"
        self.policy.check_permission(
            request.caller, f"bigquery.datasets.{verb}", f"{project}.{name}", what
        )
        return dataset

    def insert(self, request: Request) -> Json:
        project, reference = (
            request.params["projectId"],
            require_member(request.json, "datasetReference"),
        )
        if reference.get("projectId") not in (None, project):
            raise make_invalid_error(
                "The project of datasetReference differs from the one in the URL."
            )
        self.policy.check_permission(
            request.caller, "bigquery.datasets.create", project, f"Project {project}"
        )
        return self.create(project, require_member(reference, "datasetId"), request.json)

    def create(self, project: str, name: str, given: Json) -> Json:
        check_dataset_name(name)
        resource = apply_patch({}, given) | {
            "kind": "bigquery#dataset",
            "id": f"{project}:{name}",
            "datasetReference": {"projectId": project, "datasetId": name},
            "location": normalize_location(given.get("location") or "US"),
            "creationTime": str(get_time_ms()),
        }
        if not self.policy.get_setting("billing", project):
            resource |= dict.fromkeys(LIFETIMES, 60 * DAY * 1000)
        with self.catalog.lock:
            if (project, name) in self.catalog.datasets:
                raise ApiError("duplicate", f"Already Exists: Dataset {project}:{name}")
            return self.save(project, name, resource)

    def save(self, project: str, name: str, resource: Json) -> Json:
        check_labels(resource.get("labels"))
        for member in LIFETIMES:
            if lifetime := int(resource.pop(member, 0)):
                resource[member] = str(lifetime)
        if int(resource.get("defaultTableExpirationMs", 3_600_000)) < 3_600_000:
            raise make_invalid_error(
                "The default table expiration must be at least 3600000 milliseconds."
            )
        resource |= {"etag": generate_etag(), "lastModifiedTime": str(get_time_ms())}
        self.catalog.datasets[project, name] = resource
        return resource

    def list(self, request: Request) -> Json:
        visible = [
            {member: dataset[member] for member in LISTED if member in dataset}
            for (project, name), dataset in sorted(self.catalog.datasets.items())
            if project == request.params["projectId"]
            and (request.get_flag("all") or name[0] != "_")
        ]
        page, more = request.get_page(visible, 50)
        return {"kind": "bigquery#datasetList", **({"datasets": page} if page else {}), **more}

    def patch(self, request: Request) -> Json:
        project, name = request.params["projectId"], request.params["datasetId"]
        with self.catalog.lock:
            old = self.find(request, "update")
            check_etag(request, old["etag"])
            new = apply_patch(old, request.json)
            if new.get("location") != old["location"]:
                raise make_invalid_error("The location of a dataset cannot be changed.")
            limit = self.policy.get_setting("dataset_updates_per_10s", f"{project}.{name}")
            if not self.policy.consume_quota(request.caller, f"update {old['id']}", limit, 10):
                raise make_rate_limit_error("dataset metadata update operations for this dataset")
            return self.save(project, name, new)

    def delete(self, request: Request) -> Response:
        project, name = request.params["projectId"], request.params["datasetId"]
        with self.catalog.lock:
            dataset = self.find(request, "delete")
            tables = self.catalog.list_tables(project, name)
            if tables and not request.get_flag("deleteContents"):
                raise ApiError("resourceInUse", f"Dataset {dataset['id']} is still in use")
            for table in tables:
                self.catalog.change_table(table.ref, lambda _: None)
            del self.catalog.datasets[project, name]
        return Response(204)
