"""The model alone, leaving one network out at a time, beside plain XGBoost."""

from pathlib import Path

import numpy as np
import polars as pl
from xgboost import XGBClassifier

from flowweir.model.bundle import Bundle
from flowweir.training import shipped

PLAIN = ("bytes_fwd", "bytes_bwd", "packets_fwd", "packets_bwd", "duration", "proto", "dst_port")
# The shipped model never trains on UNSW-NB15, so neither does any model here.
NETWORKS = {**shipped.NETWORKS, "UNSW-NB15": "datasets/unsw_nb15_raw/UNSW-NB15_1_first20000*"}


def recall_at_one_percent(labels: np.ndarray, scores: np.ndarray) -> float:
    threshold = np.quantile(scores[labels == 0], 0.99, method="inverted_cdf")
    return float((scores[labels == 1] > threshold).mean())


def compare(data: Path, bundles: dict[str | None, Bundle]) -> None:
    networks = {name: shipped.read_network(data, pattern).flows for name, pattern in NETWORKS.items()}
    print(
        "| Left out | Plain XGBoost | flowweir | flowweir's FAR at its frozen threshold |\n|---|---|---|---|"
    )
    recalls = []
    for name, flows in networks.items():
        training = pl.concat(networks[other] for other in shipped.NETWORKS if other != name)
        plain = XGBClassifier(random_state=42).fit(training[PLAIN].to_numpy(), training["label"].to_numpy())
        bundle = bundles.get(name, bundles[None])
        labels, scores = flows["label"].to_numpy(), bundle.score(flows)
        margins = plain.predict(flows[PLAIN].to_numpy(), output_margin=True)
        recalls.append([recall_at_one_percent(labels, margins), recall_at_one_percent(labels, scores)])
        far = (scores[labels == 0] >= bundle.threshold).mean()
        print(f"| {name} | {recalls[-1][0]:.2f} | {recalls[-1][1]:.2f} | {far:.1%} |")
    plain_mean, own_mean = np.mean(recalls, axis=0)
    print(f"| Mean | {plain_mean:.2f} | {own_mean:.2f} ({own_mean / plain_mean:.2f} times) | |")
