"""Pair each alert with a few others, and place it in an incident.

A source's alerts form its story. Stories join through an address that both touch, unless that address is
a hub: shared by its nature, busy with benign clients, or the target of a crowd.
"""

from collections import Counter
from sys import intern
from typing import Any

import polars as pl

from flowweir.arrays import Array, Ints
from flowweir.correlation.incident import MAX_HOSTS, MAX_SAMPLES, PERSISTENT_ALERTS, Incident
from flowweir.correlation.lifecycle import Lifecycle
from flowweir.correlation.trails import CROWD, Trail, Trails
from flowweir.timeline.clock import NO_TIME

# What is known about an alert's two ends.
SOURCE_IS_HOME, SOURCE_IS_HUB, SOURCE_IS_MANY, TARGET_IS_HUB, TARGET_IS_SERVICE = 1, 2, 4, 8, 16
# Without a cap, chance meetings at rare addresses would chain a large network into one incident.
MAX_STORY_SOURCES = 4

_PAIRS = ("same_source", "same_target", "chained")


class Correlator:
    def __init__(self, window: int, persistence_counts: bool) -> None:
        """`persistence_counts` lets many model alerts raise an incident to medium."""
        self._window = window
        self._persistence_counts = persistence_counts
        self.incidents = Lifecycle(window)
        self.sources, self.targets = Trails(window), Trails(window)
        self.uncorrelated = Counter(no_address=0, no_time=0)
        self._swept_at = NO_TIME

    def advance(self, alerts: pl.DataFrame, traits: Array, alert_clocks: Ints, clocks: Ints) -> pl.DataFrame:
        """Add `pairs` and `incident` to the alerts. `clocks` is the clock at every flow of the batch."""
        columns = (
            alerts.get_column(name).to_physical().to_list()
            for name in ("id", "time", "src_ip", "dst_ip", "detector", "flow_id")
        )
        links: list[str | None] = []
        incidents = self.incidents
        for alert, time, source, target, kind, flow_id, known, clock in zip(
            *columns, traits.tolist(), alert_clocks.tolist(), strict=True
        ):
            if clock >= incidents.next_due:
                incidents.tick(clock, clocks)
            if source is None or time is None:
                self.uncorrelated["no_address" if source is None else "no_time"] += 1
                links += (None, None, None, None)
                continue
            if not 0 <= clock - self._swept_at < self._window:
                self._swept_at = clock
                self.sources.sweep(clock)
                self.targets.sweep(clock)
            incident = self._link(alert, time, source, target, known, clock, links)
            self._count(incident, time, source, target, kind, flow_id, clock)
        incidents.tick(int(clocks[-1]), clocks)
        table = pl.Series(links, dtype=pl.String)
        linked = {name: table.gather_every(4, at) for at, name in enumerate((*_PAIRS, "incident"))}
        return alerts.hstack(
            pl.DataFrame(linked).select(pl.concat_list(_PAIRS).list.drop_nulls().alias("pairs"), "incident")
        )

    def _link(
        self,
        alert: str,
        time: int,
        source: str,
        target: str | None,
        known: int,
        clock: int,
        links: list[str | None],
    ) -> Incident:
        # Behind a gateway, only the same conversation says that two alerts have one author.
        author = f"{source}>{target}" if known & SOURCE_IS_MANY else source
        own = self.sources.near(author, time)
        hit = self.targets.near(target, time) if target else None
        victim = self.targets.near(source, time) if source in self.targets.latest else None
        relay = self.sources.near(target, time) if target in self.sources.latest else None
        if hit and len(hit.peers) < CROWD and source not in hit.peers:
            hit.peers.append(source)

        incident = own.incident if own and own.incident.crowd_at is None else None
        if victim and not known & SOURCE_IS_HUB and len(victim.peers) < CROWD:
            incident = self._join(incident, victim.incident, clock)
        if not known & TARGET_IS_HUB and not (hit and len(hit.peers) >= CROWD):
            # Two stories that each have other targets may well meet at this one by chance.
            if hit and hit.incident is not incident and (not incident or len(hit.incident.targets) == 1):
                incident = self._join(incident, hit.incident, clock)
            if relay:
                incident = self._join(incident, relay.incident, clock)
        elif not incident and hit and target and (not own or own.incident.crowd_at == target):
            incident = self._crowd(hit, target, known, alert, time, clock)
        incident = incident or self.incidents.begin(alert, time, clock)

        reach = time + self._window
        first = own.alert if own and own.last <= reach else None
        second = hit.alert if hit and hit.last <= reach and hit.alert != first else None
        chain = victim or relay
        third = chain.alert if chain and chain.last <= reach and chain.alert not in (first, second) else None
        links += (first, second, third, incident.id)

        for trail in (own, hit):
            if trail:
                trail.incident, trail.touched = incident, clock
                if time >= trail.last:
                    trail.last, trail.alert = time, alert
                elif time < trail.first:
                    trail.first = time
        if not own:
            self.sources.begin(author, Trail(time, time, alert, clock, incident, []))
        if not hit and target:
            self.targets.begin(target, Trail(time, time, alert, clock, incident, [source]))
        return incident

    def _join(self, story: Incident | None, other: Incident, clock: int) -> Incident | None:
        other = other.survivor()
        if other is story or other.crowd_at is not None or len(other.sources) >= MAX_STORY_SOURCES:
            return story
        if story is None:
            return other
        if len(story.sources) + len(other.sources) > MAX_STORY_SOURCES:
            return story
        return self.incidents.merge(story, other, clock)

    def _crowd(
        self, hit: Trail, target: str, known: int, alert: str, time: int, clock: int
    ) -> Incident | None:
        """The one incident for a hub's visitors. A home host's use of a service stays its own story."""
        if known & TARGET_IS_HUB and known & SOURCE_IS_HOME:
            return None
        if hit.crowd is None or hit.crowd.status != "open":
            if known & TARGET_IS_SERVICE:
                return None
            latest = hit.incident.survivor()
            only_this_target = len(latest.targets) == 1 and not known & TARGET_IS_HUB
            hit.crowd = latest if only_this_target else self.incidents.begin(alert, time, clock)
            hit.crowd.crowd_at = target
        return hit.crowd

    def _count(
        self,
        incident: Incident,
        time: int,
        source: str,
        target: str | None,
        kind: str,
        flow_id: str,
        clock: int,
    ) -> None:
        incident.alerts += 1
        if clock + self._window > incident.closes_at:
            incident.closes_at = clock + self._window
        incident.quiet = False
        if time > incident.last_seen:
            incident.last_seen = time
        elif time < incident.first_seen:
            incident.first_seen = time
        incident.kinds[kind] = incident.kinds.get(kind, 0) + 1
        for hosts, host in ((incident.sources, source), (incident.targets, target)):
            if host in hosts:
                hosts[host] += 1
            elif host and len(hosts) < MAX_HOSTS:
                hosts[intern(host)] = 1
        if len(incident.flow_ids) < MAX_SAMPLES:
            incident.flow_ids.append(flow_id)
        if (
            not incident.severity
            and incident.alerts >= PERSISTENT_ALERTS
            and self._persistence_counts
            and not incident.crowd_at
        ):
            incident.severity = 1
            self.incidents.changed(incident, clock, urgent=True)
        elif incident.report_at is None:
            self.incidents.changed(incident, clock)

    def snapshot(self) -> dict[str, Any]:
        return {
            "incidents": self.incidents.snapshot(),
            "sources": self.sources.snapshot(),
            "targets": self.targets.snapshot(),
            "uncorrelated": dict(self.uncorrelated),
            "swept_at": self._swept_at,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.incidents.restore(state["incidents"])
        self.sources.restore(state["sources"], self.incidents.open)
        self.targets.restore(state["targets"], self.incidents.open)
        self.uncorrelated, self._swept_at = Counter(state["uncorrelated"]), state["swept_at"]
