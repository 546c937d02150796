"""Class names and their numbers. Benign is always class 0."""

import polars as pl

from flowweir.arrays import Ints

BENIGN, ATTACK = "benign", "attack"
UNSEEN = -1

BINARY = pl.when(pl.col("label") == 0).then(pl.lit(BENIGN)).otherwise(pl.lit(ATTACK)).alias("class")
_family = pl.when(pl.col("family") != BENIGN).then("family").otherwise(pl.lit(ATTACK))
MULTICLASS = pl.when(pl.col("label") == 0).then(pl.lit(BENIGN)).otherwise(_family).alias("class")


def class_order(names: pl.Series) -> tuple[str, ...]:
    return (BENIGN, *sorted(set(names.unique()) - {BENIGN}))


def numbered(names: pl.Series, order: tuple[str, ...]) -> Ints:
    return names.replace_strict(order, range(len(order)), default=UNSEEN, return_dtype=pl.Int64).to_numpy()
