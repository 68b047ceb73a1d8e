"""The socket: HTTP/1.1 with keep-alive, one thread for each connection."""

import shutil
import socket
import struct
import sys
from collections.abc import Callable
from gzip import GzipFile, compress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from urllib.parse import parse_qsl

from .messages import Request, ResetConnection, Response

BLOCK = 1 << 20


def encode_response(request: Request, response: Response) -> Response:
    """Google compresses an API's reply only if both headers ask for it."""
    asks = all("gzip" in request.headers.get(n, "") for n in ("Accept-Encoding", "User-Agent"))
    if not asks or not response.body or request.query.get("alt") == "media":
        return response
    headers = response.headers | {"Content-Encoding": "gzip"}
    return Response(response.status, compress(response.body, 1), headers)


class Server(ThreadingHTTPServer):
    request_queue_size = 256
    respond: Callable[[Request], Response]

    def __init__(self, spool: Path) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.spool = spool
        self.origin = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Tests kill clients in mid-request on purpose.
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


class Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def serve(self) -> None:
        framed = "Content-Length" in self.headers or "Transfer-Encoding" in self.headers
        if self.command in ("POST", "PUT") and not framed:
            self.send_error(411)
            return
        path, _, query = self.path.partition("?")
        arguments: dict[str, str] = {}
        for name, value in parse_qsl(query, keep_blank_values=True):
            arguments[name] = f"{arguments[name]},{value}" if name in arguments else value
        with self.receive() as body:
            size = body.tell()
            body.seek(0)
            origin = self.server.origin
            request = Request(self.command, path, arguments, self.headers, body, size, origin)
            try:
                self.send_reply(encode_response(request, self.server.respond(request)))
            except ResetConnection:
                self.reset()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def create_spool(self) -> IO[bytes]:
        return SpooledTemporaryFile(BLOCK, dir=str(self.server.spool))

    def receive(self) -> IO[bytes]:
        body = self.create_spool()
        if self.headers.get("Transfer-Encoding") == "chunked":
            while size := int(self.rfile.readline().split(b";")[0].strip() or b"-1", 16):
                self.copy(size, body)
                self.rfile.readline()
            self.rfile.readline()
        else:
            self.copy(int(self.headers.get("Content-Length", 0)), body)
        if self.headers.get("Content-Encoding") != "gzip":
            return body
        with body:
            body.seek(0)
            uncompressed = self.create_spool()
            shutil.copyfileobj(GzipFile(fileobj=body, mode="rb"), uncompressed)
            return uncompressed

    def copy(self, size: int, body: IO[bytes]) -> None:
        while size > 0 and (block := self.rfile.read(min(size, BLOCK))):
            body.write(block)
            size -= len(block)
        if size:
            raise ConnectionAbortedError("the request was cut short")

    def send_reply(self, response: Response) -> None:
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(response.body)))
        self.end_headers()
        self.wfile.write(response.body)

    def reset(self) -> None:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
        self.rfile.close()
        self.connection.close()

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: the control API serves the log."""
