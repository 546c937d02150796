"""goflow2's JSON, versions 1 and 2: one-way NetFlow, IPFIX and sFlow records."""

import polars as pl

from flowweir.flows.format import Format, number, text, whole
from flowweir.flows.protocols import ports, protocol_number, without_ethernet

_proto = pl.col("number")
_rate = pl.col("sampling_rate").fill_null(1).clip(1)  # 0 means that the exporter has not said.
_is_sflow = pl.col("type").str.contains("(?i)^(sflow|1$)")
_packed_icmp = pl.col("dst_port")  # NetFlow 5 and 9 put the type and the code here.


def _microseconds(name: str) -> pl.Expr:
    """An exporter that gives no times leaves them 0."""
    scales = {f"{name}_ns": 1e-3, f"{name}_ms": 1e3, name: 1e6, "received_ns": 1e-3, "received": 1e6}
    return pl.coalesce(pl.when(pl.col(n) > 0).then(pl.col(n) * scale) for n, scale in scales.items()).round()


GOFLOW2 = Format(
    name="goflow2",
    units="IP bytes (frames for sFlow) times the sampling rate, one direction to a record",
    fields={
        **{
            f"{name}{unit}": whole(f"time_flow_{name}{unit}")
            for name in ("start", "end")
            for unit in ("_ns", "_ms", "")
        },
        **{name: whole(f"time_{name}") for name in ("received_ns", "received")},
        **{name: text(name) for name in ("type", "src_addr", "dst_addr", "proto")},
        **{name: whole(name) for name in ("src_port", "dst_port", "icmp_type", "icmp_code")},
        **{name: whole(name) for name in ("bytes", "packets", "sampling_rate")},
        "tcp_flags": number("tcp_flags"),
    },
    required=("src_addr", "dst_addr", "bytes"),
    any_of=("start_ns", "start", "received_ns", "received"),
    derived={"number": protocol_number(pl.col("proto"))},
    # sFlow also samples frames that hold no IP packet.
    not_a_flow=pl.col("src_addr").is_null() & pl.col("dst_addr").is_null(),
    columns={
        "start": _microseconds("start"),
        "end": _microseconds("end"),
        "src_ip": pl.col("src_addr"),
        "dst_ip": pl.col("dst_addr"),
        **ports(
            _proto,
            pl.col("src_port"),
            pl.col("dst_port"),
            pl.max_horizontal("icmp_type", _packed_icmp // 256),
            pl.max_horizontal("icmp_code", _packed_icmp % 256),
        ),
        "proto": _proto,
        "bytes_fwd": _rate
        * pl.when(_is_sflow).then(without_ethernet(pl.col("bytes"), pl.col("packets"))).otherwise("bytes"),
        "packets_fwd": _rate * pl.col("packets"),
        "sampled": _rate > 1,
        "one_way": pl.lit(True),
        "tcp_flags": pl.col("tcp_flags"),
    },
)
