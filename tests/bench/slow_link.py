"""A loopback proxy that is as slow as a link to another region."""

import asyncio
import threading
from contextlib import suppress
from typing import Self

from helpers.services.ports import HOST

BLOCK_SIZE = 32 * 1024


class SlowLink:
    """Adds `latency` to each round trip, and holds each connection to `rate` bytes a second."""

    def __init__(self, upstream: int, latency: float, rate: float) -> None:
        self._upstream, self._delay, self._rate = upstream, latency / 2, rate
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, HOST, 0))
        self._thread = threading.Thread(target=self._loop.run_forever)
        self.port: int = self._server.sockets[0].getsockname()[1]

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._server.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection(HOST, self._upstream)
        await asyncio.gather(
            self._forward_bytes(reader, to_server), self._forward_bytes(from_server, writer)
        )

    async def _forward_bytes(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        free = 0.0  # when the link has sent all that it was given
        with suppress(ConnectionError):
            while data := await reader.read(BLOCK_SIZE):
                free = max(free, self._loop.time()) + len(data) / self._rate
                self._loop.call_at(free + self._delay, writer.write, data)
                await asyncio.sleep(free - self._delay - self._loop.time())
        await asyncio.sleep(max(0, free + 2 * self._delay - self._loop.time()))
        writer.close()
