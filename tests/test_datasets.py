import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowweir.flows.files import read_all
from flowweir.flows.formats.datasets.nsl_kdd import COLUMNS
from flowweir.flows.layout import ReadOptions
from flowweir.flows.table import own_columns

DOH = "Duration,FlowBytesSent,FlowBytesReceived,PacketLengthMean"
NF = "IN_BYTES,IN_PKTS,OUT_BYTES,OUT_PKTS,PROTOCOL,TCP_FLAGS,FLOW_DURATION_MILLISECONDS"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("datasets") / "flows"

    def read(*lines):
        path.write_text("\n".join(lines))
        return read_all([path], ReadOptions(own="all"))

    return read


def test_doh_layer_1_names_a_protocol_and_layer_2_an_attack(read):
    flows = read(
        f"{DOH},Label", *(f"1,140,140,140,{name}" for name in ("DoH", "NonDoH", "Benign", "Malicious"))
    )
    assert flows.select("label", "family").rows() == [(None, "DoH"), (None, "NonDoH"), (0, None), (1, None)]
    assert flows.get_column("bytes_fwd").to_list() == [126] * 4
    assert read(f"{DOH},DoH", "1,140,140,140,False").select("label", "family").rows() == [(None, "NonDoH")]
    assert "doh.label" not in flows.columns


@pytest.mark.parametrize("ending", ["neptune,21", "neptune", "neptune."])
def test_nsl_kdd_needs_no_header_and_its_difficulty_is_no_feature(read, ending):
    flows = read(",".join(["3", "tcp", "private", "REJ", *["7"] * 37, ending]))
    assert flows.select("duration", "state", "label", "family").rows() == [(3, "refused", 1, "neptune")]
    assert own_columns(flows) == [f"kdd.{name}" for name in COLUMNS[:41]]


@given(st.integers(0, 120_000))
def test_nf_durations_are_unwrapped_only_where_there_are_no_times(read, milliseconds):
    wrapped = 4_294_967 - milliseconds
    version_2 = read(NF, f"40,1,40,1,6,22,{wrapped}", f"40,1,40,1,6,27,{milliseconds}")
    assert version_2.get_column("duration").to_list() == pytest.approx([milliseconds / 1000] * 2)
    assert version_2.get_column("state").to_list() == ["refused", "established"]
    version_3 = read(f"{NF},FLOW_START_MILLISECONDS", f"40,1,40,1,6,22,{wrapped},1700000000000")
    assert version_3.item(0, "duration") == pytest.approx(wrapped / 1000)


@pytest.mark.parametrize(
    ("path", "rows", "attacks", "features"),
    [
        ("nsl_kdd/KDDTest+.txt.zst", 22_544, 12_833, 41),
        ("ton_iot/train_test_network.csv.zst", 211_043, 161_043, 39),
        ("dohbrw2020/l2_balanced_2k.csv.zst", 1996, 1000, 30),
        ("netflow/NF-CICIDS2018-v3_15col.csv.zst", 13_830, 697, 10),
    ],
)
def test_the_public_files_are_read_whole(data, path, rows, attacks, features):
    flows = read_all([data / "datasets" / path], ReadOptions(own="all"))
    assert (flows.height, flows.select(pl.sum("label")).item()) == (rows, attacks)
    assert len(own_columns(flows)) == features
