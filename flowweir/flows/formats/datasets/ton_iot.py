"""ToN-IoT's network files: Zeek's conn, DNS, TLS and HTTP fields under other names."""

import polars as pl

from flowweir.flows.format import Format, number, text, time
from flowweir.flows.formats.zeek import ZEEK
from flowweir.flows.labels import family_of, label_of
from flowweir.flows.protocols import protocol_number

_TEXT = """
proto service conn_state dns_query dns_aa dns_rd dns_ra dns_rejected ssl_version ssl_cipher ssl_resumed
ssl_established ssl_subject ssl_issuer http_method http_uri http_referrer http_version http_user_agent
http_orig_mime_types http_resp_mime_types weird_name weird_addl weird_notice
"""
_COUNTS = {
    "bytes_fwd": "src_ip_bytes",
    "bytes_bwd": "dst_ip_bytes",
    "packets_fwd": "src_pkts",
    "packets_bwd": "dst_pkts",
}
_label = label_of(pl.col("label")).fill_null(label_of(pl.col("type")))

TON_IOT = Format(
    name="ton-iot",
    fields={
        "ts": time("ts"),
        **{name: text(name) for name in ("src_ip", "dst_ip", "proto", "conn_state", "label", "type")},
        **{name: number(name) for name in ("src_port", "dst_port", "duration", *_COUNTS.values())},
    },
    required=("duration", *_COUNTS.values()),
    namespace="ton",
    not_own=frozenset({"id", "uid", "unnamed0", "ts", "srcip", "srcport", "dstip", "label", "type"}),
    own_text=frozenset(_TEXT.split()),
    columns={
        "start": pl.col("ts"),
        **{name: pl.col(name) for name in ("duration", "src_ip", "src_port", "dst_ip", "dst_port")},
        **{name: pl.col(field) for name, field in _COUNTS.items()},
        "proto": protocol_number(pl.col("proto")),
        "state": ZEEK.columns["state"],
        "sampled": pl.lit(False),
        "label": _label,
        "family": family_of(pl.col("type"), _label),
    },
)
