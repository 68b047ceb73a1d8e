"""Request processing: route, inject faults, authenticate, handle, log."""

import json
import re
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from .admin import Admin
from .auth import Auth
from .bigquery.datasets import Datasets
from .bigquery.job import get_job_kind
from .bigquery.job_context import Backend
from .bigquery.jobs import Jobs
from .bigquery.tables import Tables
from .errors import ApiError, Json, OAuthError, make_invalid_error, make_unsupported_error
from .faults import ArmedFault, Event, Fault, Faults
from .keyless import Keyless
from .policy import Policy
from .sql.zetasql import ZetaSql
from .storage import Storage
from .web.discovery import Discovery, Method
from .web.messages import (
    Caller,
    Handler,
    Request,
    ResetConnection,
    Response,
    make_json_response,
    parse_object,
)
from .web.partial import Selection, parse_selection, select_members
from .web.uploads import Upload, Uploads, split_multipart

PROJECT = "sandbox"
MAX_JSON_BYTES = 10 << 20
UPLOAD_CALLS = {
    "resumable": "upload.start",
    "multipart": "upload.multipart",
    "media": "upload.media",
}
TOKEN_CALLS = ("token", "sts.token")


@dataclass
class Route:
    run: Callable[[], Json | Response]
    upload: Upload | None = None


def make_error_handler(error: ApiError) -> Callable[[], Response]:
    def run() -> Response:
        raise error

    return run


def trim_reply(handler: Handler, selection: Selection, request: Request) -> Json | Response:
    reply = handler(request)
    return reply if isinstance(reply, Response) else dict(select_members(reply, selection))


def make_scripted_error(rule: Fault, request: Request) -> Response:
    if not rule.reason:
        page = b"<html><title>Error</title>That's all we know.</html>"
        return Response(rule.status or 502, page, {"Content-Type": "text/html"})
    shape = OAuthError if request.call in TOKEN_CALLS else ApiError
    error = shape(rule.reason, rule.message, rule.status)
    return make_json_response(error.to_json(), error.status)


class App:
    def __init__(self, origin: str, directory: Path, zetasql: ZetaSql) -> None:
        self.policy = Policy()
        self.faults = Faults()
        self.auth = Auth(origin)
        self.keyless = Keyless(self.auth, self.policy, origin, PROJECT)
        self.storage = Storage(self.policy, directory)
        self.uploads = Uploads(directory)
        self.discovery = Discovery()
        backend = Backend(directory, zetasql, self.policy, self.storage)
        self.datasets = Datasets(backend)
        self.jobs = Jobs(backend, self.faults)
        self.admin = Admin(self.auth, self.keyless, self.policy, self.faults, self.jobs)
        self.handlers = {
            **self.datasets.get_handlers(),
            **Tables(backend).get_handlers(),
            **self.jobs.get_handlers(),
            **self.storage.get_handlers(),
        }
        impersonation = "POST /v1/projects/-/serviceAccounts/(?P<email>[^/]+):generateAccessToken"
        self.other_routes: list[tuple[str, str, Handler]] = [
            ("token", "POST /token", self.auth.grant_token),
            ("sts.token", "POST /v1/token", self.keyless.exchange_token),
            ("iam.generateAccessToken", impersonation, self.keyless.impersonate),
            ("metadata", "GET /computeMetadata/v1/(?P<entry>.*)", self.keyless.serve_metadata),
            ("control", r"POST /control/(?P<command>\w+)", self.admin.handle),
        ]

    def respond(self, request: Request) -> Response:
        request.caller = Caller("", self.admin.is_control(request))
        try:
            route = self.route_request(request)
        except ApiError as error:
            route = Route(make_error_handler(error))
        if request.caller.is_control:
            return self.run(route.run)
        event = self.describe_request(request, route)
        faults = self.faults.select_faults(event)
        entry = self.admin.record_request(request, event, faults)
        response = self.inject_faults(
            request, [fault for fault in faults if not fault.rule.after]
        ) or self.run(partial(self.run_with_faults, request, route, faults))
        response = self.inject_faults(request, [f for f in faults if f.rule.after]) or response
        seconds = time.time() - entry["time"]
        entry.update(status=response.status, bytes_out=len(response.body), seconds=seconds)
        return response

    def run(self, action: Callable[[], Json | Response]) -> Response:
        try:
            result = action()
        except ApiError as error:
            return make_json_response(error.to_json(), error.status)
        except Exception as error:
            traceback.print_exc()
            return make_json_response(
                make_unsupported_error(f"this request: {error!r}").to_json(), 501
            )
        return result if isinstance(result, Response) else make_json_response(result)

    def inject_faults(self, request: Request, faults: list[ArmedFault]) -> Response | None:
        for fault in faults:
            match fault.rule.action:
                case "latency":
                    time.sleep(fault.rule.seconds)
                case "hold":
                    fault.removed.wait()
                case "expire_token" if token := self.auth.find_token(request):
                    token.expires = 0
                case "reset":
                    raise ResetConnection
                case "error":
                    return make_scripted_error(fault.rule, request)
        return None

    def run_with_faults(
        self, request: Request, route: Route, faults: list[ArmedFault]
    ) -> Json | Response:
        for rule in (fault.rule for fault in faults):
            if route.upload and rule.action == "kill_upload":
                reason = {404: "notFound", 410: "gone"}.get(rule.status, rule.reason)
                route.upload.set_error(ApiError(reason, rule.message))
            elif route.upload and rule.action == "partial":
                response = self.continue_upload(request, route.upload, rule.keep)
                return make_scripted_error(rule, request) if rule.status else response
        return route.run()

    def describe_request(self, request: Request, route: Route) -> Event:
        """Collect the resources that `request` names, including those of its upload or job."""
        first = route.upload.start if route.upload else request
        config = self.jobs.find_configuration(first)
        names = [unquote(first.path), *first.query.values(), self.auth.get_claimed_email(request)]
        sql = str(config.get("query", {}).get("query", ""))
        subject = " ".join([*names, sql, json.dumps([first.json, config], ensure_ascii=False)])
        kind = "object" if "/upload/storage/" in first.path else get_job_kind(config)
        return Event(subject, kind, sql, request.call, request.method, unquote(request.path))

    def route_request(self, request: Request) -> Route:
        request.call = "unknown"
        if "upload_id" in request.query and request.method == "PUT":
            upload = self.uploads.find(request)
            request.call = "upload.chunk"
            request.call = upload.get_call_name(request)
            return Route(partial(self.continue_upload, request, upload), upload)
        for call, pattern, handler in self.other_routes:
            if match := re.fullmatch(pattern, f"{request.method} {request.path}"):
                request.call, request.params = call, match.groupdict()
                return Route(partial(handler, request))
        method = self.discovery.route(request)
        if method is None:
            return Route(lambda: Response(404, b"Not Found", {"Content-Type": "text/html"}))
        request.call = method.name
        if method.is_upload:
            if request.query.get("uploadType") not in UPLOAD_CALLS:
                raise make_invalid_error("Invalid upload type.")
            request.call = UPLOAD_CALLS[request.query["uploadType"]]
        self.read_body(request)
        return Route(partial(self.call_method, request, method))

    def read_body(self, request: Request) -> None:
        if request.call == "upload.multipart":
            split_multipart(request)
        elif request.call == "upload.media":
            request.media = request.body
        elif request.size > MAX_JSON_BYTES:
            raise make_invalid_error(
                f"Request payload size exceeds the limit: {MAX_JSON_BYTES} bytes."
            )
        elif request.size:
            if request.headers.get_content_type() != "application/json":
                raise make_invalid_error(
                    f"Unsupported content with type: {request.headers['Content-Type']}"
                )
            request.json = parse_object(request.read())

    def authorize(self, request: Request, method: Method) -> None:
        request.caller = self.auth.authenticate(request, method.scopes)
        project, permission = request.headers["x-goog-user-project"], "serviceusage.services.use"
        if project and not (
            project in self.policy.projects
            and self.policy.allows(request.caller, permission, project)
        ):
            message = f"Caller does not have required permission to use project {project}."
            raise ApiError("forbidden", f"{message} Grant the {permission} permission.")

    def call_method(self, request: Request, method: Method) -> Json | Response:
        self.authorize(request, method)
        method.validate(request)
        if method.name not in self.handlers:
            raise make_unsupported_error(method.name)
        if "projectId" in request.params:
            self.policy.check_project(request.params["projectId"])
        handler = self.handlers[method.name]
        if request.query.get("fields"):
            handler = partial(trim_reply, handler, parse_selection(request.query["fields"]))
        if request.call != "upload.start":
            return handler(request)
        if method.name == "objects.insert":
            self.storage.check_insert(request)
        return self.uploads.begin(request, method, handler)

    def continue_upload(
        self, request: Request, upload: Upload, keep: float | None = None
    ) -> Response:
        # Cloud Storage takes the upload's URI itself as the credential.
        if upload.method.name != "objects.insert" or "Authorization" in request.headers:
            self.authorize(request, upload.method)
        return upload.put(request, keep)
