"""Suricata's EVE log: its flow, netflow and alert events. The other kinds of event are skipped."""

import polars as pl

from flowweir.flows.format import Format, number, text, time, whole
from flowweir.flows.protocols import ports, protocol_number, without_ethernet
from flowweir.flows.states import state_of

_FLAGS = ("tcp_flags", "tcp_flags_ts", "tcp_flags_tc")
_event = pl.col("event_type").str.to_lowercase()
_is_flow, _is_alert = pl.col("event") == "flow", pl.col("event") == "alert"
_proto = pl.col("number")


def _by_event(
    flow: pl.Expr | None = None, alert: pl.Expr | None = None, half: pl.Expr | None = None
) -> pl.Expr:
    """An alert event also carries its flow's counts so far, which the flow event will repeat."""
    return (
        pl.when(_is_flow).then(flow).when(_is_alert).then(alert).when(pl.col("event") == "netflow").then(half)
    )


SURICATA = Format(
    name="suricata",
    units="frame bytes, less 14 a packet",
    fields={
        "timestamp": time("timestamp"),
        **{name: text(name) for name in ("event_type", "flow_id", "src_ip", "dest_ip", "proto")},
        **{name: whole(name) for name in ("src_port", "dest_port", "icmp_type", "icmp_code")},
        "community_id": text("community_id"),
        **{name: time(f"flow.{name}") for name in ("start", "end")},
        **{name: whole(f"flow.{name}") for name in ("pkts_toserver", "pkts_toclient")},
        **{name: whole(f"flow.{name}") for name in ("bytes_toserver", "bytes_toclient")},
        **{name: text(f"tcp.{name}") for name in _FLAGS},
        **{f"half_{name}": time(f"netflow.{name}") for name in ("start", "end")},
        **{f"half_{name}": whole(f"netflow.{name}") for name in ("pkts", "bytes")},
        "signature": text("alert.signature"),
        "severity": number("alert.severity"),
    },
    required=("timestamp", "event_type"),
    nested=True,
    derived={
        "event": _event,
        "number": protocol_number(pl.col("proto")),
        **{name: pl.col(name).str.to_integer(base=16, strict=False) for name in _FLAGS},
    },
    not_a_flow=~pl.col("event").is_in(["flow", "netflow", "alert"]),
    columns={
        "flow_id": _by_event(pl.col("flow_id")),
        # A flow event's `timestamp` is when it was logged, and its `age` is whole seconds.
        **{
            name: _by_event(pl.col(name), pl.col("timestamp"), pl.col(f"half_{name}"))
            for name in ("start", "end")
        },
        "src_ip": pl.col("src_ip"),
        "dst_ip": pl.col("dest_ip"),
        **ports(_proto, pl.col("src_port"), pl.col("dest_port"), pl.col("icmp_type"), pl.col("icmp_code")),
        "proto": _proto,
        "bytes_fwd": _by_event(
            without_ethernet(pl.col("bytes_toserver"), pl.col("pkts_toserver")),
            half=without_ethernet(pl.col("half_bytes"), pl.col("half_pkts")),
        ),
        "bytes_bwd": _by_event(without_ethernet(pl.col("bytes_toclient"), pl.col("pkts_toclient"))),
        "packets_fwd": _by_event(pl.col("pkts_toserver"), half=pl.col("half_pkts")),
        "packets_bwd": _by_event(pl.col("pkts_toclient")),
        "state": _by_event(
            state_of(_proto, pl.col("pkts_toclient") > 0, pl.col("tcp_flags_ts"), pl.col("tcp_flags_tc"))
        ),
        "sampled": pl.lit(False),
        "community_id": pl.col("community_id"),
        "one_way": _by_event(half=pl.lit(True)),
        "tcp_flags": pl.col("tcp_flags"),
        "detector": _by_event(alert=pl.lit("suricata")),
        "signature": _by_event(alert=pl.col("signature").fill_null("unnamed rule")),
        "priority": _by_event(alert=pl.col("severity").fill_null(3)),
    },
)
