import polars as pl
import pytest

from flowweir.flows.community_id import community_ids
from flowweir.flows.files import Tally, read_all
from flowweir.flows.table import COUNTS, json_lines
from tests.program import flowweir
from tests.records import A, B, T, conn, table, write_json


def eve_alert(severity=1, signature="Invented rule", **changes):
    return {
        "timestamp": "2023-11-14T23:13:20.000000+0100",
        "flow_id": 7,
        "event_type": "alert",
        **{"src_ip": A, "src_port": 40000, "dest_ip": B, "dest_port": 22, "proto": "TCP"},
        "alert": {"signature": signature, "severity": severity},
        "flow": {"pkts_toserver": 1, "bytes_toserver": 74, "start": "2023-11-14T23:00:00.000000+0100"},
        **changes,
    }


def test_alerts_are_rows_with_their_own_time_and_id_and_no_counts(tmp_path):
    records = [
        eve_alert(community_id="1:own"),
        eve_alert(255, "x" * 3000),
        {"notice": {"ts": T, "note": "Scan::Address_Scan", "src": A, "p": 22}},
        {"notice": {"ts": T, "note": "CaptureLoss::Too_Much_Loss"}},
        {"timestamp": "2023-11-14T23:13:20.000000+0100", "event_type": "stats", "stats": {"uptime": 8}},
        conn(),
    ]
    tally = Tally()
    rows = read_all([write_json(tmp_path / "eve", records)], tally=tally)
    assert (tally.flows, tally.alerts, tally.skipped.total(), tally.rejected) == (1, 3, 2, {})
    alerts = rows.head(3)
    assert alerts.select("flow_id", "detector", "signature", "priority", "dst_ip", "community_id").rows() == [
        ("eve:1", "suricata", "Invented rule", 1, B, "1:own"),
        ("eve:2", "suricata", "x" * 256, 3, B, None),
        ("eve:3", "zeek", "Scan::Address_Scan", 2, None, None),
    ]
    assert set(alerts.select(pl.col("start", "end").dt.epoch("s")).rows()) == {(T, T)}
    assert set(alerts.select(COUNTS).rows()) == {(None,) * 4}
    (tmp_path / "native").write_text(json_lines(rows))
    assert read_all([tmp_path / "native"]).select(rows.columns).equals(rows)


def test_a_file_of_alerts_alone_is_valid_input(tmp_path):
    assert '"detector":"suricata"' in flowweir("convert", write_json(tmp_path / "eve", [eve_alert()])).stdout


def test_a_native_record_cannot_invent_a_detector():
    assert "detector" not in table([{"bytes_fwd": 5, "detector": "anything", "signature": "x"}])


# From the Community ID specification's baseline.
@pytest.mark.parametrize(
    ("flow", "expected"),
    [
        (("128.232.110.120", 34855, "66.35.250.204", 80, 6), "1:LQU9qZlK+B5F3KDmev6m5PMibrg="),
        (("66.35.250.204", 80, "128.232.110.120", 34855, 6), "1:LQU9qZlK+B5F3KDmev6m5PMibrg="),
        (("192.168.170.8", 7, "192.168.170.56", 7, 132), "1:MP2EtRCAUIZvTw6MxJHLV7N7JDs="),
        (("192.168.0.1", 0, "192.168.0.89", 0, 1), "1:X0snYXpgwiv9TZtqg64sgzUn6Dk="),
        (("192.168.0.89", 20, "192.168.0.1", 1, 1), "1:tz/fHIDUHs19NkixVVoOZywde+I="),
        (("fe80::200:86ff:fe05:80da", 133, "ff02::2", 134, 58), "1:hO+sN4H+MG5MY/8hIrXPqc4ZQz0="),
        (("10.1.12.2", None, "10.1.12.1", None, 46), "1:KHlLkgoJW7ifUTyTSgyVfkFHzKw="),
        ((A, 1, None, 2, 6), None),
        ((A, None, B, 2, 6), None),
        ((A, 1, B, 2, None), None),
        ((A, 1, "2001:db8::1", 2, 6), None),
    ],
)
def test_community_id_follows_the_specification(flow, expected):
    flows = pl.DataFrame([flow] * 2, ["src_ip", "src_port", "dst_ip", "dst_port", "proto"], orient="row")
    assert community_ids(flows.with_columns(community_id=pl.Series([None, "own"]))).to_list() == [
        expected,
        "own",
    ]


def test_community_id_agrees_with_suricata(data):
    flows = read_all([data / "sensors/suricata/slips_test7.eve.json.gz"])
    # This log's ids for IPv6 do not all follow the specification.
    flows = flows.filter(~pl.col("src_ip").str.contains(":"))
    assert flows.height > 300
    assert community_ids(flows.drop("community_id")).equals(flows["community_id"])
