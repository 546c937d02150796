"""Real data through replay, Kafka and the daemon, beside the offline figures.

python -m benchmarks.fidelity DATA
"""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from scipy.stats import ks_2samp

from flowweir.flows.files import read_all
from flowweir.model.confusion import Confusion
from flowweir.model.features import feature_matrix
from flowweir.training.fit import fit
from tests.mock_kafka import MockKafka
from tests.site import Site

CAPTURES = {
    "IoT-23 Mirai": "sensors/zeek_labelled/iot23_34-1_mirai.conn.log.labeled.gz",
    "UNSW-NB15 raw slice": "datasets/unsw_nb15_raw/UNSW-NB15_1_first20000.csv.zst",
}


def scores(site: Site, name: str, path: Path, learner: str) -> None:
    flows = read_all([path])
    fitted = fit(flows, "fidelity", learner)
    fitted.bundle.save(site.folder / "bundle")
    offline = fitted.pipeline.predict_proba(feature_matrix(flows, fitted.bundle.features))[:, 1]
    far = Confusion.of(flows["label"].to_numpy(), offline >= fitted.bundle.threshold).far
    site.replay(path)
    daemon = site.start("--model", site.folder / "bundle")
    metrics = daemon.wait_for_flows(flows.height)
    daemon.stop()
    expected = dict(zip(flows["flow_id"], offline, strict=True))
    alerts = [alert for alert in daemon.output("alerts") if alert["detector"] == "model"]
    error = max(abs(alert["score"] - expected[alert["flow_id"]]) for alert in alerts)
    print(
        f"{name}, {learner}: {len(alerts):,} model alerts, {len(daemon.incidents())} incidents, "
        f"largest score difference {error:.1e}, FAR {metrics['false_alarm_rate']:.6f} (offline {far:.6f})"
    )


def drift(site: Site, data: Path) -> None:
    flows = read_all([data / "datasets/unsw_nb15_official/UNSW_NB15_testing-set.csv.zst"])
    fitted = fit(flows, "fidelity")
    fitted.bundle.save(site.folder / "bundle")
    training = fitted.bundle.samples(flows[fitted.split.train])
    daemon, sent = site.start("--model", site.folder / "bundle"), 0
    other = read_all([data / "datasets/cicids2017_mlcve/random_12k.csv.zst"])
    for name, rows in (("its held-out rows", flows[fitted.split.test]), ("CICIDS2017 random_12k", other)):
        window = rows.tail(daemon_window := 10_000)
        window.write_parquet(site.folder / "window")
        site.replay(site.folder / "window")
        metrics = daemon.wait_for_flows(sent := sent + daemon_window)
        errors = [
            metrics[f'drift_ks{{feature="{feature}"}}']
            - ks_2samp(training[feature], values, method="asymp").statistic
            for feature, values in fitted.bundle.samples(window).items()
        ]
        print(
            f"UNSW-NB15 bundle on {name}: mean KS {metrics['drift_ks_mean']:.3f}, "
            f"largest difference from SciPy {np.abs(errors).max():.4f}"
        )


def main(data: Path) -> None:
    def run(measure, *arguments) -> None:
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(MockKafka()) as broker,
            closing(Site(broker.address, "flows", Path(folder))) as site,
        ):
            measure(site, *arguments)

    for name, path in CAPTURES.items():
        for learner in ("xgboost", "logistic"):
            run(scores, name, data / path, learner)
    run(drift, data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
