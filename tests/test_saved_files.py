"""Files as spreadsheets, shippers and people leave them."""

import gzip
import json
import os

import pytest

from flowweir.config import load_config
from flowweir.errors import FlowweirError
from flowweir.flows.files import Tally, read_all
from tests import fuzz
from tests.program import flowweir, json_lines
from tests.records import A, B, conn, table, write_json
from tests.test_formats import CIC_HEADER, EXPECTED, JSON_SAMPLES, SAMPLES, cic_row, messages


@pytest.fixture
def read(tmp_path):
    def read(*lines, config=""):
        (tmp_path / "flows").write_text("\n".join(lines))
        (tmp_path / "config").write_text(config)
        tally = Tally()
        return read_all([tmp_path / "flows"], load_config(tmp_path / "config").reading(), tally), tally

    return read


@pytest.mark.parametrize(
    ("name", "remark"),
    [
        *((name, "Total") for name in ("cicflowmeter", "unsw-nb15", "native", "nfstream", "argus")),
        *((name, "units") for name in ("cicflowmeter", "unsw-nb15", "native", "nfstream", "argus")),
        ("cicflowmeter", "Celkem"),
    ],
)
def test_totals_and_units_are_not_flows(read, name, remark):
    header, row = SAMPLES[name]
    cells = [("-" if remark == "units" else cell) if cell.isdecimal() else "" for cell in row.split(",")]
    flows, tally = read(header, row, ",".join(["" if remark == "units" else remark, *cells[1:]]))
    assert flows.height == 1
    assert ["a total or a row of units" in note for note in tally.notes()] == [True]


@pytest.mark.parametrize(
    ("separator", "count", "seconds", "expected"),
    [
        (";", "1.390", "1,390", (1390, 1.39)),
        (";", "1.234.000", "1.234,5", (1_234_000, 1234.5)),
        (";", "1\u00a0234\u00a0567", "0.216", (1_234_567, 0.216)),
        (";", "1'390", "2", (1390, 2)),
        (",", '"1,000"', '"1,234.5"', (1000, 1234.5)),
        (",", '"12,34,567"', "1.390", (1_234_567, 1.39)),
        (",", "6.000", "1e3", (6, 1000)),
        (",", "80.0", "0", (80, 0)),
    ],
)
def test_thousands_separators(read, separator, count, seconds, expected):
    flows, _ = read(f"bytes_fwd{separator}duration", count + separator + seconds)
    assert flows.select("bytes_fwd", "duration").rows() == [expected]


def test_an_ambiguous_count_and_a_spreadsheets_date_are_named(read):
    with pytest.raises(FlowweirError, match=r"line 2: bytes_fwd '6\.000' may be 6 or 6000"):
        read("bytes_fwd;duration", "6.000;1")
    with pytest.raises(FlowweirError, match="spreadsheet's count of days"):
        read(CIC_HEADER, cic_row(time="45244.55"))


def test_a_row_that_starts_with_a_spreadsheets_error_is_no_comment(read):
    header, row = SAMPLES["argus"]
    assert read(header, row, "#VALUE!" + row[row.index(",") :], "# a comment")[1].rejected == {"bad_time": 1}


def test_labels_mean_the_same_with_punctuation(read):
    labels = {"Benign.": 0, "normal.": 0, "'BENIGN'": 0, "BenignTraffic": 0, "non-malicious": 0, "0.00": 0}
    labels |= {"Unknown.": None, "?": None, "neptune.": 1, "Abnormal": 1, "1": 1, "Nmap": 1}
    flows, _ = read(CIC_HEADER, *(cic_row(label=label) for label in labels))
    assert flows["label"].to_list() == list(labels.values())


@pytest.mark.parametrize("header_too", [True, False])
def test_a_quoted_zeek_log_is_read(read, header_too):
    header, row = ('"' + line.replace("\t", '"\t"') + '"' for line in SAMPLES["zeek"])
    flows, _ = read(header if header_too else SAMPLES["zeek"][0], row)
    assert flows.select(list(EXPECTED)).to_dicts() == [EXPECTED]


def test_any_other_log_in_zeek_kafkas_wrapper_is_skipped():
    batch = messages({"site_log": {"ts": 1.0, "anything": 1}}, conn())
    assert (batch.flows.height, batch.skipped.total(), batch.rejected) == (1, 1, [])


@pytest.mark.parametrize("name", ["zeek", "suricata"])
def test_filebeats_three_wrappings_give_the_record_inside(name):
    (line,) = JSON_SAMPLES[name]
    event = {"@timestamp": "2030-01-01T00:00:00.000Z", "log": {"file": {"path": "x"}}, "host": {"name": "h"}}
    events = [event | {"message": line}, event | json.loads(line), event | {"json": json.loads(line)}]
    events.append(event | {"message": "1.0\tC1"})
    for first in range(len(events)):
        batch = messages(*events[first:], *events[:first])
        assert batch.flows.select(list(EXPECTED)).to_dicts() == [EXPECTED] * 3
        assert [rejection.detail for rejection in batch.rejected] == [
            "its message is not JSON; ship JSON logs"
        ]


def test_one_records_odd_spelling_does_not_hide_its_neighbours_field():
    odd = {name.replace("resp_ip_bytes", "RespIpBytes"): value for name, value in conn().items()}
    assert messages(odd, conn()).flows["bytes_bwd"].to_list() == [700, 700]


def test_a_cut_json_array_loses_only_its_last_record(read):
    flows, tally = read(json.dumps([conn(), conn(), conn()], indent=2)[:-40])
    assert (flows.height, tally.rejected) == (2, {"bad_json": 1})


MAPPING = """
timezone = "Europe/Prague"
[formats.firewall]
start = "Čas"
time_format = "%m/%d/%Y %H:%M:%S"
duration = "Elapsed"
duration_unit = "ms"
src_ip = "client.ip"
src_port = "client.port"
dst_ip = "Server"
dst_port = "Port"
proto = "Protocol"
bytes_fwd = "Sent"
bytes_bwd = "Received"
packets_fwd = "Out"
packets_bwd = "In"
byte_layer = "frame"
"""
OWN = {"Čas": "11/14/2023 14:13:20", "Elapsed": 2000, "Server": B, "Port": 80, "Protocol": "TCP"}
OWN |= {"Sent": 1084, "Received": 656, "Out": 6, "In": 4}
OWN_CSV = ",".join([*OWN, "Client IP", "Client port"]), ",".join(map(str, [*OWN.values(), A, 40000]))


@pytest.mark.parametrize("lines", [OWN_CSV, [json.dumps(OWN | {"client": {"ip": A, "port": 40000}})]])
def test_a_mapping_reads_a_users_own_layout(read, lines):
    assert read(*lines, config=MAPPING)[0].select(list(EXPECTED)).to_dicts() == [EXPECTED]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('"Sent"', '"Snet"', "no column 'Snet', which formats.firewall.bytes_fwd names"),
        ('"Server"', '"Sever"', "nearest to firewall's, but lack Sever"),
        ("bytes_fwd", "bytes_fw", "formats.firewall.bytes_fw is not a key; the nearest is bytes_fwd"),
        ("%m/%d", "%d/%m", "does not fit %d/%m"),
        ("%H:%M:%S", "%H", "formats.firewall.time_format"),
        ('start = "Čas"', "", "map start or end"),
    ],
)
def test_a_mistake_in_a_mapping_is_named(read, right, wrong, message):
    with pytest.raises(FlowweirError, match=message):
        read(*OWN_CSV, config=MAPPING.replace(right, wrong))


def test_scan_takes_folders_and_standard_input_together(tmp_path, size_model):
    day = tmp_path / "logs/2023-11-14"
    day.mkdir(parents=True)
    write_json(day / "conn.log", [conn(0), conn(1)])
    write_json(day / "loaded_scripts.log", [{"name": "base/init-bare.zeek"}])
    (day / "dns.log").write_text("#fields\tts\tuid\tquery\n1.0\tC1\texample.com\n")
    (day / "stderr.log").write_text("listening\n")
    (day.parent / "argus.gz").write_bytes(gzip.compress("\n".join(SAMPLES["argus"]).encode()))
    arguments = ("scan", day.parent, "-", "--model", size_model, "--out", tmp_path / "out")
    flowweir(*arguments, input=json.dumps(conn(2)))
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["flows"], summary["skipped"], summary["rejected"]) == (4, 1, 0)
    assert (
        "passed over files in no known format: 2023-11-14/loaded_scripts.log, 2023-11-14/stderr.log"
        in summary["notes"]
    )


def test_compressed_parquet_comes_through_a_pipe(tmp_path):
    table([conn(uid="C")]).write_parquet(tmp_path / "flows")
    (tmp_path / "packed").write_bytes(gzip.compress((tmp_path / "flows").read_bytes()))
    with (tmp_path / "packed").open("rb") as packed:
        assert [flow["flow_id"] for flow in json_lines(flowweir("convert", "-", stdin=packed).stdout)] == [
            "C"
        ]


def test_the_machines_zone_changes_nothing():
    result = flowweir(
        "convert", "-", input="\n".join(SAMPLES["argus"]), env=os.environ | {"TZ": "Asia/Tokyo"}
    )
    assert json_lines(result.stdout)[0]["start"] == "2023-11-14T13:13:20.000000Z"


@pytest.mark.parametrize("sample", fuzz.SAMPLES, ids=lambda path: path.name)
def test_damaged_records_crash_no_reader_and_spoil_no_neighbour(sample, tmp_path):
    assert sum(fuzz.fuzz(sample, seed, tmp_path)["records"] for seed in range(10)) > 10
