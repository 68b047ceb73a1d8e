"""Cloud Storage's JSON API: buckets, and objects with generations."""

import base64
import hashlib
import io
import re
import secrets
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from .errors import ApiError, Json, make_invalid_error, make_not_found_error, require_member
from .policy import Policy
from .web.messages import Caller, Handler, Request, Response


@dataclass(frozen=True)
class Blob:
    path: Path
    resource: Json


@dataclass
class Bucket:
    project: str
    resource: Json
    objects: dict[str, Blob] = field(default_factory=dict)


def format_current_time() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def check_generation(request: Request, blob: Blob | None) -> None:
    live = int(blob.resource["generation"]) if blob else 0
    required_generation, excluded_generation = (
        request.query.get(f"ifGeneration{suffix}") for suffix in ("Match", "NotMatch")
    )
    if (required_generation and int(required_generation) != live) or (
        excluded_generation and int(excluded_generation) == live
    ):
        raise ApiError(
            "conditionNotMet", "At least one of the pre-conditions you specified did not hold."
        )


class Storage:
    def __init__(self, policy: Policy, spool: Path) -> None:
        self.policy = policy
        self.spool = spool
        self.buckets: dict[str, Bucket] = {}
        self.generation = 0
        self.lock = threading.RLock()

    def get_handlers(self) -> dict[str, Handler]:
        return {
            "buckets.insert": self.insert_bucket,
            "buckets.get": self.get_bucket,
            "buckets.list": self.list_buckets,
            "buckets.delete": self.delete_bucket,
            "objects.insert": self.insert,
            "objects.compose": self.compose,
            "objects.get": self.get,
            "objects.list": self.list_objects,
            "objects.delete": self.delete,
        }

    def find_bucket(self, caller: Caller, name: str, permission: str) -> Bucket:
        if name not in self.buckets:
            raise ApiError("notFound", "The specified bucket does not exist.")
        if not self.policy.allows(caller, f"storage.{permission}", f"gs://{name}"):
            message = f"{caller.email} does not have storage.{permission} access to {name}."
            raise ApiError("forbidden", message)
        return self.buckets[name]

    def find_requested_bucket(self, request: Request, permission: str) -> Bucket:
        return self.find_bucket(request.caller, request.params["bucket"], permission)

    def insert_bucket(self, request: Request) -> Json:
        name, project = require_member(request.json, "name"), request.query["project"]
        self.policy.check_project(project)
        if not re.fullmatch("[a-z0-9][a-z0-9._-]{1,61}[a-z0-9]", name):
            raise make_invalid_error(f"Invalid bucket name: '{name}'")
        location = request.json.get("location", "US").upper()
        resource = {"kind": "storage#bucket", "id": name, "name": name, "location": location}
        bucket = Bucket(project, resource | {"timeCreated": format_current_time()})
        if self.buckets.setdefault(name, bucket) is not bucket:
            raise ApiError("conflict", "The requested bucket name is not available.")
        return bucket.resource

    def get_bucket(self, request: Request) -> Json:
        return self.find_requested_bucket(request, "buckets.get").resource

    def list_buckets(self, request: Request) -> Json:
        project = request.query["project"]
        owned = [b.resource for _, b in sorted(self.buckets.items()) if b.project == project]
        items, more = request.get_page(owned, 1000)
        return {"kind": "storage#buckets", **({"items": items} if items else {}), **more}

    def delete_bucket(self, request: Request) -> Response:
        with self.lock:
            if self.find_requested_bucket(request, "buckets.delete").objects:
                raise ApiError("conflict", "The bucket you tried to delete is not empty.")
            del self.buckets[request.params["bucket"]]
        return Response(204)

    def check_insert(self, request: Request) -> tuple[Bucket, str]:
        """Reject what can be rejected before any data has arrived."""
        bucket = self.find_requested_bucket(request, "objects.create")
        name = require_member(request.json | request.query, "name")
        if len(name.encode()) > 1024 or name in (".", "..") or re.search("[\r\n]", name):
            raise make_invalid_error(f"The specified object name is not valid: {name}")
        check_generation(request, bucket.objects.get(name))
        if name in bucket.objects:
            self.find_requested_bucket(request, "objects.delete")
        return bucket, name

    def insert(self, request: Request) -> Json:
        if request.media is None:
            raise ApiError("wrongUrlForUpload", "Uploads must be sent to the upload URL.")
        blob = self.receive(request, request.media)
        try:
            with self.lock:
                return self.publish(request, blob)
        except ApiError:
            blob.path.unlink()
            raise

    def receive(self, request: Request, media: IO[bytes]) -> Blob:
        path, md5 = self.spool / f"object-{secrets.token_hex(12)}", hashlib.md5()
        with path.open("wb") as file:
            while block := media.read(1 << 20):
                md5.update(block)
                file.write(block)
        header = "Content-Type" if request.call == "upload.media" else "X-Upload-Content-Type"
        resource = {"contentType": request.headers.get(header, "application/octet-stream")}
        resource |= request.json.get("destination", request.json)
        resource |= {"md5Hash": base64.b64encode(md5.digest()).decode()}
        return Blob(path, resource | {"size": str(path.stat().st_size)})

    def publish(self, request: Request, blob: Blob) -> Json:
        bucket, name = self.check_insert(request)
        url = f"gs://{request.params['bucket']}"
        if request.json.get("md5Hash") not in (None, blob.resource["md5Hash"]):
            raise make_invalid_error("Provided MD5 hash doesn't match calculated MD5 hash.")
        limit = self.policy.get_setting("object_writes_per_10s", url)
        if not self.policy.consume_quota(request.caller, f"{url}/{name}", limit, 10):
            message = f"The object {name} exceeded the rate limit for object mutation operations."
            raise ApiError("rateLimitExceeded", message, 429)
        self.generation = max(self.generation + 1, time.time_ns() // 1000)
        blob.resource.update(
            kind="storage#object",
            bucket=request.params["bucket"],
            name=name,
            generation=str(self.generation),
            metageneration="1",
            etag=secrets.token_urlsafe(9),
            timeCreated=format_current_time(),
            updated=format_current_time(),
        )
        if name in bucket.objects:
            bucket.objects[name].path.unlink()
        bucket.objects[name] = blob
        return blob.resource

    def compose(self, request: Request) -> Json:
        name, sources = (
            request.params["destinationObject"],
            require_member(request.json, "sourceObjects"),
        )
        if not 1 <= len(sources) <= 32:
            raise make_invalid_error(
                "The number of source components provided exceeds the maximum (32)."
            )
        request.params["bucket"] = request.params["destinationBucket"]
        request.query["name"] = name
        with self.lock:
            objects = self.find_requested_bucket(request, "objects.get").objects
            for source in sources:
                if source["name"] not in objects:
                    raise make_not_found_error(f"Object {source['name']}")
            self.check_insert(request)
            data = b"".join(objects[source["name"]].path.read_bytes() for source in sources)
            resource = self.publish(request, self.receive(request, io.BytesIO(data)))
        return {k: v for k, v in resource.items() if k != "md5Hash"}

    def find(self, request: Request, permission: str) -> Blob:
        name = request.params["object"]
        blob = self.find_requested_bucket(request, permission).objects.get(name)
        if not blob or request.query.get("generation") not in (None, blob.resource["generation"]):
            raise ApiError("notFound", f"No such object: {request.params['bucket']}/{name}")
        check_generation(request, blob)
        return blob

    def get(self, request: Request) -> Json | Response:
        with self.lock:
            blob = self.find(request, "objects.get")
            if request.query.get("alt") != "media":
                return blob.resource
            file = blob.path.open("rb")
        headers = {
            "Content-Type": blob.resource["contentType"],
            "ETag": blob.resource["etag"],
            "x-goog-generation": blob.resource["generation"],
            "x-goog-hash": f"md5={blob.resource['md5Hash']}",
        }
        with file:
            range_match = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))
            if not range_match:
                return Response(200, file.read(), headers)
            size, first = int(blob.resource["size"]), int(range_match[1])
            last = min(int(range_match[2] or size), size - 1)
            if first > last:
                raise ApiError("requestedRangeNotSatisfiable", "Range not satisfiable.", 416)
            file.seek(first)
            headers["Content-Range"] = f"bytes {first}-{last}/{size}"
            return Response(206, file.read(last - first + 1), headers)

    def delete(self, request: Request) -> Response:
        with self.lock:
            self.find(request, "objects.delete").path.unlink()
            del self.buckets[request.params["bucket"]].objects[request.params["object"]]
        return Response(204)

    def list_objects(self, request: Request) -> Json:
        objects = dict(self.find_requested_bucket(request, "objects.list").objects)
        prefix, delimiter = request.query.get("prefix", ""), request.query.get("delimiter")
        start, end = request.query.get("startOffset", ""), request.query.get("endOffset")
        entries: dict[str, Json | None] = {}
        for name in sorted(objects):
            if name.startswith(prefix) and name >= start and (not end or name < end):
                if delimiter and (cut := name.find(delimiter, len(prefix))) >= 0:
                    entries[name[: cut + len(delimiter)]] = None
                else:
                    entries[name] = objects[name].resource
        page, more = request.get_page(list(entries), 1000)
        reply = {
            "items": [entries[name] for name in page if entries[name]],
            "prefixes": [name for name in page if not entries[name]],
        }
        return {"kind": "storage#objects", **{k: v for k, v in reply.items() if v}, **more}

    def expand_uri(self, caller: Caller, uri: str) -> list[Path]:
        """Return the files that one source URI of a load job names."""
        match = re.fullmatch(r"gs://([^/*]+)/([^*]*)(\*?)([^*]*)", uri)
        if not match or "//" in uri[5:]:
            raise make_invalid_error(f"Source URI must be a Google Cloud Storage location: {uri}")
        name, head, wildcard, tail = match.groups()
        objects: dict[str, Blob] = {}
        if name in self.buckets:
            for verb in ("get", "list") if wildcard else ("get",):
                self.policy.check_permission(
                    caller, f"storage.objects.{verb}", f"gs://{name}", f"File {uri}"
                )
            objects = dict(self.buckets[name].objects)
        pattern = re.compile(re.escape(head) + (".*" if wildcard else "") + re.escape(tail))
        paths = [blob.path for key, blob in sorted(objects.items()) if pattern.fullmatch(key)]
        if not paths:
            raise make_not_found_error(f"URI {uri}")
        return paths
