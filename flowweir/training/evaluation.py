"""The transfer paper's eight metrics."""

from sklearn.metrics import average_precision_score, roc_auc_score

from flowweir.arrays import Array, Floats
from flowweir.model.confusion import Confusion


def evaluate(
    labels: Array, scores: Floats, threshold: float, weights: Floats | None = None
) -> dict[str, float | None]:
    confusion = Confusion.of(labels, scores >= threshold, weights)
    return {
        "accuracy": confusion.accuracy,
        "balanced_accuracy": confusion.balanced_accuracy,
        "precision": confusion.precision,
        "recall": confusion.recall,
        "f1": confusion.f1,
        **ranking(labels, scores, weights),
        "far": confusion.far,
    }


def ranking(labels: Array, scores: Floats, weights: Floats | None = None) -> dict[str, float | None]:
    measures = {"auroc": roc_auc_score, "aupr": average_precision_score}
    is_mixed = labels.min() != labels.max()
    return {
        name: float(measure(labels, scores, sample_weight=weights)) if is_mixed else None
        for name, measure in measures.items()
    }
