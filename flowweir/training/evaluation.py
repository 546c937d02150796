"""The transfer paper's eight metrics."""

from sklearn.metrics import average_precision_score, roc_auc_score

from flowweir.arrays import Array, Floats
from flowweir.model.confusion import Confusion


def evaluate(
    labels: Array, scores: Floats, threshold: float, weights: Floats | None = None
) -> dict[str, float | None]:
    confusion = Confusion.of(labels, scores >= threshold, weights)
    ranked = labels.min() != labels.max()
    return {
        "accuracy": confusion.accuracy,
        "balanced_accuracy": confusion.balanced_accuracy,
        "precision": confusion.precision,
        "recall": confusion.recall,
        "f1": confusion.f1,
        "auroc": float(roc_auc_score(labels, scores, sample_weight=weights)) if ranked else None,
        "aupr": float(average_precision_score(labels, scores, sample_weight=weights)) if ranked else None,
        "far": confusion.far,
    }
