"""Packets, from a file or an interface, as flow tables."""

import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import orjson
import polars as pl

from flowweir.errors import FlowweirError
from flowweir.flows.packet_meter import Row
from flowweir.flows.table import SCHEMA, TIME
from flowweir.logs import log

PACKAGE_PARENT = Path(__file__).parents[2]  # Where `python -m` finds this flowweir and no other.
_ROW = {name: pl.Int64() if name in ("start", "end") else SCHEMA[name] for name in Row._fields}


def require_nfstream() -> None:
    if find_spec("nfstream") is None:
        raise FlowweirError(
            "reading packets needs the capture extra: run pip install '.[capture]' in flowweir's checkout"
        )


class PacketSource:
    """Tables without flow ids, from a worker process. An interface gives a few a second, empty ones too."""

    def __init__(self, kind: Literal["file", "interface"], name: str, packet_filter: str = "") -> None:
        require_nfstream()
        self.counts: Counter[str] = Counter()
        self._name = name
        # A new interpreter: forking is unsafe once Polars has started its threads.
        self._worker = subprocess.Popen(
            [sys.executable, "-m", "flowweir.flows.packet_worker", kind, name, packet_filter],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=PACKAGE_PARENT,
            start_new_session=True,
        )

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for line in self._worker.stdout or ():
            if not line.endswith(b"\n"):
                break
            message = orjson.loads(line)
            if "error" in message:
                raise FlowweirError(f"cannot read packets from {self._name}: {message['error']}")
            self.counts = Counter(message["counts"])
            yield _table(message["flows"])
        if status := self._worker.wait():
            raise FlowweirError(f"the packet reader stopped with status {status} on {self._name}")

    def finish(self) -> None:
        """Make a live capture give up its open flows and end."""
        if self._worker.stdin:
            self._worker.stdin.close()

    def close(self) -> None:
        with self._worker:
            self._worker.kill()


def read_pcap(path: Path) -> Iterator[pl.DataFrame]:
    """The flows of an uncompressed pcap or pcapng file, about in the order that they ended."""
    with closing(PacketSource("file", str(Path(path).resolve()))) as source:
        yield from (flows for flows in source if flows.height)
    if source.counts["not_ip"] and not source.counts["packets"]:
        raise FlowweirError(
            f"{path} has no IP packets on a link type that NFStream decodes; "
            "for `tcpdump -i any`, add `-y LINUX_SLL`"
        )
    if source.counts["damaged"]:
        log.warning("%s is cut short or damaged; %d IP packets were read", path, source.counts["packets"])


def _table(rows: list[list[Any]]) -> pl.DataFrame:
    if not rows:
        return pl.DataFrame(schema=SCHEMA)
    return (
        pl.DataFrame(rows, schema=_ROW, orient="row")
        .with_columns(
            (pl.col("start", "end") * 1000).cast(TIME),
            duration=((pl.col("end") - pl.col("start")) / 1000).round(3),
            sampled=False,
        )
        .match_to_schema(SCHEMA, missing_columns="insert")
    )
