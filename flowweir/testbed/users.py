"""One host's benign traffic, drawn from a seed. Usage: SEED SECONDS ADDRESS"""

import asyncio
import socket
import struct
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from math import log
from random import Random

from flowweir.testbed import plan
from flowweir.testbed.servers import read_message, send_body

_PATIENCE_SECONDS = 4

Habit = Callable[[Random], Awaitable[object]]


async def _fetch(
    random: Random,
    server: str,
    port: int,
    sizes: Sequence[int],
    upload: int = 0,
    linger: float = 0,
    source: str = "0.0.0.0",
) -> None:
    """One connection, with a request for each size."""
    cookie = b"c" * random.randrange(100, 900)
    connecting = asyncio.open_connection(server, port, local_addr=(source, 0))
    reader, writer = await asyncio.wait_for(connecting, _PATIENCE_SECONDS)
    with closing(writer):
        for size in sizes:
            head = b"%s /%d HTTP/1.1\r\nHost: %s\r\nCookie: %s\r\nContent-Length: %d\r\n\r\n"
            writer.write(head % (b"POST" if upload else b"GET", size, server.encode(), cookie, upload))
            await send_body(writer, upload)
            await read_message(reader)
        await asyncio.sleep(linger)


async def _ask(server: str, port: int, question: bytes) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
        link.setblocking(False)
        link.sendto(question, (server, port))
        await asyncio.wait_for(asyncio.get_running_loop().sock_recv(link, 512), _PATIENCE_SECONDS)


def _size(random: Random, median: float, spread: float) -> int:
    return round(min(random.lognormvariate(log(median), spread), 50 * median))


def _page(random: Random) -> list[int]:
    return [_size(random, 6000, 1.4) for _ in range(random.randint(1, 4))]


async def _browse(random: Random) -> None:
    async def visit(random: Random) -> None:
        site = int(random.random() ** 3 * len(plan.SITES))  # A few sites get most of the visits.
        if random.random() < 0.7:  # Otherwise the name is cached.
            labels = b"w" * (3 + site % 17), b"site%d" % site, b"example", b""
            name = b"".join(bytes([len(label)]) + label for label in labels)
            header = struct.pack("!6H", random.getrandbits(16), 0x0100, 1, 0, 0, 0)
            await _ask(plan.RESOLVER, 53, header + name + b"\0\1\0\1")
        port = 80 if site % 8 == 7 else 443
        await _fetch(random, plan.SITES[site], port, _page(random), linger=min(random.expovariate(0.3), 15))

    await asyncio.gather(*(visit(Random(random.random())) for _ in range(random.randint(1, 5))))


async def _visit_from_outside(random: Random) -> None:
    port, source = random.choice((80, 443, 443)), random.choice(plan.VISITORS)
    await _fetch(random, plan.WEB, port, _page(random), linger=random.uniform(0, 5), source=source)


# Each habit with its mean seconds between turns.
_AT_RANDOM: list[tuple[float, Habit]] = [
    (5, _browse),
    (15, lambda r: _fetch(r, plan.WEB, 80, _page(r), linger=r.uniform(0, 2))),
    (150, lambda r: _fetch(r, r.choice(plan.SITES), 443, [_size(r, 5e6, 0.6)])),  # A download.
    (200, lambda r: _fetch(r, plan.FILES, 443, [100], upload=_size(r, 6e6, 0.5))),  # A backup.
    (90, lambda r: _fetch(r, plan.CLOUD, 443, [300], upload=_size(r, 2e5, 1))),  # An attachment.
    (150, lambda r: _fetch(r, *r.choice(((plan.RETIRED, 80), (plan.WEB, 8080))), [0])),  # A stale link.
]
_ON_THE_CLOCK: list[tuple[float, Habit]] = [
    (64, lambda r: _ask(plan.TIME_SERVER, 123, b"\x23" + bytes(47))),
    (30, lambda r: _fetch(Random(0), plan.UPDATES, 443, [420])),
]
_HEALTH_CHECK: tuple[float, Habit] = (10, lambda r: _fetch(Random(0), plan.WEB, 80, [2]))


def turns(random: Random, seconds: float, address: str) -> list[tuple[float, Habit]]:
    is_visitor = address in plan.VISITORS
    planned: list[tuple[float, Habit]] = []
    for mean, habit in [(1.5, _visit_from_outside)] if is_visitor else _AT_RANDOM:
        due = 0.0
        while (due := due + random.expovariate(1 / mean)) < seconds:
            planned.append((due, habit))
    for period, habit in [] if is_visitor else _ON_THE_CLOCK + [_HEALTH_CHECK] * (address == plan.MONITOR):
        due = -random.uniform(0, period)
        while (due := due + period) < seconds:
            planned.append((due, habit))
    return planned


async def main(seed: str, seconds: str, address: str) -> None:
    async def take(due: float, habit: Habit, random: Random) -> None:
        await asyncio.sleep(due)
        with suppress(OSError, EOFError):  # People meet dead servers too.
            await habit(random)

    random = Random(f"{seed} {address}")
    planned = turns(random, float(seconds), address)
    await asyncio.gather(*(take(due, habit, Random(random.random())) for due, habit in planned))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
