"""Argus records as `ra` prints them, which CTU's data sets call binetflow."""

import polars as pl

from flowweir.flows.format import Format, number, text, time, whole
from flowweir.flows.labels import family_of, label_of
from flowweir.flows.protocols import ICMP, TCP, UDP, ports, protocol_number, without_ethernet
from flowweir.flows.states import flags_from_letters, state_of

_SMALLEST_FRAME = 42
_LARGEST_RESET = 74
_name = pl.col("proto").str.to_lowercase()
_proto = pl.when(_name.is_in(["rtp", "rtcp", "udt"])).then(UDP).otherwise(protocol_number(_name))
_is_not_ip = _name.is_in(["man", "arp", "rarp", "llc", "ipx/spx", "2054"]) | pl.col("src").str.contains(
    "^([0-9a-fA-F]{2}:){5}[0-9a-fA-F]{2}$"
)
_word = pl.col("state").str.to_uppercase()

# CTU's files give some counts only as totals.
_total, _total_bytes = pl.col("packets"), pl.col("bytes")
_is_silent = _word.str.contains("_$|^(INT|REQ)$") | (_total == 1)
_src_bytes = pl.coalesce("src_bytes", _total_bytes - pl.col("dst_bytes"), pl.when(_is_silent).then("bytes"))
_dst_bytes = pl.coalesce("dst_bytes", _total_bytes - _src_bytes)
_src_packets = pl.coalesce(
    "src_packets",
    _total - pl.col("dst_packets"),
    pl.when(_dst_bytes == 0).then(_total).when(_src_bytes == 0).then(0).when(_total == 2).then(1),
)
_DERIVED = {
    "number": _proto,
    "src_bytes": _src_bytes,
    "dst_bytes": _dst_bytes,
    "src_packets": _src_packets,
    "dst_packets": pl.coalesce("dst_packets", _total - _src_packets),
    "label": pl.col("label").str.replace("(?i)^flow=(from-)?", ""),
}


def _ip_bytes(side: str) -> pl.Expr:
    """Where the packets of each side are unknown, half of all the Ethernet headers come off each."""
    frames = pl.col(f"{side}_bytes")
    guess = pl.min_horizontal((_total / 2).floor(), frames // _SMALLEST_FRAME)
    return without_ethernet(frames, pl.col(f"{side}_packets").fill_null(guess))


_number = pl.col("number")
_answered = pl.coalesce(pl.col("dst_packets") > 0, pl.col("dst_bytes") > 0, _word.str.contains("_.|^CON$"))
_sides = _word.str.extract_groups("^([A-Z]*)_([A-Z]*)$").struct
_only_resets = (pl.col("src_packets") == pl.col("dst_packets")) & (
    pl.col("dst_bytes") <= _LARGEST_RESET * pl.col("dst_packets")
)
# For ICMP over IPv4, the source port is the code and the type as two bytes.
_sport, _dport = pl.col("sport"), pl.col("dport")
_icmp_type = pl.when(_number == ICMP).then(_sport % 256).otherwise(_sport)
_icmp_code = pl.when(_number == ICMP).then(_sport // 256).otherwise(_dport)
# CTU vouches only for flows from a known host, not for those to it or those that it only describes.
_label = pl.when(~pl.col("label").str.contains("(?i)^(to|tcp|udp)-")).then(label_of(pl.col("label")))

ARGUS = Format(
    name="argus",
    units="seconds; frame bytes, less 14 a packet",
    fields={
        "start": time("StartTime"),
        "end": time("LastTime"),
        "duration": number("Dur"),
        "proto": text("Proto"),
        "src": text("SrcAddr"),
        "sport": whole("Sport"),
        "dst": text("DstAddr"),
        "dport": whole("Dport"),
        "state": text("State"),
        "packets": whole("TotPkts"),
        "bytes": whole("TotBytes"),
        "src_packets": whole("SrcPkts"),
        "dst_packets": whole("DstPkts"),
        "src_bytes": whole("SrcBytes"),
        "dst_bytes": whole("DstBytes"),
        "label": text("Label"),
    },
    required=("start", "src", "dst", "proto"),
    any_of=("bytes", "src_bytes"),
    derived=_DERIVED,
    not_a_flow=_is_not_ip,
    columns={
        **{name: pl.col(name) for name in ("start", "end", "duration")},
        "src_ip": pl.col("src"),
        "dst_ip": pl.col("dst"),
        **ports(_number, _sport, _dport, _icmp_type, _icmp_code),
        "proto": _number,
        "bytes_fwd": _ip_bytes("src"),
        "bytes_bwd": _ip_bytes("dst"),
        "packets_fwd": pl.col("src_packets"),
        "packets_bwd": pl.col("dst_packets"),
        "state": pl.when((_number == TCP) & (_word == "RST") & _only_resets)
        .then(pl.lit("refused"))
        .otherwise(
            state_of(_number, _answered, flags_from_letters(_sides[0]), flags_from_letters(_sides[1]))
        ),
        "sampled": pl.lit(False),
        "label": _label,
        "family": family_of(pl.col("label").str.replace(r"-V\d+.*", ""), _label),
    },
)
