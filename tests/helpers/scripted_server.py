"""A loopback HTTP server whose replies a test writes."""

import json
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes
    client_port: int


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def send_reply(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body, self.client_address[1])
        self.server.requests.append(request)
        reply = self.server.reply(request)
        if reply is None:
            self.close_connection = True
            return
        status, body, headers = (*reply, {})[:3]
        body = json.dumps(body) if isinstance(body, dict) else body
        data = body if isinstance(body, bytes) else body.encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(data)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)
            self.close_connection |= int(headers.get("Content-Length", 0)) > len(data)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = send_reply

    def log_message(self, *_):
        pass


class ScriptedServer(ThreadingHTTPServer):
    """`reply(request)` returns (status, body[, headers]), or None to drop the connection.

    With a Content-Length above the body's length, the connection closes after the body.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.stopping = threading.Event()

    def replies(self, *replies):
        """Give these in turn, and the last one from then on."""
        left = list(replies)
        self.reply = lambda _: left.pop(0) if len(left) > 1 else left[0]


@pytest.fixture(name="server")
def scripted_server():
    with ScriptedServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.stopping.set()
        server.shutdown()
