"""Just enough HTTP, FTP, DNS and NTP for the testbed's clients. Usage: SEED ADDRESS..."""

import asyncio
import re
import struct
import sys
from asyncio import StreamReader, StreamWriter
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial
from random import Random
from socket import inet_aton
from typing import Any

from flowweir.testbed import plan

CHUNK = 1 << 16
_CHUNK_SECONDS = 0.01  # About 50 Mbit/s.
_HEADER_SECONDS = 300
_REFUSAL_SECONDS = 1


async def send_body(writer: StreamWriter, size: int) -> None:
    for sent in range(0, size, CHUNK):
        if sent:
            await asyncio.sleep(_CHUNK_SECONDS)
        writer.write(bytes(min(CHUNK, size - sent)))
        await writer.drain()


async def read_message(reader: StreamReader) -> bytes:
    """The head of an HTTP message. Its body is read and dropped."""
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"(?i)content-length: (\d+)", head)
    for left in range(int(length[1]) if length else 0, 0, -CHUNK):
        await reader.readexactly(min(CHUNK, left))
    return head


async def _http(delay: Callable[[], float], reader: StreamReader, writer: StreamWriter) -> None:
    """The path is the size of the answer."""
    while True:
        asked = re.match(rb"\w+ /(\d+)", await asyncio.wait_for(read_message(reader), _HEADER_SECONDS))
        size = int(asked[1]) if asked else 2000
        await asyncio.sleep(delay())
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n" % size)
        await send_body(writer, size)


async def _ftp(reader: StreamReader, writer: StreamWriter) -> None:
    """No password is right."""
    writer.write(b"220 File server ready.\r\n")
    while line := await reader.readline():
        if line.startswith(b"USER"):
            writer.write(b"331 Password required.\r\n")
        else:
            await asyncio.sleep(_REFUSAL_SECONDS)
            writer.write(b"530 Login incorrect.\r\n")


async def _serve(
    protocol: Callable[[StreamReader, StreamWriter], Awaitable[None]],
    reader: StreamReader,
    writer: StreamWriter,
) -> None:
    with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
        await protocol(reader, writer)


def _dns(random: Random, query: bytes) -> bytes:
    found = random.sample(plan.SITES, random.randint(1, 4))
    records = (struct.pack("!HHHIH4s", 0xC00C, 1, 1, 300, 4, inet_aton(address)) for address in found)
    return query[:2] + struct.pack("!5H", 0x8180, 1, len(found), 0, 0) + query[12:] + b"".join(records)


class _Responder(asyncio.DatagramProtocol):
    def __init__(self, answer: Callable[[bytes], bytes], delay: Callable[[], float]) -> None:
        self._answer, self._delay = answer, delay

    def connection_made(self, transport: Any) -> None:
        self._send = transport.sendto

    def datagram_received(self, data: bytes, addr: Any) -> None:
        asyncio.get_running_loop().call_later(self._delay(), self._send, self._answer(data), addr)


async def main(seed: str, *addresses: str) -> None:
    random = Random(seed)
    # The wire has no latency, so the outside's servers wait before they answer.
    near, far = partial(random.lognormvariate, -5.5, 0.8), partial(random.lognormvariate, -3, 0.6)
    listen = asyncio.get_running_loop().create_datagram_endpoint
    http = partial(_serve, partial(_http, near if plan.WEB in addresses else far))
    servers = [await asyncio.start_server(http, addresses, port) for port in (80, 443)]
    if plan.FILES in addresses:
        servers.append(await asyncio.start_server(partial(_serve, _ftp), plan.FILES, 21))
    if plan.RESOLVER in addresses:
        resolver = _Responder(partial(_dns, random), lambda: random.choice((near, far))())
        await listen(lambda: resolver, (plan.RESOLVER, 53))
    if plan.TIME_SERVER in addresses:
        await listen(lambda: _Responder(lambda query: b"\x24" + query[1:], far), (plan.TIME_SERVER, 123))
    print("ready", flush=True)
    await servers[0].serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
