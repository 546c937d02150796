"""Labels as data sets spell them."""

import polars as pl

from flowweir.flows.distinct import WORD, by_word

# Case, punctuation and a word such as "traffic" after the name do not change a label's meaning.
_BENIGN = (
    r"(?i)^[\W_]*(benign|normal|legit|clean|no[nt]?[\W_]*(attack|malicious)"
    r"|(no|false|good|0+([.,]0+)?)[\W_]*$)"
)
_UNLABELLED = r"(?i)^[\W_]*(unknown|background|unlabell?ed|no[\W_]*label|needmanuallabel|(cic)?[\W_]*$)"


def label_of(written: pl.Expr) -> pl.Expr:
    """0 for benign, null for a tool's placeholder or an undecided flow, and 1 for any attack's name."""
    label = pl.when(~WORD.str.contains(_UNLABELLED)).then(~WORD.str.contains(_BENIGN))
    return by_word(written, label.cast(pl.Int8), pl.Int8())


def family_of(name: pl.Expr, label: pl.Expr) -> pl.Expr:
    return pl.when(label == 1).then(name)
