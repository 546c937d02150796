"""What a process does in every role: stop, reload, wait for Kafka, and say whether it is well."""

import gc
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Protocol

from flowweir.config import NEEDS_RESTART, Config
from flowweir.errors import FlowweirError
from flowweir.logs import log, warn_rarely
from flowweir.model.bundle import Bundle

_DRAIN_SECONDS = 10
_STUCK_SECONDS = 120


class Reachable(Protocol):
    is_up: bool


@dataclass
class Vitals:
    source: Reachable
    _: KW_ONLY
    reloads: dict[str, int] = field(default_factory=lambda: {"applied": 0, "refused": 0})
    last_reload_succeeded: bool = True
    recovered: bool = False
    heartbeat: float = field(default_factory=time.monotonic)

    @property
    def is_alive(self) -> bool:
        return time.monotonic() - self.heartbeat < _STUCK_SECONDS

    @property
    def is_ready(self) -> bool:
        return self.recovered and self.source.is_up


class Process(ABC):
    status: Vitals

    def __init__(self, config: Config, reread: Callable[[], Config] | None) -> None:
        """`reread` gives the config anew, for a reload."""
        self._config, self._reread = config, reread or (lambda: config)
        self.stopping = threading.Event()
        self.reloading = threading.Event()
        self.url = ""
        self._stop_began: float | None = None

    @abstractmethod
    def run(self) -> None:
        """Until `stopping` is set."""

    @abstractmethod
    def warm_up(self, bundle: Bundle) -> None:
        """Compile or load the kernels now, so that the first real flows do not wait for that."""

    @abstractmethod
    def _prepare(self, config: Config, bundle: Bundle) -> Callable[[], None]:
        """Do the part of a reload that may be refused. Returns the rest."""

    def _announce(self, work: str, bundle: Bundle) -> None:
        log.info("%s with model %s (%s); metrics at %s/metrics", work, bundle.name, bundle.id, self.url)

    def _reload(self) -> None:
        """All of the new config and model, or none."""
        self.reloading.clear()
        try:
            config = self._reread()
            if fixed := [key for key in NEEDS_RESTART if getattr(config, key) != getattr(self._config, key)]:
                raise FlowweirError(f"a change of {' or '.join(fixed)} needs a restart")
            config.check_for_run()
            bundle = Bundle.load(config.model)
            self.warm_up(bundle)
            switch = self._prepare(config, bundle)
        except (FlowweirError, OSError, MemoryError) as error:
            self.status.reloads["refused"] += 1
            self.status.last_reload_succeeded = False
            log.error("refused to reload, and going on as before: %s", error)
            return
        self._config = config
        switch()
        self.status.reloads["applied"] += 1
        self.status.last_reload_succeeded = True
        log.info("reloaded; the model is %s (%s)", bundle.name, bundle.id)

    def _keep_waiting(self, waited: float) -> None:
        self.status.heartbeat = time.monotonic()
        if waited > 5:
            warn_rarely("waiting", "waiting for Kafka; nothing more is read until it answers")
        if self.stopping.is_set():
            self._stop_began = self._stop_began or time.monotonic()
            if time.monotonic() - self._stop_began > _DRAIN_SECONDS:
                raise FlowweirError(
                    "stopped while Kafka did not answer; the next start repeats the unfinished step"
                )


def collect_garbage_rarely() -> None:
    """Steps make few cycles, and looking for them every 700 objects is a tenth of the work."""
    gc.freeze()
    gc.set_threshold(100_000)
