"""Rebuild the shipped bundle: `python -m flowweir.training.shipped DATA`."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from flowweir.errors import FlowweirError
from flowweir.flows.files import Tally
from flowweir.flows.layout import ReadOptions
from flowweir.model.bundle import SHIPPED, Bundle
from flowweir.model.features import IS_EMPTY
from flowweir.training.datasets import Labelled, read_labelled
from flowweir.training.fit import fit

# UNSW-NB15 and ToN-IoT are left out: their terms allow academic use only.
NETWORKS = {
    "CICIDS2017": "datasets/cicids2017_improved/*.csv*",
    "CTU-Normal": "sensors/zeek_labelled/ctu_normal*",
    "CTU-SME-11": "sensors/zeek_labelled/ctu_sme11*",
    "IoT-23": "sensors/zeek_labelled/iot23*",
}


def build(data: Path, without: str | None = None) -> Bundle:
    """`without` leaves one network out."""
    networks = {name: read_network(data, pattern) for name, pattern in NETWORKS.items() if name != without}
    tables = [network.flows for network in networks.values()]
    groups = np.repeat(np.arange(len(tables)), [table.height for table in tables])
    # Otherwise one bot's ten thousand retries would be most of what the model learns.
    repeats = pl.len().over("src_ip", "dst_ip", "dst_port", "proto")
    weights = np.concatenate([table.select(1 / repeats.sqrt()).to_series() for table in tables])
    bundle = fit(pl.concat(tables), "shipped", groups=groups, weights=weights).bundle
    files = [{**file, "network": name} for name, network in networks.items() for file in network.files]
    return replace(bundle, ignores_empty_flows=True, provenance={**bundle.provenance, "files": files})


def read_network(data: Path, pattern: str) -> Labelled:
    if not (paths := sorted(data.glob(pattern))):
        raise FlowweirError(f"no file matches {data / pattern}")
    labelled = read_labelled(paths, ReadOptions(), Tally())
    return replace(labelled, flows=labelled.flows.filter(~IS_EMPTY))


if __name__ == "__main__":
    try:
        build(Path(sys.argv[1])).save(SHIPPED)
    except FlowweirError as error:
        sys.exit(str(error))
