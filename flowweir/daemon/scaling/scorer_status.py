"""What a scorer shares with the threads that serve HTTP."""

from dataclasses import dataclass

from flowweir.daemon.process import Vitals
from flowweir.daemon.scaling.group_source import GroupSource
from flowweir.model.bundle import Bundle


@dataclass
class ScorerStatus(Vitals):
    source: GroupSource
    bundle: Bundle
    scored_topic: str
    flows: int = 0
