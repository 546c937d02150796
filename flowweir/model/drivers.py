"""Which features drove a score."""

from functools import lru_cache

import numpy as np
import polars as pl

from flowweir.arrays import Floats
from flowweir.model.bundle import Bundle

MAX_DRIVERS = 3


def drivers(bundle: Bundle, flows: pl.DataFrame) -> list[dict[str, float]]:
    """For each flow, its values of the features whose benign median would lower its score most."""
    values = bundle.imputed(flows)
    rows, width = values.shape
    typical = _typical(bundle)
    # Each flow as it is, then with one feature at a time made typical.
    variants = np.where(np.eye(width + 1, width, -1, dtype=bool), typical, values[:, None, :]).reshape(
        -1, width
    )
    scaled = ((variants - bundle.means) / bundle.scales).clip(-1e30, 1e30)
    logits = _logit(bundle.predictor.predict(scaled)).reshape(rows, width + 1)
    falls = logits[:, :1] - logits[:, 1:]
    best = np.argsort(-falls, axis=1, kind="stable")[:, :MAX_DRIVERS]
    chosen = zip(
        best.tolist(),
        *(np.take_along_axis(array, best, 1).tolist() for array in (falls, values)),
        strict=True,
    )
    return [
        {
            bundle.features[at]: float(f"{value:.4g}")
            for at, fall, value in zip(*flow, strict=True)
            if fall > 0
        }
        for flow in chosen
    ]


@lru_cache(maxsize=2)
def _typical(bundle: Bundle) -> Floats:
    references = (bundle.references["benign"][name] for name in bundle.features)
    return np.array([reference.points[np.searchsorted(reference.through, 0.5)] for reference in references])


def _logit(scores: Floats) -> Floats:
    logits: Floats = np.log(scores.clip(1e-300) / (1 - scores).clip(1e-300))
    return logits
