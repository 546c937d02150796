"""The Internet's background probing of an exposed host, told as one running finding."""

from flowweir.arrays import Ints, kernel
from flowweir.detection.behaviour.detector import (
    COUNT,
    HOUR,
    LOW,
    OWN,
    Context,
    Detector,
    Kind,
    begin_again,
    no_hits,
    tell,
)
from flowweir.detection.hosts import HOME
from flowweir.detection.slots import Slots, claim
from flowweir.detection.view import FAILED, View


class Probing(Detector):
    kinds = (
        Kind(
            "probing",
            "reconnaissance",
            "T1595",
            lambda _, dst, __, n, ___: f"The Internet probed {dst} {n:,} times",
            has_port=False,
            is_crowd=True,
        ),
    )

    def __init__(self, rows: int) -> None:
        self.tables = {"probing": Slots(rows // 8, OWN)}

    def advance(self, view: View, context: Context) -> Ints:
        hits = no_hits(len(view.src))
        _advance(self.tables["probing"].table, view, context, hits)
        return hits


@kernel
def _advance(table: Ints, view: View, context: Context, hits: Ints) -> None:
    for flow in range(len(hits)):
        is_probe = (
            view.conversation[flow] and view.outcome[flow] == FAILED and not view.src_traits[flow] & HOME
        )
        if is_probe and context.dst_is_exposed[flow]:
            row, is_fresh = claim(table, view.dst[flow], view.clock[flow], HOUR)
            if is_fresh:
                begin_again(table, row, view.start[flow])
            table[row, COUNT] += 1
            tell(table, row, hits, flow, view.clock[flow], 0, LOW, 0)
