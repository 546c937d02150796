"""Pair an alert with a few others, and choose its incident.

A source's alerts form its story. Stories join through an address that both touch, unless that address is
a hub: shared by its nature, busy with benign clients, or the target of a crowd.
"""

from typing import Any

from flowweir.correlation.incident import Incident
from flowweir.correlation.lifecycle import Lifecycle
from flowweir.correlation.trails import CLOSED, CROWD, Trail, Trails
from flowweir.timeline.clock import NO_TIME

# What is known about an alert, as bits.
SOURCE_IS_HOME, SOURCE_IS_HUB, SOURCE_IS_MANY = 1, 2, 4
TARGET_IS_HUB, TARGET_IS_SERVICE, TARGET_IS_EXPOSED = 8, 16, 32
MODEL_IS_TRUSTED, MODEL_IS_MISFIT = 64, 128
IS_STRONG, IS_CROWD = 256, 512
# Without a cap, chance meetings at rare addresses would chain a large network into one incident.
MAX_STORY_SOURCES = 4

Links = list[str | None]  # For each alert: its pairs by source, by target and by chain, and its incident.


class Pairing:
    def __init__(self, window: int, incidents: Lifecycle) -> None:
        self._window = window
        self._incidents = incidents
        self.sources, self.targets = Trails(window), Trails(window)
        self._swept_at = NO_TIME

    def place(
        self, alert: str, time: int, source: str, target: str | None, known: int, clock: int, links: Links
    ) -> Incident:
        sources, targets = self.sources, self.targets
        if not 0 <= clock - self._swept_at < self._window:
            self._swept_at = clock
            sources.sweep(clock)
            targets.sweep(clock)
        # Behind a gateway, only the same conversation says that two alerts have one author.
        author = f"{source}>{target}" if known & SOURCE_IS_MANY else source
        own = sources.near(author, time)
        hit = targets.near(target, time) if target else None
        if target and known & TARGET_IS_EXPOSED:
            # Background noise is one incident, even from a sensor that writes its flows hours late.
            hit = targets.with_crowd(target, time) or hit
        victim = targets.near(source, time) if source in targets.latest else None
        relay = sources.near(target, time) if target in sources.latest else None
        if is_new_target := bool(target and not hit):
            hit = Trail(time, time, alert, clock, CLOSED, [source])
        elif hit and len(hit.peers) < CROWD and source not in hit.peers:
            hit.peers.append(source)

        story = own.incident if own and own.incident.crowd_at is None else None
        is_background = known & (TARGET_IS_EXPOSED | SOURCE_IS_HOME | IS_STRONG) == TARGET_IS_EXPOSED
        if hit and target and (known & IS_CROWD or (is_background and not (story and story.is_strong))):
            incident = self._crowd(hit, target, known, alert, time, clock)
        else:
            if victim:
                story = self._follow_on(story, victim, known, clock)
            if not known & TARGET_IS_HUB and hit and len(hit.peers) < CROWD:
                # Two stories that each have other targets may well meet at this one by chance.
                if hit.incident is not story and (not story or len(hit.incident.targets) == 1):
                    story = self._join(story, hit.incident, known, clock)
                if relay:
                    story = self._join(story, relay.incident, known, clock)
            elif (
                not story
                and hit
                and target
                and not is_new_target
                and _is_one_of_many(own, hit, target, known)
            ):
                story = self._crowd(hit, target, known, alert, time, clock)
            incident = story or self._incidents.begin(alert, time, clock)

        reach = time + self._window
        first = own.alert if own and own.last <= reach else None
        second = hit.alert if hit and not is_new_target and hit.last <= reach and hit.alert != first else None
        chain = victim or relay
        third = chain.alert if chain and chain.last <= reach and chain.alert not in (first, second) else None
        links += (first, second, third, incident.id)

        for trail in (own, hit):
            if trail:
                # An address keeps to the attack that it is part of, whatever small things happen there.
                if not trail.incident.is_strong or incident.is_strong or known & IS_STRONG:
                    trail.incident = incident
                trail.touched = clock
                if time >= trail.last:
                    trail.last, trail.alert = time, alert
                elif time < trail.first:
                    trail.first = time
        if not own:
            sources.begin(author, Trail(time, time, alert, clock, incident, []))
        if is_new_target and hit and target:
            targets.begin(target, hit)
        return incident

    def holder(self, key: str, time: int, source: str, target: str | None, known: int) -> Incident | None:
        """The open incident that has this evidence."""
        own = self.sources.near(f"{source}>{target}" if known & SOURCE_IS_MANY else source, time)
        hit = self.targets.near(target, time) if target else None
        for incident in (own.incident if own else None, hit.crowd if hit else None):
            if incident and incident.status == "open" and key in incident.evidence:
                return incident
        return None

    def _follow_on(self, story: Incident | None, victim: Trail, known: int, clock: int) -> Incident | None:
        """A victim that turns attacker continues the story. Only strong evidence does so through a hub."""
        is_hub = known & SOURCE_IS_HUB or len(victim.peers) >= CROWD
        if known & SOURCE_IS_MANY or (is_hub and not (known & IS_STRONG and victim.incident.is_strong)):
            return story
        return self._join(story, victim.incident, known, clock)

    def _join(self, story: Incident | None, other: Incident, known: int, clock: int) -> Incident | None:
        other = other.survivor()
        if other is story or other.status != "open" or other.crowd_at is not None:
            return story
        # An attack and somebody else's false alarm are not one story.
        if other.is_strong != bool(known & IS_STRONG or (story and story.is_strong)):
            return story
        if len(other.sources) + (len(story.sources) if story else 1) > MAX_STORY_SOURCES:
            return story
        return self._incidents.merge(story, other, clock) if story else other

    def _crowd(self, hit: Trail, target: str, known: int, alert: str, time: int, clock: int) -> Incident:
        """The one incident for a hub's visitors. It grows out of their story, if that is all it is."""
        if hit.crowd is None or hit.crowd.status != "open":
            latest = hit.incident.survivor()
            is_theirs = len(latest.targets) == 1 and not latest.is_strong and latest.crowd_at is None
            is_pooled = is_theirs and known & (TARGET_IS_HUB | TARGET_IS_EXPOSED) != TARGET_IS_HUB
            hit.crowd = latest if is_pooled else self._incidents.begin(alert, time, clock)
            hit.crowd.crowd_at = target
        return hit.crowd

    def snapshot(self) -> dict[str, Any]:
        return {
            "sources": self.sources.snapshot(),
            "targets": self.targets.snapshot(),
            "swept_at": self._swept_at,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.sources.restore(state["sources"], self._incidents.open)
        self.targets.restore(state["targets"], self._incidents.open)
        self._swept_at = state["swept_at"]


def _is_one_of_many(own: Trail | None, hit: Trail, target: str, known: int) -> bool:
    """Strong evidence, a second target, and a home host's use of a service each make a story of their own."""
    if known & IS_STRONG or (own and own.incident.crowd_at != target):
        return False
    if known & TARGET_IS_HUB and known & SOURCE_IS_HOME:
        return False
    return not known & TARGET_IS_SERVICE or (hit.crowd is not None and hit.crowd.status == "open")
