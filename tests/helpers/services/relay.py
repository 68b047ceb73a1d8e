"""A loopback TCP relay in front of database servers, as a load balancer or a proxy is."""

import itertools
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from helpers.services.database import Database, DatabaseServer
from helpers.services.ports import HOST

Rewrite = Callable[[bytes], bytes]


def copy_bytes(source: socket.socket, target: socket.socket, rewrite: Rewrite) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(rewrite(data))
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


@contextmanager
def run_relay(
    database: Database, servers: Sequence[DatabaseServer], rewrite_reply: Rewrite = bytes
) -> Iterator[str]:
    """Yield a URL for `database` whose connections go to each of `servers` in turn."""
    ports = itertools.cycle(server.port for server in servers)

    class Handler(BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((HOST, next(ports))) as upstream:
                arguments = (self.request, upstream, bytes)
                threading.Thread(target=copy_bytes, args=arguments, daemon=True).start()
                copy_bytes(upstream, self.request, rewrite_reply)

    with ThreadingTCPServer((HOST, 0), Handler) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield database.url.replace(f":{database.server.port}/", f":{relay.server_address[1]}/")
        finally:
            relay.shutdown()
