"""Find, for each one-way record, the waiting record of the other direction."""

import numpy as np

from flowweir.arrays import Ints, kernel

_MAX_CANDIDATES = 16


@kernel
def pair_up(
    own: Ints, wanted: Ints, starts: Ints, ends: Ints, expiry: Ints, first_new: int, gap: int
) -> Ints:
    """Each row's earlier partner, or -1. Keys are small numbers, and -1 for a row that is two-way already.

    Of the latest rows that wait under its key, a new row takes the one that started nearest to it.
    """
    partners = np.full(len(own), -1)
    latest = np.full(2 * len(own), -1)
    earlier = np.full(len(own), -1)
    taken = np.zeros(len(own), np.bool_)
    for row in range(len(own)):
        if own[row] < 0:
            continue
        best, after, looks = -1, -1, 0
        other = latest[wanted[row]] if row >= first_new else -1
        while other >= 0 and looks < _MAX_CANDIDATES:
            if not taken[other] and row < expiry[other]:
                after, looks = other, looks + 1
                is_near = max(starts[row], starts[other]) - min(ends[row], ends[other]) <= gap
                distance = abs(starts[row] - starts[other])
                if is_near and (best < 0 or distance <= abs(starts[row] - starts[best])):
                    best = other
            elif after < 0:
                latest[wanted[row]] = earlier[other]
            else:
                earlier[after] = earlier[other]
            other = earlier[other]
        if best >= 0:
            partners[row], taken[best] = best, True
        else:
            earlier[row], latest[own[row]] = latest[own[row]], row
    return partners
