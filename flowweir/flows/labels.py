"""Labels as data sets spell them."""

import polars as pl

_BENIGN = ["benign", "normal", "0", "0.0", "false"]
_UNLABELLED = ["unknown", "background", "unlabeled", "unlabelled", "no label", "needmanuallabel", "cic"]


def label_of(written: pl.Expr) -> pl.Expr:
    """0 for benign, null for a tool's placeholder or an undecided flow, and 1 for any attack's name."""
    word = written.str.to_lowercase()
    return pl.when(~word.is_in(_UNLABELLED)).then(~word.is_in(_BENIGN)).cast(pl.Int8)


def family_of(name: pl.Expr, label: pl.Expr) -> pl.Expr:
    return pl.when(label == 1).then(name)
