"""Relays that count requests, and one that validates Glue requests, which moto does not.

Glue checks each request against AWS's own model (members, lengths, batch sizes), rejects stale
versions, bad column types and a key that is also a column, and pages its listings.
"""

import http.client
import json
import re
import threading
from collections.abc import Callable
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, TypeVar

from helpers.services.ports import HOST
from helpers.services.server import Server

R = TypeVar("R", bound="Relay")
Reply = tuple[int, dict[str, str], bytes]
Json = dict[str, Any]
SCALAR = "boolean|tinyint|smallint|int|bigint|float|double|string|binary|date|timestamp"
TYPE = re.compile(
    rf"{SCALAR}|decimal\(([1-9]|[12]\d|3[0-8]),\d+\)|(var)?char\(\d+\)|(array|map|struct)<.+>"
)


class Relay:
    """A context manager that passes requests on to `server` unchanged, and lists them."""

    def __init__(self, server: Server) -> None:
        self.requests: list[str] = []
        self._server = server
        relay = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, headers, data = relay.answer(
                    self.command, self.path, dict(self.headers), body
                )
                self.send_response(status)
                for name, value in (headers | {"Content-Length": str(len(data))}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

            do_POST = do_GET

            def log_message(self, *_: object) -> None:
                pass

        self._http = ThreadingHTTPServer((HOST, 0), Handler)
        self.url = f"http://{HOST}:{self._http.server_port}"

    def __enter__(self: R) -> R:
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._http.shutdown()
        self._http.server_close()

    def answer(self, method: str, path: str, headers: dict[str, str], body: bytes) -> Reply:
        self.requests.append(f"{method} {path}")
        return self.forward(method, path, headers, body)

    def forward(self, method: str, path: str, headers: dict[str, str], body: bytes) -> Reply:
        connection = http.client.HTTPConnection(self._server.host, self._server.port)
        try:
            connection.request(method, path, body, headers | {"Content-Length": str(len(body))})
            reply = connection.getresponse()
            amz_headers = {k: v for k, v in reply.getheaders() if k.lower().startswith("x-amz")}
            return reply.status, amz_headers, reply.read()
        finally:
            connection.close()


class GlueError(Exception):
    """Takes a code and a message."""


@cache
def _load_service_model() -> Any:
    import botocore.session

    return botocore.session.get_session().get_service_model("glue")


def _check_shape(shape: Any, value: Any, path: str) -> None:
    kinds = {"structure": dict, "map": dict, "list": list, "string": str, "boolean": bool}
    allowed = [kinds[shape.type_name]] if shape.type_name in kinds else [int, float]
    if type(value) not in allowed:
        raise GlueError("SerializationException", f"{path} is not a {shape.type_name}")
    size = value if isinstance(value, int | float) else len(value)
    if not shape.metadata.get("min", size) <= size <= shape.metadata.get("max", size):
        raise GlueError("ValidationException", f"{path} has the size {size}")
    if shape.type_name == "structure":
        if invalid_members := set(value) - set(shape.members) or set(shape.required_members) - set(
            value
        ):
            raise GlueError("ValidationException", f"{path} has or lacks {invalid_members}")
        for name, member in value.items():
            _check_shape(shape.members[name], member, f"{path}.{name}")
    elif shape.type_name in ("list", "map"):
        for item in value if shape.type_name == "list" else value.values():
            _check_shape(shape.member if shape.type_name == "list" else shape.value, item, path)


def _check_table(table: Json) -> None:
    columns = table["StorageDescriptor"]["Columns"] + table["PartitionKeys"]
    if len({column["Name"].lower() for column in columns}) < len(columns):
        raise GlueError("InvalidInputException", "two columns or keys have one name")
    for column in columns:
        if not TYPE.fullmatch(column["Type"]) or "\n" in column.get("Comment", ""):
            raise GlueError("InvalidInputException", f"bad column {column}")


class Glue(Relay):
    """`requests` lists the actions. `once[action]` runs in place of the next such call: it takes
    the request, and returns a reply, returns None to let the call go on, or raises GlueError."""

    def __init__(self, moto: Server) -> None:
        super().__init__(moto)
        self.once: dict[str, Callable[[Json], Json | None]] = {}

    def answer(self, method: str, path: str, headers: dict[str, str], body: bytes) -> Reply:
        headers = {name.title(): value for name, value in headers.items()}
        action, request = headers["X-Amz-Target"].removeprefix("AWSGlue."), json.loads(body)
        self.requests.append(action)
        try:
            _check_shape(_load_service_model().operation_model(action).input_shape, request, action)
            reply = self.once.pop(action)(request) if action in self.once else None
            status, reply = (
                200,
                self._handle_action(action, request, headers) if reply is None else reply,
            )
        except GlueError as error:
            status, reply = 400, {"__type": error.args[0], "Message": error.args[1]}
        return status, {"Content-Type": "application/x-amz-json-1.1"}, json.dumps(reply).encode()

    def _call_upstream(self, action: str, request: Json, headers: dict[str, str]) -> Json:
        target = {"X-Amz-Target": f"AWSGlue.{action}"}
        status, _, data = self.forward("POST", "/", headers | target, json.dumps(request).encode())
        reply: Json = json.loads(data or "{}")
        if status != 200:
            raise GlueError(reply["__type"], reply.get("Message") or reply.get("message"))
        return reply

    def _handle_action(self, action: str, request: Json, headers: dict[str, str]) -> Json:
        if action in ("CreateTable", "UpdateTable"):
            _check_table(request["TableInput"])
        if action == "UpdateTable" and "VersionId" in request:
            name = {"DatabaseName": request["DatabaseName"], "Name": request["TableInput"]["Name"]}
            if (
                self._call_upstream("GetTable", name, headers)["Table"]["VersionId"]
                != request["VersionId"]
            ):
                raise GlueError("ConcurrentModificationException", "the table has changed")
        if request.get("Expression") == "":
            del request["Expression"]
        reply = self._call_upstream(action, request, headers)
        if action == "BatchGetPartition":
            reply["UnprocessedKeys"] = []
        if action == "GetPartitions":
            start = int(request.get("NextToken", 0))
            end = start + request.get("MaxResults", 1000)
            if end < len(reply["Partitions"]):
                reply["NextToken"] = str(end)
            reply["Partitions"] = reply["Partitions"][start:end]
            for partition in reply["Partitions"] if request.get("ExcludeColumnSchema") else []:
                partition["StorageDescriptor"].pop("Columns", None)
        return reply
