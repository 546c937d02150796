"""All behaviour detectors together, and their hits as findings."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from flowweir.arrays import Flags, Ints
from flowweir.detection.alerts import Finding
from flowweir.detection.behaviour.beacons import Beacons
from flowweir.detection.behaviour.detector import HOUR, KIND, LOW, MEDIUM, Context, Detector, Kind
from flowweir.detection.behaviour.floods import Floods
from flowweir.detection.behaviour.guessing import SUSTAINED, Guessing
from flowweir.detection.behaviour.holding import Holding
from flowweir.detection.behaviour.probing import Probing
from flowweir.detection.behaviour.retries import Retries
from flowweir.detection.behaviour.scans import Scans
from flowweir.detection.behaviour.uploads import Uploads
from flowweir.detection.hosts import HOME
from flowweir.detection.view import View
from flowweir.flows.table import SECOND

_LATER = (Guessing, Holding, Beacons, Retries, Uploads, Probing)
DETECTORS = tuple(dict.fromkeys(kind.detector for each in (Floods, Scans, *_LATER) for kind in each.kinds))
# On a host that the whole Internet probes, less than this within an hour is more of the same.
_NOTABLE = {"port_scan": 500, "password_guessing": SUSTAINED}
_SLOW_SCAN_PROBES, _SLOW_SCAN_PAUSE = 60, 5 * SECOND

Hits = list[tuple[Detector, Ints]]


class Watch:
    def __init__(self, rows: int) -> None:
        self._floods, self._scans = Floods(rows), Scans(rows)
        self._later = [detector(rows) for detector in _LATER]
        self.detectors: list[Detector] = [self._floods, self._scans, *self._later]

    def screen(self, view: View) -> tuple[Hits, Flags, Flags]:
        """Floods and scans; their flows, which would fill every other table; and all flows of scanners."""
        floods, in_flood = self._floods.advance(view)
        scans, in_scan, by_scanner = self._scans.advance(view, in_flood)
        return [(self._floods, floods), (self._scans, scans)], in_flood | in_scan, by_scanner

    def advance(self, view: View, context: Context) -> Hits:
        return [(detector, detector.advance(view, context)) for detector in self._later]

    def clear(self) -> None:
        for detector in self.detectors:
            detector.clear()

    def snapshot(self) -> dict[str, Any]:
        return {name: state for detector in self.detectors for name, state in detector.snapshot().items()}

    def restore(self, state: dict[str, Any]) -> None:
        for detector in self.detectors:
            detector.restore(state)


def findings(
    hits: Hits, flows: pl.DataFrame, view: View, exposed: Flags, agreed: Flags
) -> Iterator[tuple[int, Finding]]:
    """Each hit with its row. `agreed` marks flows on which a model that fits this network alerted too."""
    for detector, table in hits:
        if not len(rows := np.flatnonzero(table[KIND] != 0)):
            continue
        from_home = view.src_traits[rows] & HOME > 0
        columns = (
            *(flows.get_column(name).gather(rows).to_list() for name in ("src_ip", "dst_ip")),
            *(
                values.tolist()
                for values in (view.port[rows], view.end[rows], from_home, exposed[rows], agreed[rows])
            ),
        )
        for row, hit, source, target, port, end, is_home, is_exposed, is_agreed in zip(
            rows.tolist(), table[:, rows].T.tolist(), *columns, strict=True
        ):
            number, level, is_loud, amount, measure, began = hit
            kind = detector.kinds[number - 1]
            if is_exposed and not is_home:
                level = _on_exposed_host(kind, level, amount, end - began)
            elif kind.stage == "discovery" and not is_home and amount < _SLOW_SCAN_PROBES:
                # It may be too early to know that the target is exposed, and a slow scan can wait.
                level = level if end - began < amount * _SLOW_SCAN_PAUSE else LOW
            elif is_agreed and is_home:
                level = max(level, MEDIUM)
            is_outsiders_scan = kind.stage == "discovery" and not is_home
            stage, technique = (
                ("reconnaissance", "T1595") if is_outsiders_scan else (kind.stage, kind.technique)
            )
            yield (
                row,
                Finding(
                    detector=kind.detector,
                    stage=stage,
                    technique=technique,
                    source=None if kind.is_crowd else source,
                    target=target if kind.has_target else None,
                    port=port if kind.has_port else None,
                    variant=str(number),
                    level=level,
                    text=kind.says(source, target, port, amount, measure),
                    is_loud=bool(is_loud),
                    amount=amount,
                    began=began,
                    rest=kind.rest(measure),
                ),
            )


def _on_exposed_host(kind: Kind, level: int, amount: int, span: int) -> int:
    if kind.detector == "flood":
        return level
    is_notable = kind.detector in _NOTABLE and amount >= _NOTABLE[kind.detector] * max(1, span / HOUR)
    return MEDIUM if is_notable else LOW
