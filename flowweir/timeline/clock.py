"""A lane's clock: the running maximum of the end times that it accepts. A lane is a partition or a file."""

from flowweir.arrays import Ints, kernel
from flowweir.flows.table import SECOND

NO_TIME = -(1 << 61)
AHEAD = 60 * SECOND  # A step up to this size needs no witness.
BEHIND = 3600 * SECOND  # Sensors write flows this late as a matter of course.
DISTANT = 86400 * SECOND  # A longer silence is a new epoch.
GAP_RUN = 3
EPOCH_RUN = 16


@kernel
def settle(ends: Ints, clock: int, clocks: Ints, accepted: Ints) -> int:
    """Fill in the clock after each row, and its end time if accepted. Returns how many rows are decided.

    A time away from the clock is accepted only if the rows after it side with it, so the last few rows
    may have to wait for more.
    """
    for row in range(len(ends)):
        end = ends[row]
        accept = end != NO_TIME
        if accept and not clock - BEHIND <= end <= clock + AHEAD:
            run = GAP_RUN if clock == NO_TIME or 0 < end - clock <= DISTANT else EPOCH_RUN
            for witness in range(row + 1, row + run):
                if witness == len(ends):
                    return row
                other = ends[witness]
                if other < end - BEHIND or abs(other - end) >= abs(other - clock):
                    accept = False
                    break
            if accept:
                clock = end
        if accept:
            clock = max(clock, end)
        clocks[row] = clock
        accepted[row] = end if accept else NO_TIME
    return len(ends)
