"""The process that reads packets with NFStream's engine, so that a crash in its C code ends nothing else.

Usage: file|interface NAME FILTER. It writes JSON lines: `{"error": ...}`, or `flows` with running counts.
A live capture flushes and ends when its standard input closes, or on SIGTERM.
"""

import os
import select
import signal
import sys
import threading
import time
from collections import Counter
from typing import Any

import orjson

from flowweir.errors import FlowweirError
from flowweir.flows.packet_meter import ACK, FIN, MAX_FLOWS, RST, SYN, Meter

_PACKET, _NOT_IP, _FAULT, _END = 1, 0, -1, -2  # What the engine's capture_next returns.
_TICK_MS = 250
_BUFFERED_MS = 2000  # The kernel hands packets over once a second, and may miss one turn.
_BUFFER_BYTES = 32 << 20
_SNAP_BYTES = 65535
_FILE_BATCH = 20_000
_MAX_FAULTS = 1000
_LAST_MS = 253_402_300_799_000  # Of the year 9999; a damaged file can hold any time.


class Worker:
    def __init__(self, name: str, is_live: bool, packet_filter: str) -> None:
        # The compiled part of NFStream. Its Python package would import pandas, which takes over a second.
        from _lib_engine import ffi, lib  # type: ignore[import-not-found]

        self._ffi, self._lib, self._mode = ffi, lib, int(is_live)
        self._meter = Meter()
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._clock = 0
        error = ffi.new("char[256]")
        self._handle = handle = lib.capture_open(os.fsencode(name), self._mode, error, _BUFFER_BYTES)
        if (
            handle == ffi.NULL
            or lib.capture_set_timeout(handle, self._mode, error)
            or lib.capture_set_promisc(handle, self._mode, error, 1)
            or lib.capture_set_snaplen(handle, self._mode, error, _SNAP_BYTES)
            or lib.capture_activate(handle, self._mode, error)
            or (packet_filter and lib.capture_set_filter(handle, os.fsencode(packet_filter), error))
        ):
            raise FlowweirError(ffi.string(error).decode(errors="replace"))

    def read_file(self) -> None:
        while (result := self._next()) >= _NOT_IP:
            if len(self._meter.finished) >= _FILE_BATCH:
                self._report()
        self._counts["damaged"] += int(result != _END)
        self._meter.flush()
        self._report()

    def capture(self) -> None:
        stopping = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stopping.set())
        # A read blocks for as long as the link is silent, so the clock needs a thread of its own.
        reader = threading.Thread(target=self._read_link, daemon=True)
        reader.start()
        self._report()
        while reader.is_alive() and not stopping.is_set():
            packets = self._counts["packets"]
            if select.select([sys.stdin], [], [], _TICK_MS / 1000)[0]:
                break
            if packets == self._counts["packets"]:
                with self._lock:
                    self._meter.expire(time.time_ns() // 1_000_000 - _BUFFERED_MS)
            self._report()
        reader.join(_BUFFERED_MS / 1000)
        with self._lock:
            self._meter.flush()
        self._report()
        if not reader.is_alive():
            raise FlowweirError("the interface went away")

    def _read_link(self) -> None:
        faults = 0
        while faults < _MAX_FAULTS:
            while len(self._meter.finished) >= MAX_FLOWS:  # Nobody takes them; let the kernel drop and count.
                time.sleep(_TICK_MS / 1000)
            # A timeout looks like a fault, but only faults come back at once.
            began = time.monotonic()
            is_fault = self._next() <= _FAULT and time.monotonic() - began < _TICK_MS / 1000
            faults = faults + 1 if is_fault else 0

    def _next(self) -> int:
        packet = self._ffi.new("struct nf_packet *")
        result: int = self._lib.capture_next(self._handle, packet, 0, 1, 0, self._mode)
        if result == _NOT_IP:
            self._counts["not_ip"] += 1
        elif result == _PACKET and packet.time > _LAST_MS:
            self._counts["damaged"] += 1
        elif result == _PACKET:
            buffer, width, now = self._ffi.buffer, 4 if packet.ip_version == 4 else 16, packet.time
            sender = buffer(packet.src_ip)[:width], packet.src_port
            receiver = buffer(packet.dst_ip)[:width], packet.dst_port
            flags = packet.fin * FIN | packet.syn * SYN | packet.rst * RST | packet.ack * ACK
            with self._lock:
                self._counts["packets"] += 1
                if abs(now - self._clock) >= _TICK_MS:
                    self._clock = now
                    self._meter.expire(now)
                self._meter.add(now, sender, receiver, packet.protocol, packet.ip_size, flags)
        return result

    def _report(self) -> None:
        statistics = self._ffi.new("struct nf_stat *")
        self._lib.capture_stats(self._handle, statistics, self._mode)
        with self._lock:
            rows, self._meter.finished = self._meter.finished, []
        counts = {**self._counts, "dropped": statistics.dropped, "evicted": self._meter.evicted}
        _write({"flows": [tuple(row) for row in rows], "counts": counts})


def _write(message: dict[str, Any]) -> None:
    sys.stdout.buffer.write(orjson.dumps(message) + b"\n")
    sys.stdout.buffer.flush()


def main(kind: str, name: str, packet_filter: str) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        if kind == "interface":
            Worker(name, True, packet_filter).capture()
        else:
            Worker(name, False, packet_filter).read_file()
    except FlowweirError as error:
        _write({"error": str(error)})


if __name__ == "__main__":
    main(*sys.argv[1:])
