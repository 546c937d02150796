"""Benign traffic of five public captures, for the drift rules."""

import polars as pl

from flowweir.flows.files import Tally, open_files
from flowweir.flows.layout import ReadOptions
from flowweir.flows.table import concat
from flowweir.model.features import IS_EMPTY

NETWORKS = {
    "ctu-normal-40": "sensors/zeek_labelled/ctu_normal40_day1.conn.log.labeled.gz",
    "ctu-normal-43": "sensors/zeek_labelled/ctu_normal43_day1.conn.log.labeled.gz",
    "ctu-sme-11": "sensors/zeek_labelled/ctu_sme11_2023-02-20.conn.log.labeled.gz",
    "unsw-nb15": "datasets/unsw_nb15_raw/UNSW-NB15_1_first20000.csv.zst",
    "cicids2017": "datasets/cicids2017_improved/sample_time_ordered.csv.zst",
}


def benign_halves(data, name):
    """The earlier half serves as a reference, and the later as traffic that it has not seen."""
    (file,) = open_files([data / NETWORKS[name]], ReadOptions())
    flows = concat(list(file.read(Tally()))).filter(pl.col("label") == 0, ~IS_EMPTY)
    flows = flows.sort("end", maintain_order=True)
    return flows.head(flows.height // 2), flows.tail(flows.height // 2)
