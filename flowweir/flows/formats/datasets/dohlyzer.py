"""DoHLyzer's statistical CSV, which is also that of CIRA-CIC-DoHBrw-2020."""

import polars as pl

from flowweir.flows.format import Format, number, text, time
from flowweir.flows.labels import label_of
from flowweir.flows.protocols import TCP

DOH, NOT_DOH = "DoH", "NonDoH"
_ETHERNET_HEADER = 14

# Layer 1 names the protocol, which says nothing of attacks: it goes to `family` and leaves no label.
_protocol = (
    pl.col("label")
    .str.to_lowercase()
    .replace_strict({"doh": DOH, "nondoh": NOT_DOH, "non-doh": NOT_DOH}, default=None, return_dtype=pl.String)
)
_flag = (
    pl.col("doh")
    .str.to_lowercase()
    .replace_strict({"true": DOH, "false": NOT_DOH}, default=None, return_dtype=pl.String)
)
_label = pl.when(_protocol.is_null()).then(label_of(pl.col("label")))
# An estimate: the tool counts whole frames and no packets, so both directions lose the same share.
_ip_share = 1 - pl.when(pl.col("mean_frame") > _ETHERNET_HEADER).then(_ETHERNET_HEADER / pl.col("mean_frame"))

DOHLYZER = Format(
    name="dohlyzer",
    fields={
        "timestamp": time("TimeStamp"),
        "duration": number("Duration"),
        "src_ip": text("SourceIP"),
        "src_port": number("SourcePort"),
        "dst_ip": text("DestinationIP"),
        "dst_port": number("DestinationPort"),
        "sent": number("FlowBytesSent"),
        "received": number("FlowBytesReceived"),
        "mean_frame": number("PacketLengthMean"),
        "label": text("Label"),
        "doh": text("DoH"),
    },
    required=("duration", "sent", "received"),
    namespace="doh",
    not_own=frozenset(
        {"id", "unnamed0", "sourceip", "destinationip", "sourceport", "timestamp", "label", "doh"}
    ),
    columns={
        "start": pl.col("timestamp"),
        **{name: pl.col(name) for name in ("duration", "src_ip", "src_port", "dst_ip", "dst_port")},
        "proto": pl.lit(TCP),
        "bytes_fwd": (pl.col("sent") * _ip_share.fill_null(1)).round(),
        "bytes_bwd": (pl.col("received") * _ip_share.fill_null(1)).round(),
        "state": pl.when(pl.col("received") == 0).then(pl.lit("unanswered")).otherwise(pl.lit("established")),
        "sampled": pl.lit(False),
        "label": _label,
        "family": pl.when(_label.is_null()).then(_protocol.fill_null(_flag)),
    },
)
