"""Which features a table offers."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from flowweir.errors import FlowweirError
from flowweir.flows.table import own_columns
from flowweir.model.features import COMMON, FLOW, feature_matrix

MAX_CATEGORIES = 16


def usable_features(training: pl.DataFrame, feature_set: str) -> tuple[str, ...]:
    names = list(COMMON if feature_set == "common" else FLOW)
    if feature_set == "dataset":
        own = own_columns(training)
        if len(formats := sorted({name.partition(".")[0] for name in own})) > 1:
            raise FlowweirError(f"the dataset features need files of one format, not {' and '.join(formats)}")
        names += encoded(training, own)
    if not (usable := present(training, names)):
        raise FlowweirError(f"these files have none of the {feature_set} features")
    return usable


def encoded(training: pl.DataFrame, columns: Sequence[str]) -> list[str]:
    """A text column gives one feature for each of its commonest values."""
    names = []
    for name in columns:
        if training.schema.get(name) != pl.String:
            names.append(name)
            continue
        counts = training.get_column(name).drop_nulls().value_counts().sort(["count", name], descending=True)
        names += [f"{name}={value}" for value in counts.get_column(name).head(MAX_CATEGORIES)]
    return names


def present(flows: pl.DataFrame, names: Sequence[str]) -> tuple[str, ...]:
    """The features that some row has."""
    return tuple(name for name in names if not np.isnan(feature_matrix(flows, [name])).all())
