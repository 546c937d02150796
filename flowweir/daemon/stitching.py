"""Stitching for a stream. It follows the merge, since a flow's two directions may be in two partitions."""

from collections.abc import Collection, Iterator
from typing import Any

import polars as pl

from flowweir.flows.stitching import Stitcher
from flowweir.timeline.merge import Timeline


class StitchingTimeline(Timeline):
    def __init__(self) -> None:
        super().__init__()
        self.stitcher = Stitcher()
        self.gives_up = False  # The next release ends every wait for the other direction.

    def release(self, unread: Collection[int]) -> Iterator[pl.DataFrame]:
        return (flows for flows in self._stitched(unread) if flows.height)

    def _stitched(self, unread: Collection[int]) -> Iterator[pl.DataFrame]:
        for rows in super().release(unread):
            waiting = self.stitcher.waiting
            if waiting.height and waiting.item(0, "epoch") != rows.item(0, "epoch"):
                yield self.stitcher.flush()
            yield self.stitcher.add(rows)
        if self.gives_up:
            self.gives_up = False
            yield self.stitcher.flush()

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {"stitcher": self.stitcher.snapshot()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.stitcher.restore(state.get("stitcher", {}))
