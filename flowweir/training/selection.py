"""The transfer paper's choice of settings and threshold, made on the validation rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

from flowweir.arrays import Array, Floats
from flowweir.model import thresholds
from flowweir.model.predictors.base import attack_scores
from flowweir.training.splits import Split

# From here on the penalty hardly moves the optimum, so each C starts at the solution before it.
WARM_START_ROWS = 200_000


@dataclass(frozen=True)
class Choice:
    """The candidate that did best on the validation rows."""

    pipeline: Pipeline
    settings: dict[str, Any]
    threshold: float


def preprocessing(scale: bool = True) -> Pipeline:
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    return Pipeline([("impute", imputer), ("scale", StandardScaler() if scale else "passthrough")])


def choose(
    matrix: Floats,
    classes: Array,
    split: Split,
    candidates: Sequence[tuple[dict[str, Any], Any]],
    weights: Floats | None = None,
    scale: bool = True,
) -> Choice:
    """By balanced accuracy, then F1, FAR and AUPR, of attack against benign. Class 0 is benign."""
    steps = preprocessing(scale)
    training = steps.fit_transform(matrix[split.train])
    validation = steps.transform(matrix[split.validation])
    taught, truth = classes[split.train], classes[split.validation] > 0
    if weights is None:
        fit_weights, check_weights = compute_sample_weight("balanced", taught), None
    else:
        fit_weights, check_weights = weights[split.train], weights[split.validation]
    ranked, previous = [], None
    for settings, classifier in candidates:
        if isinstance(previous, LogisticRegression) and len(taught) >= WARM_START_ROWS:
            classifier.set_params(warm_start=True)
            classifier.coef_, classifier.intercept_ = previous.coef_.copy(), previous.intercept_.copy()
        classifier.fit(training, taught, **({"sample_weight": fit_weights} if _weighs(classifier) else {}))
        previous = classifier
        scores = attack_scores(classifier.predict_proba(validation))
        threshold, confusion = thresholds.balanced_threshold(truth, scores, check_weights)
        aupr = average_precision_score(truth, scores, sample_weight=check_weights)
        choice = Choice(Pipeline([*steps.steps, ("learner", classifier)]), settings, threshold)
        ranked.append(((*thresholds.merit(confusion), aupr), choice))
    return max(ranked, key=lambda entry: entry[0])[1]


def _weighs(classifier: Any) -> bool:
    """A stack hands the weights on to its members, though its signature does not name them."""
    return bool(has_fit_parameter(classifier, "sample_weight") or hasattr(classifier, "final_estimator"))
