"""Training, validation and test partitions."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import train_test_split

from flowweir.arrays import Array, Ints
from flowweir.errors import FlowweirError

MIN_ROWS_PER_CLASS = 10


@dataclass(frozen=True)
class Split:
    train: Ints
    validation: Ints
    test: Ints


def stratified_split(strata: Array, seed: int) -> Split:
    """70, 15 and 15 per cent of each stratum, as in the transfer paper."""
    train, rest = train_test_split(np.arange(len(strata)), test_size=0.3, stratify=strata, random_state=seed)
    validation, test = train_test_split(rest, test_size=0.5, stratify=strata[rest], random_state=seed)
    return Split(train, validation, test)


def require_both_classes(labels: Array, holder: str = "these files have") -> None:
    attacks = int(labels.sum())
    if min(attacks, len(labels) - attacks) < MIN_ROWS_PER_CLASS:
        raise FlowweirError(
            f"training needs at least {MIN_ROWS_PER_CLASS} benign and {MIN_ROWS_PER_CLASS} attack flows; "
            f"{holder} {len(labels) - attacks:,} labelled benign and {attacks:,} labelled as attacks"
        )


@contextmanager
def tolerating_rare_classes() -> Iterator[None]:
    """A class with fewer rows than there are folds is absent from some, which `PresentClasses` allows."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|Number of classes in training fold")
        yield
