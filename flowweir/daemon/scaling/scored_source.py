"""The correlator's source: the scored topic, with an eye on the input that is still to be scored."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from flowweir.config import Config
from flowweir.daemon.kafka_source import KafkaSource
from flowweir.daemon.pipeline import Pipeline
from flowweir.daemon.scaling.batches import tags_of
from flowweir.daemon.scaling.input_ends import InputEnds
from flowweir.daemon.source import Read
from flowweir.flows.ipc import BadBatch


class ScoredRead(Read):
    """Scorers' reports are no records, and latency runs from the input's time stamp."""

    @cached_property
    def _first_stamp(self) -> float | None:
        for value in self.values:
            with suppress(BadBatch):
                if stamp := tags_of(value).stamp:
                    return stamp[1]
        return None

    @property
    def has_records(self) -> bool:
        return self._first_stamp is not None

    @property
    def waiting_since(self) -> float | None:
        return max(0, self._first_stamp or 0) or None


class ScoredSource(KafkaSource):
    def __init__(self, config: Config, pipeline: Callable[[], Pipeline]) -> None:
        # Kafka refuses commits from outside a group that has members.
        settings = {"group.id": f"{config.group}.correlate", "fetch.wait.max.ms": 50}
        super().__init__(config, config.scored_topic, **settings)
        self.name = f"{config.topic} through {config.scored_topic}"
        self._pipeline = pipeline
        self._input = InputEnds(config)
        self._has_news = False
        # The input's ends and this source's positions, at one moment.
        self._cut: tuple[dict[int, int], dict[int, int]] = {}, {}

    def close(self) -> None:
        super().close()
        self._input.close()

    def poll(self) -> Read:
        found = super().poll()
        read = ScoredRead(found.values, found.partitions, found.offsets, found.oldest_timestamp)
        self._has_news |= read.has_records
        return read

    def unread(self) -> set[int]:
        """Also the partitions whose input goes on past what has been taken in."""
        unread = super().unread()
        scored = self._pipeline().scored
        assert scored is not None
        taken = {partition: progress.next[0] for partition, progress in scored.progress.items()}
        seem_done = self._input.ends.keys() - unread - self._awaited(taken).keys()
        if self._input.are_old or not self._input.are_known or (self._has_news and seem_done):
            self._ask()
        awaited = self._awaited(taken)
        # Every batch has input messages behind it, so this covers the scored topic's lag too.
        self.lag = sum(awaited.values())
        if not self._input.are_known or not self.is_up:
            return unread | self._partitions | awaited.keys()
        if unread <= self._paused and self._waits_for_a_slow_clock(taken, awaited.keys() - unread):
            return unread
        return unread | awaited.keys()

    def _ask(self) -> None:
        """Only an answer from after a flow's arrival shows that no earlier flow is still with a scorer."""
        if self.is_up:
            self._input.ask()
            self._has_news = False

    def _awaited(self, taken: dict[int, int]) -> dict[int, int]:
        return {p: end - taken.get(p, 0) for p, end in self._input.ends.items() if end > taken.get(p, 0)}

    def _waits_for_a_slow_clock(self, taken: dict[int, int], awaited: set[int]) -> bool:
        """A busy partition always has messages with its scorer, and is never seen at its end.

        If its sensor's clock is behind, the others would wait for it for good. That shows when it has given
        messages that were sent after a row, and the row still waits.
        """
        ends, positions = self._cut
        if any(taken.get(partition, 0) <= ends.get(partition, 0) for partition in awaited):
            return False
        if self._has_news:
            self._ask()
        self._cut = self._input.ends, dict(self._positions)
        held = self._pipeline().first_held() if awaited else {}
        return any(offset < positions.get(partition, 0) for partition, offset in held.items())
