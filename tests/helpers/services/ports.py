"""Loopback ports that concurrent test runs do not both use."""

import functools
import random
import socket

HOST = "127.0.0.1"

_claims: list[socket.socket] = []
_random = random.SystemRandom()  # tests seed the shared generator


def reserve_free_port() -> int:
    """A port for a server to bind, ours until this process ends.

    It is below the range that outgoing connections draw from, and an abstract
    socket claims it against other runs while the server is not yet listening.
    """
    while True:
        port = _random.randrange(15000, 32000)
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0diffsync-port-{port}")
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        return port


@functools.cache
def reserve_closed_port() -> int:
    """A port that refuses connections: we hold it and never listen."""
    holder = socket.socket()
    holder.bind((HOST, 0))
    _claims.append(holder)
    return int(holder.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
