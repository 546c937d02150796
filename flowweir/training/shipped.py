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
from flowweir.training.datasets import read_labelled
from flowweir.training.fit import fit

# UNSW-NB15 and ToN-IoT are left out: their terms allow academic use only.
NETWORKS = {
    "CICIDS2017": "datasets/cicids2017_improved/*.csv*",
    "CTU-Normal": "sensors/zeek_labelled/ctu_normal*",
    "CTU-SME-11": "sensors/zeek_labelled/ctu_sme11*",
    "IoT-23": "sensors/zeek_labelled/iot23*",
}


def build(data: Path, without: str | None = None) -> Bundle:
    """Each network's benign flows and its attacks weigh the same. `without` leaves one network out."""
    tables, files = [], []
    for network, pattern in NETWORKS.items():
        if network == without:
            continue
        if not (paths := sorted(data.glob(pattern))):
            raise FlowweirError(f"no file of {network} matches {data / pattern}")
        labelled = read_labelled(paths, ReadOptions(), Tally())
        tables.append(labelled.flows.filter(~IS_EMPTY))
        files += [{**file, "network": network} for file in labelled.files]
    groups = np.repeat(np.arange(len(tables)), [table.height for table in tables])
    bundle = fit(pl.concat(tables), "shipped", groups=groups).bundle
    return replace(bundle, ignores_empty_flows=True, provenance={**bundle.provenance, "files": files})


if __name__ == "__main__":
    try:
        build(Path(sys.argv[1])).save(SHIPPED)
    except FlowweirError as error:
        sys.exit(str(error))
