"""Synthetic labelled flows whose classes overlap, for fitting."""

import numpy as np
import polars as pl

from flowweir.flows.table import SCHEMA, SECOND
from tests.records import T

FAMILIES = ("exfiltration", "flood", "scan")


def synthetic_flows(rows, seed, slowness=1.0):
    """Half are benign. They start a minute apart, from 20 hosts."""
    random = np.random.default_rng(seed)
    kind = random.choice(4, rows, p=[0.5, 0.2, 0.15, 0.15])
    start = (T + 60 * np.arange(rows)) * SECOND
    duration = slowness * random.lognormal(np.array([0, 1, -1, -2])[kind], 0.6)
    given = {
        "flow_id": [f"f{at}" for at in range(rows)],
        "start": start,
        "end": start + (duration * SECOND).astype(np.int64),
        "duration": np.where(np.arange(rows) % 19, duration, np.nan),
        "src_ip": [f"192.0.2.{host}" for host in random.integers(1, 21, rows)],
        "src_port": random.integers(1024, 65536, rows),
        "dst_ip": [f"198.51.100.{host}" for host in random.integers(1, 6, rows)],
        "dst_port": random.choice([22, 80, 443], rows),
        "proto": np.full(rows, 6),
        "bytes_fwd": random.lognormal(np.array([6, 7.5, 7, 6.5])[kind], 0.5).round(),
        "bytes_bwd": random.lognormal(np.array([8, 7, 6.5, 6])[kind], 0.7).round(),
        "packets_fwd": random.integers(1, 9, rows),
        "packets_bwd": random.integers(1, 9, rows),
        "state": ["established"] * rows,
        "sampled": [False] * rows,
        "label": kind > 0,
        "family": [(None, *FAMILIES)[at] for at in kind],
    }
    return pl.DataFrame(given).fill_nan(None).cast(SCHEMA)


def write_unsw(path, flows):
    """In the layout of UNSW-NB15, with addresses and times, and a TTL that gives the label away."""
    flows.select(
        id=pl.int_range(pl.len()),
        srcip="src_ip",
        sport="src_port",
        dstip="dst_ip",
        dsport="dst_port",
        Stime=pl.col("start").dt.epoch("s"),
        proto=pl.lit("tcp"),
        service=pl.col("dst_port").replace_strict({22: "ssh", 80: "http", 443: "-"}),
        dur="duration",
        sbytes="bytes_fwd",
        dbytes="bytes_bwd",
        spkts="packets_fwd",
        dpkts="packets_bwd",
        sttl=pl.col("label").cast(pl.Int64) * 190 + 64,
        attack_cat="family",
        label="label",
    ).write_csv(path)
    return path
