"""From figures per seed to means with their intervals."""

import numpy as np
import polars as pl
from scipy import stats

from flowweir.training.studies.transfer.models import FROZEN

KEYS = ("units", "features", "preprocessing", "learner", "threshold", "source", "target", "metric")
SHIFT_SCORES = ("ks_mean", "wasserstein_mean", "domain_auc")


def with_degradation(per_seed: pl.DataFrame) -> pl.DataFrame:
    """Retention and FAR delta, against the target's own model of the same seed at its frozen threshold."""
    shared = ["units", "features", "preprocessing", "learner", "target", "metric", "seed"]
    is_home, value = pl.col("source") == pl.col("target"), pl.col("value")
    home = per_seed.filter(is_home, threshold=FROZEN).select(*shared, home=value)
    moved = per_seed.filter(~is_home).join(home, shared, maintain_order="left")
    delta = moved.filter(metric="far").with_columns(metric=pl.lit("far_delta"), value=value - pl.col("home"))
    retained = moved.filter(pl.col("metric").is_in(["f1", "balanced_accuracy", "recall", "auroc", "aupr"]))
    retained = retained.with_columns(
        metric=pl.col("metric") + "_retention", value=pl.when(pl.col("home") > 0).then(value / pl.col("home"))
    )
    return pl.concat([per_seed, retained.drop("home"), delta.drop("home")])


def over_seeds(per_seed: pl.DataFrame) -> pl.DataFrame:
    """The mean, and half the width of Student's 95% interval."""
    groups = per_seed.group_by(KEYS, maintain_order=True).agg(pl.col("value").drop_nulls())
    values = pl.col("value").list
    counts = groups.select(values.len()).to_series().to_numpy()
    multiplier = pl.Series(stats.t.ppf(0.975, np.maximum(counts, 2) - 1))
    return groups.select(*KEYS, mean=values.mean(), ci95=values.std() / values.len().sqrt() * multiplier)


def shift_against_retention(results: pl.DataFrame) -> pl.DataFrame:
    moved = results.filter(pl.col("source") != pl.col("target"), threshold=FROZEN)
    found = []
    for (units, learner), rows in moved.partition_by("units", "learner", as_dict=True).items():
        wide = rows.pivot("metric", index=["source", "target"], values="mean")
        for score in SHIFT_SCORES:
            pairs = wide.select(score, "f1_retention").drop_nulls().to_numpy()
            if len(pairs) < 3 or not np.ptp(pairs, axis=0).all():
                continue
            linear, ranked = stats.pearsonr(*pairs.T), stats.spearmanr(*pairs.T)
            figures = (linear.statistic, linear.pvalue, ranked.statistic, ranked.pvalue)
            found.append((units, learner, score, len(pairs), *map(float, figures)))
    names = [
        "units",
        "learner",
        "shift score",
        "pairs",
        "Pearson r",
        "Pearson p",
        "Spearman rho",
        "Spearman p",
    ]
    return pl.DataFrame(found, names, orient="row")
