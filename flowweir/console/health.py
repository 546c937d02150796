"""How the model is doing, as plain data for the health page and its JSON."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flowweir import __version__
from flowweir.arrays import Floats
from flowweir.detection.baseline import summarise
from flowweir.detection.drift import report_drift
from flowweir.engine import Engine
from flowweir.model.bundle import SCORE
from flowweir.model.features import unit
from flowweir.model.reference import Reference

_CURVE_POINTS = 97
_LINEAR_UP_TO, _LEAST_ON_LOG_SCALE = 300, 1e-5
_WIDEST_LOGIT = 14


class Health:
    """Making one only copies counts and references, so it suits a lock. `described` does the work."""

    def __init__(
        self, engine: Engine, rejected: Mapping[str, int], skipped: int, is_whole_run: bool = False
    ) -> None:
        bundle = self._bundle = engine.bundle
        self._window, self._blocks = engine.drift.flows(), engine.drift.baseline.blocks
        self._min_flows = engine.settings.drift_min_flows
        outcomes = engine.outcomes.total if is_whole_run else engine.outcomes.rolling
        self._figures = {
            "flows": engine.flows,
            "alerts": engine.alerts.total(),
            "alerts_by_detector": dict((+engine.alerts).most_common()),
            "alert_rate": engine.outcomes.alert_rate,
            "far": outcomes.far,
            "recall": outcomes.recall,
            "confusion": vars(outcomes),
            "rejected_by_reason": {reason: count for reason, count in rejected.items() if count},
            "skipped": skipped,
            "model": {
                "name": bundle.name,
                "id": bundle.id,
                "learner": bundle.learner,
                "feature_set": bundle.feature_set,
                "features": len(bundle.features),
                "threshold": float(engine.threshold),
                "threshold_mode": engine.settings.threshold or "frozen",
                "frozen_threshold": bundle.threshold,
                "threshold_rule": bundle.threshold_rule,
                "is_misfit": engine.budget.is_misfit,
            },
            "version": __version__,
        }

    def described(self) -> dict[str, Any]:
        return self._figures | {"drift": self._drift()}

    def _drift(self) -> dict[str, Any]:
        bundle = self._bundle
        report = report_drift(self._window, self._blocks, bundle, self._min_flows)
        baseline = summarise(self._blocks, bundle) if report.site else {}
        features = []
        for name, values in (bundle.samples(self._window) if report.references else {}).items():
            references = {"training": bundle.references["training"][name], "current": Reference.of(values)}
            ks = {against: drift.by_feature[name] for against, drift in report.references.items()}
            if shift := report.site.get(name):
                references["site"], ks["site"] = baseline[name][0], shift.ks
            features.append(
                {
                    "name": name,
                    "unit": "probability" if name == SCORE else unit(name),
                    "ks": ks,
                    "site_limit": shift.limit if shift else None,
                    "has_drifted": name in report.drifted,
                    **_curves(name, references),
                }
            )
        return {
            "window_flows": self._window.height,
            "min_flows": self._min_flows,
            "mean_ks": {against: drift.mean for against, drift in report.references.items()},
            "has_baseline": bool(report.site),
            "drifted": report.drifted,
            "features": sorted(features, key=lambda item: (-item["has_drifted"], -item["ks"]["training"])),
        }


def _curves(name: str, references: dict[str, Reference]) -> dict[str, Any]:
    """Each distribution function at shared values, which are evenly spaced on the named scale."""
    low = min(float(reference.points[0]) for reference in references.values())
    high = max(float(reference.points[-1]) for reference in references.values())
    high = high if high > low else low + 1
    if name == SCORE:  # Scores crowd at 0 and 1.
        scale, low, high = "logit", 0, 1
        values = 1 / (1 + np.exp(-np.linspace(-_WIDEST_LOGIT, _WIDEST_LOGIT, _CURVE_POINTS)))
    elif low >= 0 and high > _LINEAR_UP_TO:
        points = np.concatenate([reference.points for reference in references.values()])
        least = max(points[points > 0].min(), _LEAST_ON_LOG_SCALE)
        scale, values = "log", np.geomspace(low + least, high + least, _CURVE_POINTS) - least
    else:
        scale, values = "linear", np.linspace(low, high, _CURVE_POINTS)
    values[[0, -1]] = low, high
    shares = {which: _shares(reference, values) for which, reference in references.items()}
    return {"scale": scale, "values": values.tolist(), "shares": shares}


def _shares(reference: Reference, values: Floats) -> list[float]:
    through = np.concatenate([[0], reference.through])
    return list(through[np.searchsorted(reference.points, values, "right")].round(4).tolist())
