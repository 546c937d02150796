"""How far the correlator has taken in one input partition, which is all that it needs to know a repeat."""

from dataclasses import dataclass

from flowweir.daemon.scaling.batches import Place, Stamp, Tags


@dataclass
class Progress:
    next: Place
    # The first message that came. A topic that is recreated starts again with another.
    origin: Stamp | None = None
    # Under another role, messages were read until this time.
    handed_over_at: float = 0

    def is_recreated(self, tags: Tags) -> bool:
        """Whether a batch that goes back does so in a new topic of the same name."""
        if tags.stamp is None or tags.first >= self.next:
            return False
        offset, timestamp = tags.stamp
        if self.origin and offset == self.origin[0]:
            return timestamp != self.origin[1]
        return offset == 0 and timestamp > max(self.handed_over_at, self.origin[1] if self.origin else 0)

    def advance(self, tags: Tags) -> int:
        """Returns how many messages lie between the last batch and this one."""
        missed = max(tags.first[0] - self.next[0], 1) if tags.first > self.next else 0
        if tags.after > self.next:
            self.next, self.origin = tags.after, self.origin or tags.stamp
        return missed
