"""JSON-lines files that rotate by size."""

import os
from contextlib import suppress
from pathlib import Path
from typing import IO

from flowweir.errors import FlowweirError

KEPT_FILES = 4
_LONGEST_LINE = 1 << 20


class FileOutput:
    """`alerts.jsonl` and its like. A full one becomes `alerts.jsonl.1`, and the oldest of four goes."""

    def __init__(self, folder: Path, largest_bytes: int) -> None:
        self._folder, self._largest = folder, largest_bytes
        self._files: dict[str, IO[bytes]] = {}
        self._written: set[str] = set()
        for stream in ("alerts", "incidents", "rejected"):
            file = self._open(stream)
            # A crash can cut the last line short. Its step runs again, so the stump can go.
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_LINE))
            file.seek(file.truncate(start + file.read().rfind(b"\n") + 1))

    def write(self, stream: str, lines: bytes, key: str | None = None) -> None:
        try:
            if self._files[stream].tell() >= self._largest:
                self._rotate(stream)
            self._files[stream].write(lines)
        except OSError as error:
            raise self._failure(stream, error) from error
        self._written.add(stream)

    def flush(self) -> None:
        while self._written:
            file = self._files[stream := self._written.pop()]
            try:
                file.flush()
                os.fsync(file.fileno())
            except OSError as error:
                raise self._failure(stream, error) from error

    def close(self) -> None:
        for file in self._files.values():
            # Whatever is still buffered belongs to a step that failed, and whose error is already on its way.
            with suppress(OSError):
                file.close()

    def _path(self, stream: str, age: int = 0) -> Path:
        return self._folder / (f"{stream}.jsonl.{age}" if age else f"{stream}.jsonl")

    def _open(self, stream: str) -> IO[bytes]:
        self._files[stream] = self._path(stream).open("a+b")
        return self._files[stream]

    def _rotate(self, stream: str) -> None:
        self.flush()
        self._files[stream].close()
        for age in reversed(range(KEPT_FILES)):
            if self._path(stream, age).exists():
                self._path(stream, age).replace(self._path(stream, age + 1))
        self._open(stream)

    def _failure(self, stream: str, error: OSError) -> FlowweirError:
        return FlowweirError(
            f"cannot write {self._path(stream)}: {error.strerror}; the next start repeats this step"
        )
