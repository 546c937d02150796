"""CICFlowMeter's CSV, which is also CICIDS2017's, and that of its Python port."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from flowweir.flows.format import Format, number, text, time, whole
from flowweir.flows.labels import family_of, label_of
from flowweir.flows.protocols import TCP, without_ethernet

_written_label = pl.col("label")
# The relabelled release counts attacks that carried no payload as benign.
_label = pl.when(_written_label.str.contains("(?i)- attempted$")).then(0).otherwise(label_of(_written_label))
_proto = pl.col("protocol")


def _ip_bytes(side: str) -> pl.Expr:
    """An estimate: the tool counts payload and transport headers, and its header sums can overflow."""
    packets, headers = pl.col(f"{side}_packets"), pl.col(f"{side}_headers")
    transport = pl.when(headers.is_between(0, 60 * packets)).then(headers).otherwise(20 * packets)
    ip_header = pl.when(pl.col("src_ip").str.contains(":", literal=True)).then(40).otherwise(20)
    payload = pl.col(f"{side}_length")
    return pl.when(payload >= 0).then(payload + transport + ip_header * packets)


def _state(has_payload: pl.Expr) -> pl.Expr:
    return (
        pl.when(pl.col("bwd_packets") == 0)
        .then(pl.lit("unanswered"))
        .when(has_payload)
        .then(pl.lit("established"))
        .when((_proto == TCP) & (pl.col("resets") > 0) & (pl.col("fwd_packets") <= pl.col("bwd_packets")))
        .then(pl.lit("refused"))
        .otherwise(pl.lit("other"))
    )


JAVA = Format(
    name="cicflowmeter",
    units="microseconds; payload bytes, plus estimated headers",
    fields={
        "timestamp": time("Timestamp"),
        "duration": whole("Flow Duration"),
        "src_ip": text("Src IP", "Source IP"),
        "src_port": number("Src Port", "Source Port"),
        "dst_ip": text("Dst IP", "Destination IP"),
        "dst_port": number("Dst Port", "Destination Port"),
        "protocol": number("Protocol"),
        "fwd_packets": number("Total Fwd Packets", "Total Fwd Packet", "Tot Fwd Pkts"),
        "bwd_packets": number("Total Backward Packets", "Total Bwd packets", "Tot Bwd Pkts"),
        "fwd_length": whole(
            "Total Length of Fwd Packets",
            "Total Length of Fwd Packet",
            "TotLen Fwd Pkts",
            "Fwd Packets Length Total",
        ),
        "bwd_length": whole(
            "Total Length of Bwd Packets",
            "Total Length of Bwd Packet",
            "TotLen Bwd Pkts",
            "Bwd Packets Length Total",
        ),
        "fwd_headers": whole("Fwd Header Length", "Fwd Header Len"),
        "bwd_headers": whole("Bwd Header Length", "Bwd Header Len"),
        "resets": number("RST Flag Count", "RST Flag Cnt"),
        "label": text("Label"),
    },
    required=("duration", "fwd_packets", "bwd_packets", "fwd_length", "bwd_length"),
    day_first=True,
    writes_dates=True,
    namespace="cic",
    not_own=frozenset(
        {"id", "unnamed0", "flowid", "timestamp", "label", "attemptedcategory", "fwdheaderlength1"}
        | {"srcip", "sourceip", "dstip", "destinationip", "srcport", "sourceport"}
    ),
    columns={
        "start": pl.col("timestamp"),
        "duration": pl.col("duration") / 1e6,
        "src_ip": pl.col("src_ip"),
        "src_port": pl.col("src_port"),
        "dst_ip": pl.col("dst_ip"),
        "dst_port": pl.col("dst_port"),
        "proto": _proto,
        "bytes_fwd": _ip_bytes("fwd"),
        "bytes_bwd": _ip_bytes("bwd"),
        "packets_fwd": pl.col("fwd_packets"),
        "packets_bwd": pl.col("bwd_packets"),
        "state": _state(pl.col("fwd_length") + pl.col("bwd_length") > 0),
        "sampled": pl.lit(False),
        "label": _label,
        # Copies of CICIDS2017 garble the dash in "Web Attack - XSS" in several ways.
        "family": family_of(_written_label.str.replace_all("[\x96\u2013\ufffd]|\xef\xbf\xbd", "-"), _label),
    },
)


def _is_python_port(names: Sequence[str]) -> bool:
    written = {name.strip().lower() for name in names}
    return {"src_ip", "totlen_fwd_pkts"} <= written and "flow_id" not in written


# The port has written both seconds and microseconds under one header; its rate is always per second.
_packets = pl.col("fwd_packets") + pl.col("bwd_packets")
_in_microseconds = pl.col("duration") * pl.col("packet_rate") > 1000 * _packets

PYTHON_PORT = replace(
    JAVA,
    name="cicflowmeter-python",
    units="seconds or microseconds, by its rate column; frame bytes, less 14 a packet",
    fields={**JAVA.fields, "duration": number("flow_duration"), "packet_rate": number("flow_pkts_s")},
    required=(*JAVA.required, "packet_rate"),
    accepts=_is_python_port,
    namespace="pycic",
    columns={
        **JAVA.columns,
        "duration": pl.col("duration") / pl.when(_in_microseconds).then(1e6).otherwise(1),
        "bytes_fwd": without_ethernet(pl.col("fwd_length"), pl.col("fwd_packets")),
        "bytes_bwd": without_ethernet(pl.col("bwd_length"), pl.col("bwd_packets")),
        "state": _state((_proto != TCP) | (_packets > 2)),
    },
)
