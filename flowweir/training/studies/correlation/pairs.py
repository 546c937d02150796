"""Flows as alerts: their episodes, their candidate pairs, and what a model may know of a pair."""

import numpy as np
import polars as pl

from flowweir.arrays import Ints
from flowweir.flows.table import COUNTS, SECOND
from flowweir.training.classes import MULTICLASS

_SIZES = ("duration", *COUNTS)
ALERT_COLUMNS = ("flow_id", "start", "src_ip", "dst_ip", "dst_port", "proto", *_SIZES, "label", "family")


def with_episodes(flows: pl.DataFrame, gap: float) -> pl.DataFrame:
    """In time order. An episode is one family from one attacker; a benign flow is in none."""
    time, key = pl.col("start").to_physical(), ("class", "src_ip")
    run = (time.diff().fill_null(0) > gap * SECOND).cum_sum().over(key)
    ordered = flows.sort("start", maintain_order=True).with_columns(MULTICLASS).with_columns(run=run)
    return ordered.with_columns(episode=pl.when(label=1).then(pl.struct(*key, "run").rank("dense")))


def candidate_pairs(alerts: pl.DataFrame, window: float, links: int, seed: int) -> tuple[Ints, Ints]:
    """Rows of the earlier and the later alert. Alerts must be in time order.

    At each of its addresses an alert draws `links` of the earlier alerts in the window, or takes them all if
    there are no more. All pairs would grow with the square of a flood.
    """
    rows = alerts.select("src_ip", "dst_ip", time=pl.col("start").to_physical()).with_row_index("row")
    ends = pl.concat(rows.select("row", "time", address=side) for side in ("src_ip", "dst_ip"))
    ends = ends.unique(["address", "row"]).sort("address", "row")
    opening = pl.col("time").search_sorted(pl.col("time") - round(window * SECOND))
    earlier = ends.select((pl.int_range(pl.len()) - opening).over("address")).to_series().to_numpy()[:, None]
    draws = np.random.default_rng(seed).integers(0, np.maximum(earlier, 1), (ends.height, links))
    back = np.where(earlier <= links, np.arange(links), draws)
    later, link = np.nonzero(back < earlier)
    row = ends.get_column("row").to_numpy().astype(np.int64)
    return np.divmod(
        np.unique(row[later - 1 - back[later, link]] * alerts.height + row[later]), alerts.height
    )


def _a(name: str) -> pl.Expr:
    return pl.col(f"a_{name}")


def _b(name: str) -> pl.Expr:
    return pl.col(f"b_{name}")


def _log(value: pl.Expr) -> pl.Expr:
    return value.cast(pl.Float64).log1p()


FEATURES = {
    "gap": _log((_b("start") - _a("start")).dt.total_microseconds() / SECOND),
    **{f"same_{name}": _a(name) == _b(name) for name in ("src_ip", "dst_ip", "dst_port", "proto")},
    "target_becomes_source": _a("dst_ip") == _b("src_ip"),
    "source_becomes_target": _a("src_ip") == _b("dst_ip"),
    "port_distance": _log((_a("dst_port").cast(pl.Int32) - _b("dst_port")).abs()),
    **{f"{name}_difference": (_log(_a(name)) - _log(_b(name))).abs() for name in _SIZES},
    **{f"{name}_mean": (_log(_a(name)) + _log(_b(name))) / 2 for name in _SIZES},
}


def pair_table(alerts: pl.DataFrame, earlier: Ints, later: Ints) -> pl.DataFrame:
    both = (
        alerts[earlier]
        .select(pl.all().name.prefix("a_"))
        .hstack(alerts[later].select(pl.all().name.prefix("b_")))
    )
    return both.select(
        *(feature.cast(pl.Float64).alias(name) for name, feature in FEATURES.items()),
        earlier=_a("flow_id"),
        later=_b("flow_id"),
        label=(_a("episode") == _b("episode")).fill_null(False).cast(pl.Int8),
    )
