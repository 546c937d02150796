"""The alert budget: the threshold at which 1% of home hosts' conversations in the last day would alert."""

from typing import Any, NamedTuple

import numpy as np

from flowweir.arrays import Flags, Floats, Ints, kernel
from flowweir.detection.behaviour.detector import DAY, HOUR
from flowweir.detection.hosts import HOME
from flowweir.detection.slots import Slots, claim, expect
from flowweir.detection.view import View
from flowweir.flows.table import SECOND

BUDGET = 0.01
MIN_CONVERSATIONS = 1000
# The model does not fit if this share of conversations, from this many hosts, passes its frozen threshold.
MISFIT_SHARE, MISFIT_HOSTS = 0.25, 10
# A host's nth conversation of an hour weighs 1, or this over n.
FULL_WEIGHT_CONVERSATIONS = 100

_TICK, _REVIEW_EVERY = 5 * SECOND, 250
_BINS, _BINS_PER_LOGIT, _HOURS, _UNIT = 1024, 32, 24, 1 << 16
_BIN, _HOUR, _WEIGHT = 2, 3, 4  # Columns for a conversation.
_HOST_HOUR, _STARTED, _ALERTED_HOUR = 2, 3, 4  # Columns for a host.
_COUNT, _ALERTING_HOSTS = _BINS, _BINS + 1  # Columns of the histogram, after its bins.
_NOW_HOUR, _NOW_TICK, _FLOOR, _IS_LEARNED, _IS_MISFIT = range(5)


class Verdicts(NamedTuple):
    """For each flow, at that moment."""

    threshold: Floats
    is_learned: Flags
    is_misfit: Flags


class Budget:
    def __init__(self, frozen: float, rows: int) -> None:
        self._frozen = frozen
        self.tables = {"budget": Slots(rows, 5), "budget_hosts": Slots(rows // 4, 5)}
        self.clear()

    def advance(self, view: View, scores: Floats, passed_over: Flags) -> Verdicts:
        verdicts = Verdicts(np.empty(len(scores)), *np.zeros((2, len(scores)), np.bool_))
        conversations, hosts = (slots.table for slots in self.tables.values())
        _advance(
            conversations,
            hosts,
            self._histogram,
            self._state,
            self._frozen,
            view,
            scores,
            passed_over,
            verdicts,
        )
        return verdicts

    @property
    def threshold(self) -> float:
        return _threshold(self._state[_FLOOR], self._frozen)

    @property
    def conversations(self) -> int:
        return int(self._histogram[_HOURS, _COUNT])

    @property
    def is_misfit(self) -> bool:
        return bool(self._state[_IS_MISFIT])

    def clear(self) -> None:
        # Weight by each conversation's highest score, for each hour and, in the last row, for all.
        self._histogram: Ints = np.zeros((_HOURS + 1, _BINS + 2), np.int64)
        self._state: Ints = np.zeros(5, np.int64)
        for slots in self.tables.values():
            slots.clear()

    def snapshot(self) -> dict[str, Any]:
        tables = {name: slots.snapshot() for name, slots in self.tables.items()}
        return {"histogram": self._histogram.copy(), "state": self._state.copy(), **tables}

    def restore(self, state: dict[str, Any]) -> None:
        self._histogram, self._state = np.array(state["histogram"]), np.array(state["state"])
        for name, slots in self.tables.items():
            slots.restore(state[name])


@kernel
def _bin(score: float) -> int:
    logit = np.log(max(score, 1e-12) / max(1 - score, 1e-12))
    return min(max(int(np.floor(logit * _BINS_PER_LOGIT)) + _BINS // 2, 0), _BINS - 1)


@kernel
def _threshold(floor: int, frozen: float) -> float:
    """The lowest score in bin `floor`. Past the last bin, nothing alerts."""
    edge = 1 / (1 + np.exp(-(floor - _BINS // 2) / _BINS_PER_LOGIT)) if floor < _BINS else 1 + 1e-9
    return max(frozen, edge if floor else 0.0)


@kernel
def _tally(histogram: Ints, hour: int, column: int, amount: int) -> None:
    histogram[hour % _HOURS, column] += amount
    histogram[_HOURS, column] += amount


@kernel
def _review(day: Ints, state: Ints, frozen: float) -> None:
    total = above_frozen = 0
    for place in range(_BINS):
        total += day[place]
    for place in range(_bin(frozen), _BINS):
        above_frozen += day[place]
    floor, above = _BINS, 0
    while floor > 0 and above + day[floor - 1] <= BUDGET * total:
        floor -= 1
        above += day[floor]
    state[_IS_LEARNED] = day[_COUNT] >= MIN_CONVERSATIONS
    state[_FLOOR] = floor * state[_IS_LEARNED]
    share = MISFIT_SHARE / 2 if state[_IS_MISFIT] else MISFIT_SHARE
    is_widespread = day[_ALERTING_HOSTS] >= MISFIT_HOSTS
    state[_IS_MISFIT] = state[_IS_LEARNED] and is_widespread and above_frozen > share * total


@kernel
def _advance(
    conversations: Ints,
    hosts: Ints,
    histogram: Ints,
    state: Ints,
    frozen: float,
    view: View,
    scores: Floats,
    passed_over: Flags,
    verdicts: Verdicts,
) -> None:
    threshold, frozen_bin = _threshold(state[_FLOOR], frozen), _bin(frozen)
    for flow in range(len(scores)):
        expect(conversations, view.conversation, flow)
        expect(hosts, view.src, flow)
        if view.conversation[flow] and view.src_traits[flow] & HOME and not passed_over[flow]:
            now = view.clock[flow]
            hour = now // HOUR + _HOURS  # Offset, so that the 0 of a fresh row is long ago even in 1970.
            for expired in range(max(state[_NOW_HOUR], hour - _HOURS) + 1, hour + 1):
                for column in range(histogram.shape[1]):
                    _tally(histogram, expired, column, -histogram[expired % _HOURS, column])
            state[_NOW_HOUR] = hour

            row, _ = claim(conversations, view.conversation[flow], now, DAY)
            place, is_new = _bin(scores[flow]), conversations[row, _HOUR] <= hour - _HOURS
            if is_new or place >= frozen_bin:
                host, _ = claim(hosts, view.src[flow], now, DAY)
                if place >= frozen_bin and hosts[host, _ALERTED_HOUR] <= hour - _HOURS:
                    hosts[host, _ALERTED_HOUR] = hour
                    _tally(histogram, hour, _ALERTING_HOSTS, 1)
                if is_new:
                    hosts[host, _STARTED] = hosts[host, _STARTED] * (hosts[host, _HOST_HOUR] == hour) + 1
                    hosts[host, _HOST_HOUR] = hour
                    weight = min(_UNIT, _UNIT * FULL_WEIGHT_CONVERSATIONS // hosts[host, _STARTED])
                    conversations[row, _BIN], conversations[row, _HOUR], conversations[row, _WEIGHT] = (
                        place,
                        hour,
                        weight,
                    )
                    _tally(histogram, hour, place, weight)
                    _tally(histogram, hour, _COUNT, 1)
            if place > conversations[row, _BIN]:
                _tally(
                    histogram,
                    conversations[row, _HOUR],
                    conversations[row, _BIN],
                    -conversations[row, _WEIGHT],
                )
                _tally(histogram, conversations[row, _HOUR], place, conversations[row, _WEIGHT])
                conversations[row, _BIN] = place
            if now // _TICK != state[_NOW_TICK] or (
                is_new and histogram[_HOURS, _COUNT] % _REVIEW_EVERY == 0
            ):
                state[_NOW_TICK] = now // _TICK
                _review(histogram[_HOURS], state, frozen)
                threshold = _threshold(state[_FLOOR], frozen)
        verdicts.threshold[flow] = threshold
        verdicts.is_learned[flow], verdicts.is_misfit[flow] = state[_IS_LEARNED], state[_IS_MISFIT]
