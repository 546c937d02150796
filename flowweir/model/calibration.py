"""A threshold and a drift reference from a site's own flows."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from flowweir.arrays import Floats
from flowweir.errors import FlowweirError
from flowweir.model.bundle import SCORE, Bundle
from flowweir.model.features import IS_EMPTY
from flowweir.model.reference import Reference


def bounded_threshold(scores: Floats, rate: float, confidence: float) -> float | None:
    """The lowest threshold that, with this confidence, at most `rate` of such scores reach; None if too few.

    If more than `rate` lay above the k+1th highest score, at most k of the sample would, and the binomial
    distribution says how likely that is. The bare quantile would be too low half of the time.
    """
    size = len(scores)
    above = np.arange(int(size * rate) + 1)
    ratios = np.log((size - above[1:] + 1) / above[1:] * rate / (1 - rate))
    chances = np.exp(size * math.log1p(-rate) + np.concatenate([[0], np.cumsum(ratios)]))
    allowed = int(np.searchsorted(np.cumsum(chances), 1 - confidence, "right"))
    return math.nextafter(np.sort(scores)[-allowed], math.inf) if allowed else None


def _benign_samples(
    bundle: Bundle, chunks: Iterable[pl.DataFrame], all_benign: bool
) -> tuple[dict[str, list[Floats]], bool]:
    """The pieces of each feature and of the score, and whether any flow is labelled benign.

    Labelled attacks are always left out. Flows without a label are too, if any is labelled benign.
    """
    pieces: dict[str, list[Floats]] = defaultdict(list)
    is_labelled = False
    for flows in chunks:
        flows = flows.filter(pl.col("detector").is_null()) if "detector" in flows else flows
        flows = flows.filter(~IS_EMPTY) if bundle.ignores_empty_flows else flows
        if not is_labelled and (flows.get_column("label") == 0).any():
            is_labelled = True
            if not all_benign:
                pieces.clear()
        flows = flows.filter(
            pl.col("label") == 0 if is_labelled and not all_benign else pl.col("label").ne_missing(1)
        )
        if flows.height:
            for name, values in bundle.samples(flows).items():
                pieces[name].append(values)
    return pieces, is_labelled


def calibrate(
    bundle: Bundle, chunks: Iterable[pl.DataFrame], rate: float, confidence: float, all_benign: bool
) -> Bundle:
    """Only each chunk's features and scores are kept, so that a day's flows fit in memory."""
    pieces, is_labelled = _benign_samples(bundle, chunks, all_benign)
    count = sum(map(len, pieces[SCORE]))
    threshold = bounded_threshold(np.concatenate(pieces[SCORE]), rate, confidence) if count else None
    if threshold is None:
        needed = math.ceil(math.log1p(-confidence) / math.log1p(-rate))
        raise FlowweirError(
            f"{count:,} flows are too few: a rate of {100 * rate:g}% with {100 * confidence:g}% "
            f"confidence needs at least {needed:,} that are not labelled as attacks"
        )
    if threshold > 1:
        raise FlowweirError(
            "so many of these flows get the top score that no threshold helps; train on your own flows"
        )
    bound = f"at most {100 * rate:g}% with {100 * confidence:g}% confidence"
    if is_labelled or all_benign:
        rule = f"bounds the false-alarm rate to {bound}, from {count:,} benign flows"
    else:
        rule = f"bounds the alert rate to {bound}, from {count:,} flows without labels"
    # The training figures were measured at the old threshold.
    provenance = {
        key: value
        for key, value in bundle.provenance.items()
        if key in ("files", "seed", "settings", "versions")
    }
    provenance["calibrated_from"] = {"id": bundle.id, "threshold": bundle.threshold}
    benign = {name: Reference.of(np.concatenate(parts)) for name, parts in pieces.items()}
    references = bundle.references | {"benign": benign}
    return replace(
        bundle, threshold=threshold, threshold_rule=rule, provenance=provenance, references=references
    )
