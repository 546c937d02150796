"""The stateful half of the job: flows per host in windows of event time, and pairs of alerts."""

from collections import Counter, defaultdict

import numpy as np
import orjson

from benchmarks.peers.jobs.scoring import Alert, Scored

COUNT_SECONDS = 60
PAIR_SECONDS = 1800  # flowweir's default.
_OPEN_WINDOWS = 5  # Partitions are read at different paces.


class Site:
    """In memory only. Unlike flowweir, no peer spends anything on surviving a crash."""

    def __init__(self) -> None:
        self._counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._closed_flows = 0
        self._latest: dict[str, tuple[float, str]] = {}  # By address: the time and flow of its last alert.
        self._swept_at = 0.0

    @property
    def flows(self) -> int:
        """Added up from the windows, so that the benchmark's check of this figure covers the counting."""
        return self._closed_flows + sum(counts.total() for counts in self._counts.values())

    def advance(self, batch: Scored) -> list[bytes]:
        """The batch's alerts as JSON, each with its host's count and its links."""
        windows = (batch.ends / COUNT_SECONDS).astype(np.int64)
        for window in range(windows.min(), windows.max() + 1):
            self._counts[window].update(batch.hosts[windows == window].tolist())
        for alert in batch.alerts:
            alert["host_flows"] = self._counts[int(alert["time"] / COUNT_SECONDS)][alert["src_ip"]]
            alert["links"] = self._pair(alert)
        self._expire(float(batch.ends.max()))
        return list(map(orjson.dumps, batch.alerts))

    def _pair(self, alert: Alert) -> list[str]:
        """One link for each address, to its last alert. The work stays linear, as in flowweir."""
        links = []
        for address in {alert["src_ip"], alert["dst_ip"]}:
            time, flow_id = self._latest.get(address, (0.0, ""))
            if abs(alert["time"] - time) <= PAIR_SECONDS and flow_id not in links:
                links.append(flow_id)
            if alert["time"] >= time:
                self._latest[address] = alert["time"], alert["flow_id"]
        return links

    def _expire(self, now: float) -> None:
        for window in sorted(self._counts)[:-_OPEN_WINDOWS]:
            self._closed_flows += self._counts.pop(window).total()
        if now - self._swept_at > PAIR_SECONDS:
            self._swept_at = now
            self._latest = {at: last for at, last in self._latest.items() if now - last[0] <= PAIR_SECONDS}
