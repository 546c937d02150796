"""Training, validation and test partitions."""

from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import train_test_split

from flowweir.arrays import Array, Ints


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
