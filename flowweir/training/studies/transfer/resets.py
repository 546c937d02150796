"""Two ways to reset a transferred threshold. Both see only the target's validation rows."""

import numpy as np
from sklearn.metrics import roc_curve

from flowweir.arrays import Array, Floats


def matching_alert_rate(scores: Floats, rate: float) -> float:
    """The threshold at which these unlabelled flows alert as nearly as possible at `rate`."""
    values, counts = np.unique(scores, return_counts=True)
    alerting = np.r_[counts[::-1].cumsum()[::-1], 0] / len(scores)
    return float(np.r_[values, np.inf][np.abs(alerting - rate).argmin()])


def from_few_labels(labels: Array, scores: Floats, count: int, seed: int, frozen: float) -> float:
    """The best balanced accuracy on `count` random flows, at any score: moved scores miss the 99 steps."""
    drawn = np.random.default_rng(seed).permutation(len(labels))[:count]
    if labels[drawn].min() == labels[drawn].max():
        return frozen
    false_alarms, recalls, thresholds = roc_curve(labels[drawn], scores[drawn])
    return float(thresholds[np.argmax(recalls - false_alarms)])
