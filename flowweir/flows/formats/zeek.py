"""Zeek's conn log, as TSV or JSON, with or without labels."""

from collections.abc import Sequence

import polars as pl

from flowweir.flows.distinct import WORD, by_word
from flowweir.flows.format import Format, number, text, time
from flowweir.flows.labels import family_of, label_of
from flowweir.flows.protocols import ICMPV6, protocol_number
from flowweir.flows.table import STATE

_STATES = {
    **dict.fromkeys(("SF", "S1", "S2", "S3", "RSTO", "RSTR"), "established"),
    **dict.fromkeys(("S0", "SH", "RSTOS0"), "unanswered"),
    **dict.fromkeys(("OTH", "SHR", "RSTRH"), "other"),
    "REJ": "refused",
}
_state = WORD.str.to_uppercase().replace_strict(_STATES, default=None, return_dtype=STATE)
_label = label_of(pl.col("label"))
# Zeek calls both versions of ICMP "icmp".
_is_icmpv6 = pl.col("proto").is_in(["icmp", "ICMP"]) & pl.col("orig_h").str.contains(":", literal=True)
TRANSPORT = pl.when(_is_icmpv6).then(ICMPV6).otherwise(protocol_number(pl.col("proto")))


def _is_other_log(names: Sequence[str]) -> bool:
    marks = {"uid", "fuid", "uids", "_path", "host", "peer", "certificate.version", "note", "level", "mac"}
    return "ts" in names and not marks.isdisjoint(names)


ZEEK = Format(
    name="zeek",
    units="seconds and IP bytes",
    fields={
        "ts": time("ts"),
        "uid": text("uid"),
        "orig_h": text("id.orig_h", "src"),
        "orig_p": number("id.orig_p", "src_port"),
        "resp_h": text("id.resp_h", "dst"),
        "resp_p": number("id.resp_p", "dst_port"),
        "proto": text("proto"),
        "ip_proto": number("ip_proto"),
        "duration": number("duration"),
        "conn_state": text("conn_state"),
        "orig_pkts": number("orig_pkts"),
        "orig_ip_bytes": number("orig_ip_bytes"),
        "resp_pkts": number("resp_pkts"),
        "resp_ip_bytes": number("resp_ip_bytes"),
        "community_id": text("community_id"),
        "label": text("label"),
        "detailed_label": text("detailedlabel"),
    },
    required=("ts", "orig_h", "resp_h"),
    any_of=("conn_state", "orig_pkts", "orig_ip_bytes"),
    skips=_is_other_log,
    columns={
        "flow_id": pl.col("uid"),
        "start": pl.col("ts"),
        # Zeek leaves the duration unset when it is zero.
        "duration": pl.col("duration").fill_null(0.0),
        "src_ip": pl.col("orig_h"),
        "src_port": pl.col("orig_p"),
        "dst_ip": pl.col("resp_h"),
        "dst_port": pl.col("resp_p"),
        "proto": pl.col("ip_proto").fill_null(TRANSPORT),
        "bytes_fwd": pl.col("orig_ip_bytes"),
        "bytes_bwd": pl.col("resp_ip_bytes"),
        "packets_fwd": pl.col("orig_pkts"),
        "packets_bwd": pl.col("resp_pkts"),
        "state": by_word(pl.col("conn_state"), _state, STATE),
        "sampled": pl.lit(False),
        "community_id": pl.col("community_id"),
        "label": _label,
        "family": family_of(pl.col("detailed_label"), _label),
    },
)
