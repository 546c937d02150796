"""A flow's state, for sensors that give TCP flags or counts in its place."""

import polars as pl

from flowweir.flows.protocols import TCP
from flowweir.flows.table import STATE

SYN, RST, ACK = 2, 4, 16


def flags_from_letters(letters: pl.Expr, before: str = "", after: str = "") -> pl.Expr:
    """The flags that decide a state, from text such as `...AP.S.`, between two regular expressions."""
    return pl.sum_horizontal(
        letters.str.contains(f"(?i){before}{letter}{after}").cast(pl.Int64) * flag
        for letter, flag in (("S", SYN), ("R", RST), ("A", ACK))
    )


def state(name: str) -> pl.Expr:
    return pl.lit(name, STATE)


def has(flags: pl.Expr, flag: int) -> pl.Expr:
    return flags.cast(pl.Int64, strict=False).fill_null(0) & flag > 0


def state_of(proto: pl.Expr, answered: pl.Expr, forward: pl.Expr, backward: pl.Expr) -> pl.Expr:
    """As Zeek would call it. `forward` and `backward` are each side's TCP flags, 0 or null if unknown."""
    has_flags = (proto == TCP) & (forward.fill_null(0) + backward.fill_null(0) > 0)
    return (
        pl.when(has_flags & ~has(forward, SYN))
        .then(state("other"))
        .when(~answered)
        .then(state("unanswered"))
        .when(has_flags & ~has(backward, SYN))
        .then(pl.when(has(backward, RST)).then(state("refused")).otherwise(state("other")))
        .when(answered)
        .then(state("established"))
    )
