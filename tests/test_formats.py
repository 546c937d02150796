import gzip
import json
from datetime import UTC, datetime
from ipaddress import ip_address, ip_network
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowweir.detection import hosts
from flowweir.errors import FlowweirError
from flowweir.flows import addresses
from flowweir.flows.files import FlowFile, Tally, read_all, zstd
from flowweir.flows.formats import FORMATS
from flowweir.flows.formats.datasets.unsw import RAW_COLUMNS
from flowweir.flows.layout import ReadOptions
from flowweir.flows.messages import decode_messages
from flowweir.flows.table import OPTIONAL, SCHEMA, concat, json_lines
from tests.records import A, B, conn, size_bundle, table

START = datetime(2023, 11, 14, 13, 13, 20, tzinfo=UTC)
# One connection of 2 s, with 6 packets and 1,000 IP bytes out and 4 packets and 600 back, in every format.
EXPECTED = {
    "start": START,
    "end": START.replace(second=22),
    "duration": 2.0,
    "src_ip": A,
    "src_port": 40000,
    "dst_ip": B,
    "dst_port": 80,
    "proto": 6,
    "bytes_fwd": 1000,
    "bytes_bwd": 600,
    "packets_fwd": 6,
    "packets_bwd": 4,
    "state": "established",
}
CIC_HEADER = (
    "Flow ID, Source IP, Source Port, Destination IP, Destination Port, Protocol, Timestamp, Flow Duration,"
    " Total Fwd Packets, Total Backward Packets,Total Length of Fwd Packets, Total Length of Bwd Packets,"
    "Flow Bytes/s, Fwd Header Length, Bwd Header Length, Label"
)


def cic_row(time="14/11/2023 01:13:20", duration=2_000_000, rate=600, label="BENIGN"):
    return f"x,{A},40000,{B},80,6,{time},{duration},6,4,760,440,{rate},120,80,{label}"


SAMPLE_FOLDER = Path(__file__).with_name("samples")
# NAME.txt is a header and rows, NAME.jsonl is JSON records, and NAME.json overrides parts of EXPECTED.
SAMPLES = {p.stem: p.read_text().splitlines() for p in SAMPLE_FOLDER.glob("*.txt")}
JSON_SAMPLES = {p.stem: p.read_text().splitlines() for p in SAMPLE_FOLDER.glob("*.jsonl")}
SAVED = {
    "clean": lambda header, row: f"{header}\n{row}\n",
    "windows": lambda header, row: f"\ufeff{header}\r\n{row}\r\n",
    "old mac": lambda header, row: f"{header}\r{row}",
    "title and empty rows": lambda header, row: f"Export of flows\n\n{header}\n,,,\n{row}\n\n",
    "semicolons": lambda header, row: f"{header}\n{row}\n".replace(",", ";").replace("\t", ";"),
    "upper case": lambda header, row: f"{header}\n{row}\n".upper().replace("#FIELDS", "#fields"),
}
SAVED_JSON = {
    "clean": lambda records: "\n".join(records) + "\n",
    "windows": lambda records: "\ufeff" + "\r\n\r\n".join(records),
}


def expected_flow(name):
    path = SAMPLE_FOLDER / f"{name}.json"
    overrides = json.loads(path.read_text()) if path.exists() else {}
    times = {key: datetime.fromisoformat(overrides[key]) for key in ("start", "end") if overrides.get(key)}
    return EXPECTED | overrides | times


@pytest.fixture
def read(tmp_path):
    def read(content, tally=None, **options):
        path = tmp_path / "flows"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_all([path], ReadOptions(**options), tally)

    return read


def messages(*values):
    return decode_messages(
        [json.dumps(v).encode() if isinstance(v, dict) else v for v in values], ReadOptions()
    ).batch


def assert_gives_the_sample_flow(read, name, content):
    flows, expected = read(content), expected_flow(name)
    assert flows.drop(OPTIONAL, strict=False).schema == SCHEMA
    assert flows.select(list(expected)).to_dicts() == [expected]
    assert read(json_lines(flows)).equals(flows)


def test_every_format_has_a_sample():
    assert {*SAMPLES, *JSON_SAMPLES} == set(FORMATS)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", sorted(SAMPLES))
def test_every_table_gives_the_same_flow_however_it_is_saved(read, name, saved):
    header, *rows = SAMPLES[name]
    assert_gives_the_sample_flow(read, name, SAVED[saved](header, "\n".join(rows)))


@pytest.mark.parametrize("saved", SAVED_JSON)
@pytest.mark.parametrize("name", sorted(JSON_SAMPLES))
def test_every_json_format_gives_the_same_flow_however_it_is_saved(read, name, saved):
    assert_gives_the_sample_flow(read, name, SAVED_JSON[saved](JSON_SAMPLES[name]))


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_compressed_files_are_read_and_cut_ones_refused(read, compress):
    packed = compress("\n".join([CIC_HEADER, *(cic_row(duration=n) for n in range(500))]).encode())
    assert read(packed).height == 500
    with pytest.raises(FlowweirError, match="cannot read"):
        read(packed[:-20])


def test_parquet_holds_any_format(tmp_path):
    records = [conn(0), conn(1.5, label="Benign")]
    pl.DataFrame(records).write_parquet(tmp_path / "zeek[1]")
    table(records).write_parquet(tmp_path / "native")
    assert read_all([tmp_path / "zeek[1]"]).equals(table(records))
    assert read_all([tmp_path / "native"]).equals(table(records))


def test_raw_unsw_needs_no_header(read):
    cells = dict.fromkeys(RAW_COLUMNS, "0") | dict(
        zip(*(line.split(",") for line in SAMPLES["unsw-nb15"]), strict=True)
    )
    flows = read(",".join((cells | {"attack_cat": " Backdoors", "Label": "1"}).values()))
    assert flows.select(*EXPECTED, "label", "family").to_dicts() == [
        EXPECTED | {"label": 1, "family": "Backdoor"}
    ]


def test_zeek_spellings_wrappers_and_times_agree():
    record = conn(0.5)
    underscored = {name.replace(".", "_"): value for name, value in record.items()}
    iso = record | {"ts": "2023-11-14T22:13:20.500000Z"}
    other_log = {"dns": {"ts": 1.0, "uid": "C", "id.orig_h": A, "id.resp_h": B, "query": "example.com"}}
    values = [
        record,
        underscored,
        {"conn": record},
        {"conn-2": record},
        iso,
        record | {"ts": 1700000000500},
        other_log,
    ]
    for first in range(len(values)):
        batch = messages(*values[first:], *values[:first])
        assert (batch.flows.height, batch.flows.drop("row").n_unique()) == (6, 1)
        assert (batch.rejected, batch.skipped) == ([], {"not_a_flow": 1})


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["04/07/2017 12:59:50", "04/07/2017 01:00:10"], ["07-04 12:59:50", "07-04 13:00:10"]),
        (["4/7/2017 9:00", "4/7/2017 4:30"], ["07-04 09:00:00", "07-04 16:30:00"]),
        (["4/7/2017 7:59", "4/7/2017 8:00"], ["07-04 19:59:00", "07-04 20:00:00"]),
        (["4/7/2017 11:59", "5/7/2017 12:00"], ["07-04 23:59:00", "07-05 00:00:00"]),
        (["4/7/2017 3:00", "4/7/2017 15:00"], ["07-04 03:00:00", "07-04 15:00:00"]),
        (["04/07/2017 03:00:00 AM"], ["07-04 03:00:00"]),
    ],
)
def test_cicflowmeter_twelve_hour_clock(read, written, expected):
    flows = read("\n".join([CIC_HEADER, *map(cic_row, written)]))
    assert flows["start"].dt.strftime("%m-%d %H:%M:%S").to_list() == expected


def test_times_without_a_zone_take_the_given_one(read):
    assert read("\n".join(SAMPLES["cicflowmeter"]), timezone="Europe/Prague").item(
        0, "start"
    ) == START.replace(hour=12)


def test_an_ambiguous_date_is_named(read):
    with pytest.raises(FlowweirError, match=r"line 2: start '01/02/2024 10:00' is ambiguous"):
        read("start,bytes_fwd\n01/02/2024 10:00,5\n")


def test_impossible_values_become_null_and_scores_stay_finite(read):
    flows = read(
        "\n".join([CIC_HEADER, cic_row(duration=0, rate="Infinity"), cic_row(duration=-1), cic_row()]),
        own="all",
    )
    assert flows["duration"].to_list() == [0, None, 2]
    assert flows["cic.flow_bytes_s"].to_list() == [None, 600, 600]
    odd = table([conn(port=70000, orig_ip_bytes=-5, resp_ip_bytes=1e300, duration=float("inf"), ts=-4)])
    assert odd.select("dst_port", "bytes_fwd", "bytes_bwd", "start").row(0) == (None,) * 4
    assert all(0 <= score <= 1 for score in size_bundle().score(concat([flows, odd])))


def test_bad_rows_are_rejected_with_their_line_and_spare_the_rest(read):
    letters = []
    rows = [cic_row(), cic_row()[:30], cic_row(duration="fast"), cic_row(time="noon"), cic_row(label='"a,b"')]
    rows += [
        cic_row().replace(A, "nobody"),
        cic_row(label='a"b'),
        cic_row() + ",extra",
        CIC_HEADER,
        cic_row(),
    ]
    flows = read("\n".join([CIC_HEADER, *rows]), Tally(letters.append))
    assert flows.select("flow_id", "family").rows() == [
        ("flows:1", None),
        ("flows:5", "a,b"),
        ("flows:9", None),
    ]
    assert [(letter["line"], letter["reason"]) for letter in letters] == [
        (3, "bad_row"), (4, "bad_number"), (5, "bad_time"), (7, "bad_address"),
        (8, "bad_row"), (9, "bad_row"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("hello\n" * 10, "unknown format.*Tried zeek, "),
        ("", "is empty"),
        (CIC_HEADER, "no flows in"),
        (CIC_HEADER.encode("utf-16"), "not UTF-8"),
        ('{"a": 1}\n', "its keys fit none of zeek"),
        ("x" * 20_000_000, "is longer than"),
        (b"PAR1 and nothing", "as Parquet"),
    ],
    ids=range(7),
)
def test_nothing_readable_is_an_error_that_names_the_cause(read, content, message):
    with pytest.raises(FlowweirError, match=message):
        read(content)


def test_a_column_that_the_model_needs_is_refused_by_name(read):
    for content in ("\n".join(SAMPLES["zeek"]), json.dumps(conn())):
        with pytest.raises(FlowweirError, match=r"the model needs unsw\.sttl"):
            read(content, own=("unsw.sttl",))


def test_the_chunk_size_changes_nothing(mirai):
    file = FlowFile(mirai, "mirai", ReadOptions())
    assert concat(list(file.read(Tally(), 50_000))).equals(read_all([mirai]))


def test_real_zeek_spellings_give_the_flow_in_the_capture(data):
    tables = [read_all([path]) for path in sorted(data.glob("sensors/zeek/wikipedia_*"))]
    assert len(tables) == 3
    for flows in tables:
        flow = flows.filter(src_port=49998).select(
            "bytes_fwd", "bytes_bwd", "packets_fwd", "packets_bwd", "duration"
        )
        assert flow.rows() == [(1450, 950, 6, 4, 0.215893)]


@pytest.mark.parametrize(
    ("pattern", "flows", "attacks"),
    [
        ("sensors/zeek_labelled/iot23*", 23_145, 21_222),
        ("datasets/cicids2017_improved/*", 56_277, 48_785),
        ("datasets/cicids2017_mlcve/random*", 12_001, 2364),
        ("datasets/cicids2017_trafficlabelling/*", 2673, 2673),
        ("datasets/unsw_nb15_official/*", 82_332, 45_332),
        ("datasets/unsw_nb15_raw/*", 24_330, 5402),
    ],
)
def test_real_data_sets_have_their_published_counts(data, pattern, flows, attacks):
    found = read_all(sorted(data.glob(pattern)))
    assert (found.height, found["label"].sum(), found["label"].null_count()) == (flows, attacks, 0)


_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=12),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)
_bad_message = st.one_of(
    st.binary(max_size=40).filter(lambda value: b"\n" not in value),
    st.integers(0, 200).map(lambda size: json.dumps(conn(uid="cut")).encode()[:size]),
    st.dictionaries(st.sampled_from([*conn(), "duration", "label"]), _values, max_size=3).map(
        lambda odd: conn() | odd
    ),
    st.sampled_from(
        [None, gzip.compress(b"{}", mtime=0), b'{"a":' + b"[" * 2000 + b"]" * 2000 + b"}", b"[" * 500_000]
    ),
)


@settings(max_examples=200)
@given(st.lists(_bad_message, min_size=1, max_size=3), st.booleans())
def test_no_message_spoils_its_neighbours(bad, bad_first):
    good = [conn(1, uid="good1"), conn(2, uid="good2")]
    batch = messages(*(bad + good if bad_first else good + bad))
    assert batch.flows.height + len(batch.rejected) + batch.skipped.total() == len(bad) + 2
    assert batch.flows.filter(pl.col("flow_id").str.starts_with("good")).drop("row").equals(table(good))
    alone = [messages(value).flows.drop("row") for value in bad]
    assert (
        batch.flows.filter(~pl.col("flow_id").str.starts_with("good").fill_null(False))
        .drop("row")
        .equals(concat(alone))
    )


@settings(max_examples=150)
@given(
    st.lists(st.text(',;"\t -.0x1\0é', max_size=20) | st.text(max_size=8), min_size=1, max_size=3),
    st.integers(0, 15),
)
def test_no_cell_spoils_its_neighbours(tmp_path, junk, place):
    cells = cic_row().split(",")
    rows = [",".join([*cells[:place], text, *cells[place + 1 :]]) for text in junk]
    path = tmp_path / "flows.csv"
    path.write_text("\n".join([CIC_HEADER, cic_row(label="first"), *rows, cic_row(label="last")]))
    kept = read_all([path]).filter(pl.col("family").is_in(["first", "last"]))
    assert kept.select(list(EXPECTED)).to_dicts() == [EXPECTED] * 2


@given(st.lists(st.ip_addresses(), min_size=1, max_size=5), st.integers(0, 32))
def test_home_networks_agree_with_the_standard_library(written, prefix):
    spelled = addresses.canonical(pl.Series([address.exploded.upper() for address in written]))
    parsed = [ip_address(text) for text in spelled]
    assert parsed == [getattr(address, "ipv4_mapped", None) or address for address in written]
    home = ip_network((parsed[0], prefix if parsed[0].version == 4 else 4 * prefix), strict=False)
    found = hosts.Site([str(home)], []).hosts(spelled)
    assert (found.traits & hosts.HOME > 0).tolist() == [address in home for address in parsed]
    assert len(set(found.key.tolist())) == len(set(parsed))
