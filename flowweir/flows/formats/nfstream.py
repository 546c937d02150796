"""NFStream's flows in its default accounting mode, which counts whole frames."""

import polars as pl

from flowweir.flows.format import Format, text, whole
from flowweir.flows.labels import family_of, label_of
from flowweir.flows.protocols import without_ethernet
from flowweir.flows.states import RST, SYN, state_of

_SIDES = ("src2dst", "dst2src")
_label = label_of(pl.col("label"))


def _flags(side: str) -> pl.Expr:
    """Only `statistical_analysis` counts flags. The lowest bit says that they were counted."""
    return 1 + SYN * (pl.col(f"{side}_syn_packets") > 0) + RST * (pl.col(f"{side}_rst_packets") > 0)


NFSTREAM = Format(
    name="nfstream",
    units="milliseconds; frame bytes (accounting mode 0 is assumed), less 14 a packet",
    fields={
        # Read as numbers, since the milliseconds of a capture from 1970 would pass for seconds.
        **{name: whole(f"bidirectional_{name}_seen_ms") for name in ("first", "last")},
        **{name: text(name) for name in ("src_ip", "dst_ip", "label")},
        **{name: whole(name) for name in ("src_port", "dst_port", "protocol")},
        **{
            f"{side}_{count}": whole(f"{side}_{count}")
            for side in _SIDES
            for count in ("packets", "bytes", "syn_packets", "rst_packets")
        },
    },
    required=("first", "src_ip", "dst_ip", "src2dst_packets", "src2dst_bytes"),
    hints=("bidirectional_packets", "bidirectional_bytes"),
    columns={
        "start": pl.col("first") * 1000,
        "end": pl.col("last") * 1000,
        **{name: pl.col(name) for name in ("src_ip", "src_port", "dst_ip", "dst_port")},
        "proto": pl.col("protocol"),
        "bytes_fwd": without_ethernet(pl.col("src2dst_bytes"), pl.col("src2dst_packets")),
        "bytes_bwd": without_ethernet(pl.col("dst2src_bytes"), pl.col("dst2src_packets")),
        "packets_fwd": pl.col("src2dst_packets"),
        "packets_bwd": pl.col("dst2src_packets"),
        "state": state_of(pl.col("protocol"), pl.col("dst2src_packets") > 0, *map(_flags, _SIDES)),
        "sampled": pl.lit(False),
        "label": _label,
        "family": family_of(pl.col("label"), _label),
    },
)
