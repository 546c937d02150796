"""Real data through replay, Kafka and the daemon."""

import time

import numpy as np
import polars as pl
import pytest

from flowweir.flows.files import read_all
from flowweir.flows.layout import ReadOptions
from flowweir.model.features import feature_matrix
from flowweir.training.fit import fit
from tests.program import eventually
from tests.records import conn, write_json


@pytest.mark.parametrize(("capture", "feature_set"), [("mirai", "flow"), ("unsw_slice", "dataset")])
def test_streamed_scores_and_far_equal_the_fitted_pipeline(request, site, capture, feature_set):
    path = request.getfixturevalue(capture)
    flows = read_all([path], ReadOptions(own="all"))
    fitted = fit(flows, "test", "xgboost", feature_set)
    fitted.bundle.save(site.folder / "bundle")
    offline = flows.with_columns(
        score=fitted.pipeline.predict_proba(feature_matrix(flows, fitted.bundle.features))[:, 1]
    )
    expected = offline.filter(pl.col("score") >= fitted.bundle.threshold)

    site.replay(path)
    daemon = site.start("--model", site.folder / "bundle")
    metrics = daemon.wait_for_flows(flows.height)
    daemon.stop()
    streamed = {
        alert["flow_id"]: alert["score"] for alert in daemon.output("alerts") if alert["detector"] == "model"
    }
    assert set(streamed) == set(expected["flow_id"])
    assert (
        np.abs(expected["score"].to_numpy() - [streamed[flow] for flow in expected["flow_id"]]).max() < 1e-6
    )
    assert metrics["false_alarm_rate"] == expected.filter(label=0).height / offline.filter(label=0).height
    assert metrics["time_jumps_total"] == 0
    assert daemon.incidents()


def test_drift_is_low_on_held_out_rows_and_high_on_another_network(site, data):
    flows = read_all(list(data.glob("datasets/unsw_nb15_official/*")))
    fitted = fit(flows, "unsw")
    fitted.bundle.save(site.folder / "bundle")
    flows[fitted.split.test].write_parquet(site.folder / "held-out")
    daemon = site.start("--model", site.folder / "bundle")
    site.replay(site.folder / "held-out")
    assert daemon.wait_for_flows(len(fitted.split.test))["drift_ks_mean"] < 0.05
    site.replay(data / "datasets/cicids2017_mlcve/random_12k.csv.zst", "--no-own-columns")
    assert daemon.wait_for_flows(len(fitted.split.test) + 12_001)["drift_ks_mean"] > 0.25


@pytest.mark.parametrize("live", [True, False])
def test_2018_then_2015_then_2018_again(site, mirai, unsw_slice, live):
    daemon = site.start() if live else None
    for path in (mirai, unsw_slice, mirai):
        site.replay(path, "--no-own-columns")
    daemon = daemon or site.start()
    assert daemon.wait_for_flows(2 * 23_145 + 20_000)["time_jumps_total"] == 2
    daemon.stop()
    of_2018 = [alert for alert in daemon.output("alerts") if alert["time"] > "2018"]
    first, again = of_2018[: len(of_2018) // 2], of_2018[len(of_2018) // 2 :]
    assert [(alert["id"], alert["incident"]) for alert in first] == [
        (alert["id"], alert["incident"]) for alert in again
    ]
    incidents = daemon.incidents()
    assert {(incident["first_seen"][:4], incident["last_seen"][:4]) for incident in incidents} == {
        ("2015",) * 2,
        ("2018",) * 2,
    }
    assert all(incident["status"] == "closed" for incident in incidents if incident["first_seen"] < "2018")
    revisions = [(event["id"], event["revision"]) for event in daemon.output("incidents")]
    assert len(set(revisions)) == len(revisions)


@pytest.mark.parametrize("pace", [("--rate", 10), ("--speed", 100)])
def test_replay_sends_in_time_order_at_the_asked_pace(site, pace):
    log = write_json(site.folder / "conn.log", [conn(10 * n, label="Benign") for n in reversed(range(21))])
    began = time.monotonic()
    site.replay(log, *pace)
    assert time.monotonic() - began >= 2
    sent = eventually(lambda: site.consumed("flows", 21, site.topic))
    assert [flow["end"] for flow in sent] == sorted(flow["end"] for flow in sent)
    assert {flow["label"] for flow in sent} == {0}


@pytest.mark.parametrize("encoding", ["json", "arrow"])
def test_the_last_flow_of_an_uneven_replay_keeps_its_turn(site, size_model, encoding):
    flows = [conn(50 * n, port=n + 1) for n in range(4 * 50 + 1)]
    site.replay(write_json(site.folder / "conn.log", flows), "--encoding", encoding)
    daemon = site.start("--model", size_model)
    daemon.wait_for_flows(len(flows))
    daemon.stop()
    assert [alert["flow_id"] for alert in daemon.output("alerts")] == [flow["uid"] for flow in flows]
