"""Argus records as `ra` prints them, which CTU's data sets call binetflow."""

import polars as pl

from flowweir.flows.format import Format, number, text, time, whole
from flowweir.flows.labels import family_of, label_of
from flowweir.flows.protocols import ICMP, TCP, UDP, ports, protocol_number, without_ethernet
from flowweir.flows.states import flags_from_letters, state, state_of

_SMALLEST_FRAME = 42
_LARGEST_RESET = 74
_name, _word, _number = pl.col("proto"), pl.col("state"), pl.col("number")
_is_not_ip = _name.is_in(["man", "arp", "rarp", "llc", "ipx/spx", "2054"]) | pl.col("src").str.contains(
    "^([0-9a-fA-F]{2}:){5}[0-9a-fA-F]{2}$"
)
# CTU's files give some counts only as totals.
_total, _total_bytes = pl.col("packets"), pl.col("bytes")
_is_silent = _word.str.contains("(?i)_$|^(INT|REQ)$") | (_total == 1)
_evident_packets = (
    pl.when(pl.col("dst_bytes") == 0)
    .then(_total)
    .when(pl.col("src_bytes") == 0)
    .then(0)
    .when(_total == 2)
    .then(1)
)
_DERIVED = {
    "proto": _name.str.to_lowercase(),
    "number": pl.when(_name.is_in(["rtp", "rtcp", "udt"])).then(UDP).otherwise(protocol_number(_name)),
    "src_bytes": pl.coalesce(
        "src_bytes", _total_bytes - pl.col("dst_bytes"), pl.when(_is_silent).then("bytes")
    ),
    "dst_bytes": pl.coalesce("dst_bytes", _total_bytes - pl.col("src_bytes")),
    "src_packets": pl.coalesce("src_packets", _total - pl.col("dst_packets"), _evident_packets),
    "dst_packets": pl.coalesce("dst_packets", _total - pl.col("src_packets")),
    "answered": pl.coalesce(
        pl.col("dst_packets") > 0, pl.col("dst_bytes") > 0, _word.str.contains("(?i)_.|^CON$")
    ),
    # With `ra -Z b` the state is each side's TCP flags, as in S_RA.
    "src_flags": flags_from_letters(_word, after=".*_"),
    "dst_flags": flags_from_letters(_word, before="_.*"),
    "label": pl.col("label").str.replace("(?i)^flow=(from-)?", ""),
}


def _ip_bytes(side: str) -> pl.Expr:
    """Where the packets of each side are unknown, half of all the Ethernet headers come off each."""
    frames = pl.col(f"{side}_bytes")
    guess = pl.min_horizontal((_total / 2).floor(), frames // _SMALLEST_FRAME)
    return without_ethernet(frames, pl.col(f"{side}_packets").fill_null(guess))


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
        "state": pl.when((_number == TCP) & _word.is_in(["RST", "rst"]) & _only_resets)
        .then(state("refused"))
        .otherwise(state_of(_number, pl.col("answered"), pl.col("src_flags"), pl.col("dst_flags"))),
        "sampled": pl.lit(False),
        "label": _label,
        "family": family_of(pl.col("label").str.replace(r"-V\d+.*", ""), _label),
    },
)
