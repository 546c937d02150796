"""The values in the transfer paper's text. All are of logistic regression at its frozen threshold."""

import polars as pl

_CIC, _UNSW, _DOH = "cicids2017", "unsw-nb15", "doh-l2"
_VALUES: dict[tuple[str, str, str, str], dict[str, float]] = {
    ("common", "scaled", _CIC, _CIC): {"recall": 0.9103, "far": 0.3297, "ks_mean": 0.0033},
    ("dataset", "scaled", _CIC, _CIC): {
        "recall": 0.8072,
        "far": 0.2766,
        "f1": 0.5502,
        "condition_number": 85.9,
    },
    ("dataset", "raw", _CIC, _CIC): {"far": 0.3052, "f1": 0.5579, "condition_number": 2.08e6},
    ("common", "scaled", _UNSW, _UNSW): {
        "f1": 0.745,
        "aupr": 0.7633,
        "condition_number": 1.30,
        "ks_mean": 0.0646,
    },
    ("common", "raw", _UNSW, _UNSW): {"condition_number": 7.93e6},
    ("dataset", "scaled", _UNSW, _UNSW): {"f1": 0.745, "aupr": 0.7959},
    ("common", "scaled", _DOH, _DOH): {
        "balanced_accuracy": 0.7467,
        "far": 0.2959,
        "f1": 0.8708,
        "ks_mean": 0.005,
    },
    ("common", "raw", _DOH, _DOH): {"balanced_accuracy": 0.7075, "far": 0.4394, "f1": 0.9036},
    ("common", "scaled", _UNSW, _CIC): {"far": 0.9796},
    # These two false-alarm rates are the paper's delta added to its in-domain rate.
    ("common", "scaled", _UNSW, _DOH): {
        "f1": 0.8921,
        "far": 0.395,
        "f1_retention": 1.0246,
        "far_delta": 0.0991,
    },
    ("common", "scaled", _DOH, _CIC): {"far": 0.6492, "f1_retention": 0.51, "far_delta": 0.3195},
}
PUBLISHED = pl.DataFrame(
    [(*key, metric, value) for key, values in _VALUES.items() for metric, value in values.items()],
    ["features", "preprocessing", "source", "target", "metric", "paper"],
    orient="row",
)
