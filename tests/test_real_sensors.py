import json
import re

import polars as pl
import pytest

from flowweir.errors import FlowweirError
from flowweir.flows.files import FlowFile, Tally, decompressed, read_all
from flowweir.flows.layout import ReadOptions
from flowweir.flows.table import concat
from flowweir.model.bundle import Bundle
from flowweir.model.features import FLOW, feature_matrix
from tests.test_formats import SAMPLE_FOLDER

UNREADABLE = {
    "synscan_expected.csv": "nearest to nfstream's, but lack bidirectional_first_seen_ms, src_ip",
    "rita_truncated_conn_top.log": "a Zeek log that has lost its #fields header",
}
BROKEN_ROWS = {
    "python_microseconds_2023.csv": {"bad_row": 2},
    "rita_truncated_conn.log": {"bad_row": 1},
    "rita_truncated_conn_json.log": {"bad_json": 1},
}


def count_records(path):
    with path.open("rb") as file:
        content = decompressed(file).read()
    if content.startswith(b"["):
        return len(json.loads(content))
    lines = [line for line in content.splitlines() if line.strip(b", ") and not line.startswith(b"#")]
    has_header = not re.match(rb"(\xef\xbb\xbf)?[\d{#]", content)
    return len(lines) - has_header * lines.count(lines[0])


def test_every_row_of_every_real_file_is_accounted_for(data):
    paths = [path for path in data.rglob("*") if path.is_file() and path.suffix not in (".md", ".pcap")]
    assert len(paths) > 60
    for path in paths:
        if path.name in UNREADABLE:
            with pytest.raises(FlowweirError, match=UNREADABLE[path.name]):
                read_all([path])
            continue
        tally = Tally()
        assert read_all([path], tally=tally).height == tally.flows + tally.alerts
        assert tally.rejected == BROKEN_ROWS.get(path.name, {}), tally.notes()
        unused = tally.skipped.total() + tally.rejected.total()
        assert tally.flows + tally.stitched + tally.alerts + unused == count_records(path), path


@pytest.mark.parametrize(
    "name",
    [
        "zeek/wikipedia_underscore.conn.log",
        "argus/gen_wikipedia.ra.csv",
        "nfdump/gen_wikipedia.csv",
        "nfdump/gen_wikipedia.json",
        "nfstream/gen_wikipedia.csv",
        "pcap/wikipedia.pcap",
    ],
)
def test_every_tool_gives_the_same_flow_from_one_capture(data, name):
    flows = read_all([data / "sensors" / name])
    flow = flows.filter(src_ip="141.142.220.118", src_port=49998)
    columns = ("bytes_fwd", "bytes_bwd", "packets_fwd", "packets_bwd", "state")
    assert flow.select(columns).rows() == [(1450, 950, 6, 4, "established")]
    assert flow.item(0, "duration") == pytest.approx(0.215893, abs=0.001)
    assert flows.height == 34


def test_suricata_and_argus_give_zeeks_bytes(data):
    for name in (
        "zeek/slips_test7.conn.log.labeled",
        "suricata/slips_test7.eve.json.gz",
        "argus/gen_slips_test7.ra.csv",
    ):
        flows = read_all([data / "sensors" / name]).filter(src_port=36317)
        assert flows.select(pl.col("bytes_fwd", "bytes_bwd").sum()).row(0) == (201, 253), name


@pytest.mark.parametrize("name", ["argus/gen_nmap_synscan.ra.csv", "nfdump/gen_nmap_synscan.csv"])
def test_a_scan_has_the_scanner_as_every_source(data, name):
    flows = read_all([data / "sensors" / name])
    assert flows["src_ip"].unique().to_list() == ["172.16.0.8"]
    assert dict(flows["state"].value_counts().rows()) == {"unanswered": 1986, "refused": 5, "established": 3}


@pytest.mark.parametrize(
    "name", ["nfdump/slips_test1.nfdump171.json.gz", "suricata/wrccdc2018_alerts_array.json"]
)
def test_indented_json_and_stitching_do_not_depend_on_the_chunk_size(data, name):
    path = data / "sensors" / name
    file = FlowFile(path, path.name.removesuffix(".gz"), ReadOptions())
    assert concat(list(file.read(Tally(), 70_000))).equals(read_all([path]))


def test_zeek_and_nfstream_give_equal_features_and_scores():
    zeek, nfstream = (read_all([SAMPLE_FOLDER / f"{name}.txt"]) for name in ("zeek", "nfstream"))
    assert feature_matrix(zeek, FLOW).tolist() == feature_matrix(nfstream, FLOW).tolist()
    assert Bundle.load(None).score(zeek) == Bundle.load(None).score(nfstream)
