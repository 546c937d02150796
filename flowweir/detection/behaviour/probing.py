"""The Internet's background probing of an exposed host, told as one running finding."""

from typing import ClassVar

from flowweir.arrays import Ints, kernel
from flowweir.detection.behaviour.detector import (
    COUNT,
    HOUR,
    LOW,
    OWN,
    Context,
    Kind,
    LaterDetector,
    begin_again,
    tell,
)
from flowweir.detection.hosts import HOME
from flowweir.detection.slots import claim
from flowweir.detection.view import FAILED, View


@kernel
def _advance(table: Ints, view: View, context: Context, hits: Ints) -> None:
    for flow in range(len(view.src)):
        is_probe = (
            view.conversation[flow] and view.outcome[flow] == FAILED and not view.src_traits[flow] & HOME
        )
        if is_probe and context.dst_is_exposed[flow]:
            row, is_fresh = claim(table, view.dst[flow], view.clock[flow], HOUR)
            if is_fresh:
                begin_again(table, row, view.start[flow])
            table[row, COUNT] += 1
            tell(table, row, hits, flow, view.clock[flow], 0, LOW, 0)


class Probing(LaterDetector):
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
    shapes: ClassVar = {"probing": (1 / 8, OWN)}
    kernel = staticmethod(_advance)
