"""Which features drove a score."""

from functools import lru_cache

import numpy as np
import polars as pl

from flowweir.arrays import Floats
from flowweir.model.bundle import LARGEST_SCALED, Bundle

MAX_DRIVERS = 3


def drivers(bundle: Bundle, flows: pl.DataFrame) -> list[dict[str, float]]:
    """For each flow, its values of the features whose benign median would lower its score most."""
    values = bundle.imputed(flows)
    rows, width = values.shape
    # Each flow as it is, then with one feature at a time made typical.
    variants = np.repeat(bundle.scaled(flows).T[:, None, :], width + 1, axis=1)
    variants[np.arange(width), np.arange(width) + 1] = _typical(bundle)[:, None]
    logits = _logit(bundle.predictor.predict(variants.reshape(width, -1).T)).reshape(width + 1, rows).T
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
    medians = np.array(
        [reference.points[np.searchsorted(reference.through, 0.5)] for reference in references]
    )
    scaled: Floats = ((medians - bundle.means) / bundle.scales).clip(-LARGEST_SCALED, LARGEST_SCALED)
    return scaled


def _logit(scores: Floats) -> Floats:
    logits: Floats = np.log(scores.clip(1e-300) / (1 - scores).clip(1e-300))
    return logits
