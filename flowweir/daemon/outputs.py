"""Where alerts, incident events and dead letters go."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal, Protocol, get_args

from flowweir.config import Config
from flowweir.errors import FlowweirError
from flowweir.kafka import Publisher

Stream = Literal["alerts", "incidents", "rejected"]
_LONGEST_LINE = 1 << 20


class Output(Protocol):
    def write(self, stream: Stream, lines: bytes, key: str | None = None) -> None:
        """Take whole JSON lines."""

    def flush(self) -> None:
        """Return once all that was written is durable, or raise."""

    def close(self) -> None: ...


class FileOutput:
    """`alerts.jsonl`, `incidents.jsonl` and `rejected.jsonl` in one folder."""

    def __init__(self, folder: Path) -> None:
        self._files = {stream: (folder / f"{stream}.jsonl").open("a+b") for stream in get_args(Stream)}
        self._written: set[Stream] = set()
        for file in self._files.values():
            # A crash can cut the last line short. Its step runs again, so the stump can go.
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_LINE))
            file.truncate(start + file.read().rfind(b"\n") + 1)

    def write(self, stream: Stream, lines: bytes, key: str | None = None) -> None:
        self._files[stream].write(lines)
        self._written.add(stream)

    def flush(self) -> None:
        while self._written:
            file = self._files[self._written.pop()]
            file.flush()
            os.fsync(file.fileno())

    def close(self) -> None:
        for file in self._files.values():
            file.close()


class KafkaOutput:
    """One record per message. Incident events are keyed by id, which keeps each incident's in order."""

    def __init__(self, config: Config, keep_waiting: Callable[[float], None]) -> None:
        self._topics = {stream: getattr(config.outputs, f"{stream}_topic") for stream in get_args(Stream)}
        if config.topic in self._topics.values():
            raise FlowweirError(
                f"{config.topic} is both the input and an output; the daemon would read itself"
            )
        self._publisher = Publisher(config, keep_waiting)

    def write(self, stream: Stream, lines: bytes, key: str | None = None) -> None:
        self._publisher.send(self._topics[stream], lines.split(b"\n")[:-1], key)

    def flush(self) -> None:
        self._publisher.flush()

    def close(self) -> None:
        pass


def open_outputs(config: Config, keep_waiting: Callable[[float], None]) -> list[Output]:
    outputs: list[Output] = []
    if config.outputs.kafka:
        outputs.append(KafkaOutput(config, keep_waiting))
    if config.outputs.files:
        outputs.append(FileOutput(config.state))
    return outputs
