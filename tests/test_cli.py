import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from flowweir.config import Config, load_config
from flowweir.errors import FlowweirError
from tests.program import flowweir, json_lines
from tests.records import A, B, conn, write_json

ROOT = Path(__file__).parents[1]


def test_help_imports_nothing_heavy():
    heavy = {"polars", "numpy", "pydantic", "confluent_kafka"}
    code = f"import sys, flowweir.cli; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_convert_prints_the_flow_table_in_utc_whatever_the_machine_says(tmp_path):
    log = write_json(tmp_path / "conn.log", [conn(0.5, uid="C1", duration=2, ts="2023-11-14 22:13:20.5")])
    assert json_lines(flowweir("convert", log, env=os.environ | {"TZ": "Asia/Tokyo"}).stdout) == [
        {
            "flow_id": "C1", "start": "2023-11-14T22:13:20.500000Z", "end": "2023-11-14T22:13:22.500000Z",
            "duration": 2.0, "src_ip": A, "src_port": 40000, "dst_ip": B, "dst_port": 4444, "proto": 6,
            "bytes_fwd": 5000, "bytes_bwd": 700, "packets_fwd": 10, "packets_bwd": 8, "state": "established",
            "sampled": False, "label": None, "family": None,
        }
    ]  # fmt: skip


def test_scan_writes_its_results_and_a_failed_scan_keeps_them(tmp_path, size_model):
    records = [conn(0, label="Malicious"), conn(1, label="Benign"), conn(2, alerts=False, label="Benign")]
    log = write_json(
        tmp_path / "conn.log",
        [*records, {"ts": "\x1b[2J[bold]"} | {"id.orig_h": A, "id.resp_h": B, "conn_state": "S0"}],
    )
    out = tmp_path / "out"
    result = flowweir("scan", log, "--model", size_model, "--out", out)
    summary = json.loads((out / "summary.json").read_text())
    expected = {
        "flows": 3,
        "rejected": 1,
        "skipped": 0,
        "alerts": 2,
        "incidents": 1,
        "far": 0.5,
        "recall": 1.0,
    }
    assert {name: summary[name] for name in expected} == expected
    (incident,) = json_lines(out / "incidents.jsonl")
    assert incident["title"] in result.stdout
    assert "\x1b" not in result.stdout
    assert "[bold]" in result.stdout
    assert json_lines(out / "rejected.jsonl")[0]["line"] == 4
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    assert (
        "missing.log" in flowweir("scan", log, tmp_path / "missing.log", "--out", out, succeeds=False).stderr
    )
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


def test_scan_merges_files_by_time_whatever_their_order(tmp_path, size_model):
    records = [conn(20 * n, A, "10.0.0.1") for n in range(300)]
    whole = write_json(tmp_path / "whole.log", records)
    parts = [
        write_json(tmp_path / f"{n}.log", part)
        for n, part in enumerate([records[200:], records[:200:2], records[1:200:2]])
    ]
    for name, files in (("one", [whole]), ("many", parts)):
        flowweir("scan", *files, "--model", size_model, "--window", 30, "--out", tmp_path / name)
    assert json_lines(tmp_path / "many/alerts.jsonl") == json_lines(tmp_path / "one/alerts.jsonl")
    assert [incident["alerts"] for incident in json_lines(tmp_path / "many/incidents.jsonl")] == [300]


def test_identical_rows_without_addresses_are_scored_and_the_summary_says_why_nothing_correlated(
    tmp_path, size_model
):
    (tmp_path / "flows.csv").write_text("bytes_fwd,duration\n5000,1\n5000,1\n")
    result = flowweir("scan", tmp_path / "flows.csv", "--model", size_model, "--out", tmp_path)
    assert "2 alerts were not correlated, because their flows have no addresses" in result.stdout
    assert len({alert["id"] for alert in json_lines(tmp_path / "alerts.jsonl")}) == 2
    assert "far" not in json.loads((tmp_path / "summary.json").read_text())


def test_train_show_and_refusal_by_name(tmp_path, unsw_slice, mirai):
    bundle = tmp_path / "unsw.bundle"
    flowweir("train", unsw_slice, "--out", bundle, "--features", "dataset", "--learner", "logistic")
    shown = json.loads(flowweir("model", "show", bundle, "--json").stdout)
    features = [feature["name"] for feature in shown["features"]]
    assert {"duration", "unsw.sttl", "unsw.service=dns"} <= set(features)
    assert not {"unsw.stime", "unsw.sport", "unsw.label", "unsw.stcpb"} & set(features)
    assert shown["files"][0]["flows"] == 20_000
    assert shown["files"][0]["sha256"][:16] in flowweir("model", "show", bundle).stdout
    assert "the model needs unsw." in flowweir("scan", mirai, "--model", bundle, succeeds=False).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train LOG --out new", "these files have 0 labelled benign"),
        ("train LOG --out LOG", "is a folder or an input"),
        ("train LOG --out new --learner magic", "the learners are"),
        ("scan LOG --model LOG", "is not a flowweir bundle"),
        ("scan LOG --home-net 10.0.0/99", "--home-net: "),
        ("convert LOG --format pcapng2", "the formats are"),
        ("convert LOG --timezone Mars", "not a time zone"),
        ("run", "give --kafka HOST:PORT and --topic"),
        ("incidents", "holds no store"),
    ],
)
def test_mistakes_get_a_message(tmp_path, arguments, message):
    write_json(tmp_path / "LOG", [conn()])
    assert message in flowweir(*arguments.split(), succeeds=False, cwd=tmp_path).stderr


def test_the_example_config_shows_the_real_defaults():
    text = (ROOT / "configs/flowweir.toml").read_text()
    uncommented = tomllib.loads(re.sub(r"^# (\w+ = )", r"\1", text, flags=re.MULTILINE))
    assert Config(**uncommented) == load_config(ROOT / "configs/flowweir.toml")
    assert [key for key in Config.model_fields if key not in text] == []


def test_config_mistakes_name_the_key_and_secrets_stay_hidden(tmp_path, monkeypatch):
    path = tmp_path / "c.toml"
    path.write_text('[outputs]\nalert_topic = "x"')
    with pytest.raises(
        FlowweirError, match=r"outputs\.alert_topic is not a key; the nearest is alerts_topic"
    ):
        load_config(path)
    monkeypatch.setenv("PASSWORD", "hunter2")
    path.write_text('[librdkafka]\nsasl.password = "${env:PASSWORD}"')
    config = load_config(path)
    assert config.librdkafka["sasl.password"].get_secret_value() == "hunter2"
    assert "hunter2" not in repr(config)
