"""What the daemon does between steps: retention, and the figures that only the store has."""

import time
from dataclasses import dataclass, field

from flowweir.config import Config
from flowweir.logs import log
from flowweir.store.checkpoint import Store
from flowweir.store.incidents import verdict_counts
from flowweir.store.silences import record_hits

_PRUNE_SECONDS = 10


@dataclass
class Upkeep:
    verdicts: dict[str, int] = field(default_factory=dict)
    queued: dict[str, int] = field(default_factory=dict)  # Notifications, by receiver.
    expired: dict[str, int] = field(default_factory=lambda: {"incidents": 0, "notifications": 0})
    _pruned_at: float = -_PRUNE_SECONDS

    def run(self, store: Store, config: Config, silence_hits: dict[int, int]) -> None:
        with store.transaction() as database:
            record_hits(database, silence_hits)
            self.verdicts = verdict_counts(database)
            queued = database.execute("SELECT output, count(*) FROM notifications GROUP BY 1")
            self.queued = dict.fromkeys(store.subscribers, 0) | dict(queued)
        if time.monotonic() - self._pruned_at >= _PRUNE_SECONDS:
            self._pruned_at = time.monotonic()
            incidents, notifications = store.prune(
                time.time() - config.retention_days * 86400, config.retention_low_incidents
            )
            self.expired = {
                "incidents": self.expired["incidents"] + incidents,
                "notifications": self.expired["notifications"] + notifications,
            }
            if notifications:
                log.error(
                    "gave up on %d notifications that stayed undelivered past retention_days", notifications
                )
