"""Everything that leaves the daemon: the streams, the outbox, and the receivers' queues."""

from collections.abc import Callable
from typing import Protocol

import orjson

from flowweir.config import Config
from flowweir.daemon.pipeline import Outcome
from flowweir.errors import FlowweirError
from flowweir.flows.table import json_lines
from flowweir.kafka import Publisher
from flowweir.logs import warn_rarely
from flowweir.outputs import ecs
from flowweir.outputs.courier import Courier
from flowweir.outputs.files import FileOutput
from flowweir.outputs.receivers import Alertmanager, Notifier, Webhook
from flowweir.store.checkpoint import Store

_STOP_SECONDS = 2


class Output(Protocol):
    def write(self, stream: str, lines: bytes, key: str | None = None) -> None:
        """Take whole JSON lines of "alerts", "incidents" or "rejected"."""

    def flush(self) -> None:
        """Return once all that was written is durable, or raise."""

    def close(self) -> None: ...


class KafkaOutput:
    """One record per message. Incident events are keyed by id, which keeps each incident's in order."""

    def __init__(self, config: Config, keep_waiting: Callable[[float], None]) -> None:
        outputs = config.outputs
        self._topics = {
            "alerts": outputs.alerts_topic,
            "incidents": outputs.incidents_topic,
            "rejected": outputs.rejected_topic,
        }
        if config.topic in self._topics.values():
            raise FlowweirError(
                f"{config.topic} is both the input and an output; the daemon would read itself"
            )
        self._publisher = Publisher(config, keep_waiting)

    def write(self, stream: str, lines: bytes, key: str | None = None) -> None:
        self._publisher.send(self._topics[stream], lines.split(b"\n")[:-1], key)

    def flush(self) -> None:
        self._publisher.flush()

    def close(self) -> None:
        pass


class Delivery:
    def __init__(self, store: Store, keep_waiting: Callable[[float], None]) -> None:
        self._store, self._keep_waiting = store, keep_waiting
        self._outputs: list[Output] = []
        self.couriers: dict[str, Courier] = {}
        self.delivered = 0  # The last outbox row that every output has.

    def configure(self, config: Config, console_url: str) -> None:
        """Between steps. If this raises, the earlier outputs go on."""
        outputs: list[Output] = [KafkaOutput(config, self._keep_waiting)] if config.outputs.kafka else []
        if config.outputs.files:
            outputs.append(FileOutput(config.state, round(config.outputs.file_megabytes * 1e6)))
        self.close(0)
        self._outputs, self._is_ecs = outputs, config.outputs.encoding == "ecs"
        url = config.console_url or console_url
        notifiers: list[Notifier] = [Alertmanager(settings, url) for settings in config.alertmanager]
        notifiers += [Webhook(settings, url) for settings in config.webhook]
        earlier, self.couriers = self.couriers, {n.settings.name: Courier(n, config.state) for n in notifiers}
        self._store.subscribers = {name: courier.least for name, courier in self.couriers.items()}
        for name, courier in self.couriers.items():
            courier.start(after=earlier.get(name))

    def write(self, outcome: Outcome) -> None:
        if outcome.alerts is not None:
            self._write("alerts", json_lines(outcome.alerts).encode())
        if outcome.dead_letters:
            self._write("rejected", b"".join(orjson.dumps(letter) + b"\n" for letter in outcome.dead_letters))
        for letter in outcome.dead_letters:
            place = letter.get("file") or f"partition {letter['partition']}"
            warn_rarely(
                letter["reason"],
                "rejected a record at %s, offset %d: %s",
                place,
                letter["offset"],
                letter["detail"],
            )

    def flush(self) -> None:
        for output in self._outputs:
            output.flush()

    def empty_outbox(self) -> None:
        if rows := self._store.outbox(self.delivered):
            for _, incident_id, event in rows:
                self._write("incidents", event + b"\n", incident_id)
            self.flush()
            self.delivered = rows[-1][0]

    def close(self, seconds: float = _STOP_SECONDS) -> None:
        for courier in self.couriers.values():
            courier.stop(seconds)
        for output in self._outputs:
            output.close()

    def _write(self, stream: str, lines: bytes, key: str | None = None) -> None:
        lines = ecs.encoded(stream, lines) if self._is_ecs else lines
        for output in self._outputs:
            output.write(stream, lines, key)
