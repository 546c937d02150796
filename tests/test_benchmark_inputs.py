import polars as pl
import pytest

from benchmarks.interfaces import inputs
from flowweir.flows.files import read_all

FLOWS = 2500
SOURCE = pl.col("src_ip")
HOLDS = {
    inputs.IPV6: (SOURCE.str.contains(":") & pl.col("dst_ip").str.contains(":")).all(),
    inputs.MANY_HOSTS: pl.col("dst_ip").n_unique() > FLOWS / 3,
    inputs.HUGE_INCIDENT: SOURCE.unique_counts().max() >= 0.8 * FLOWS,
    inputs.TRICKLE: (pl.max("end") - pl.min("end")).dt.total_seconds() > 0.9 * FLOWS / inputs.TRICKLE_RATE,
}


@pytest.mark.parametrize("is_labelled", [False, True])
@pytest.mark.parametrize("shape", HOLDS)
def test_a_log_written_in_pieces_is_read_whole_and_has_its_shape(shape, is_labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "_PIECE", 1000)
    flows = read_all([inputs.Log(shape, FLOWS, is_labelled).written(tmp_path)])
    assert flows.height == FLOWS and set(flows["label"]) == ({0, 1} if is_labelled else {None})
    assert flows.select(HOLDS[shape]).item()
