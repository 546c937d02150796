"""Coordinates for the health page's small charts, each 100 by 100 with the origin at the top left."""

import math
from collections.abc import Sequence

import numpy as np

from flowweir.console.wording import compact

_MOST_TICKS = 5


def line(values: Sequence[float], top: float) -> str:
    """Evenly spaced values from 0 to `top`, as the points of a polyline. Level runs keep only their ends."""
    heights = [round(100 - 100 * value / (top or 1)) for value in values]
    last = len(heights) - 1
    return " ".join(
        f"{100 * at / max(last, 1):.1f},{height}"
        for at, height in enumerate(heights)
        if at in (0, last) or not heights[at - 1] == height == heights[at + 1]
    )


def ticks(values: Sequence[float], scale: str) -> list[tuple[float, str]]:
    """Places along an axis, with their labels."""
    low, high = values[0], values[-1]
    if scale != "log":
        steps = (0, 25, 50, 75, 100) if scale == "logit" else (0, 50, 100)
        return [(place, compact(round(values[(len(values) - 1) * place // 100], 3))) for place in steps]
    powers = range(math.ceil(math.log10(values[1])), math.floor(math.log10(high)) + 1)
    marks = [10.0**power for power in powers[:: len(powers) // _MOST_TICKS + 1]]
    places = np.interp(marks, values, np.linspace(0, 100, len(values))).round(1).tolist()
    inner = [(place, compact(mark)) for place, mark in zip(places, marks, strict=True) if 14 < place < 80]
    return [(0, compact(low)), *inner, (100, compact(high))]
