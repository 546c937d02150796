"""nfdump's CSV, old and new, and its JSON. Records are one-way unless `-b` has joined them."""

import polars as pl

from flowweir.flows.format import Format, number, text, time, whole
from flowweir.flows.protocols import ports, protocol_number
from flowweir.flows.states import flags_from_letters

_proto, _dst_port = pl.col("number"), pl.col("dst_port")
_is_two_way = pl.col("out_packets") > 0

NFDUMP = Format(
    name="nfdump",
    units="seconds and IP bytes, one direction to a record",
    fields={
        "first": time("first", "t_first", "ts", "firstSeen"),
        "last": time("last", "t_last", "te", "lastSeen"),
        "duration": number("duration", "td"),
        "src": text("src4_addr", "sa", "srcAddr"),
        "dst": text("dst4_addr", "da", "dstAddr"),
        "src6": text("src6_addr"),
        "dst6": text("dst6_addr"),
        "src_port": whole("src_port", "sp"),
        "dst_port": whole("dst_port", "dp"),
        **{name: whole(name) for name in ("icmp_type", "icmp_code")},
        "proto": text("proto", "pr"),
        "flags": text("tcp_flags", "flg", "flags"),
        "in_packets": whole("in_packets", "ipkt", "packets"),
        "in_bytes": whole("in_bytes", "ibyt", "bytes"),
        "out_packets": whole("out_packets", "opkt"),
        "out_bytes": whole("out_bytes", "obyt"),
        "sampled": number("sampled"),
    },
    required=("first", "in_packets", "in_bytes"),
    writes_dates=True,
    any_of=("src", "src6"),
    trailer=r'Summary|No matching flows|flows\W+bytes|(\d+"?[,;\t|]"?){5}\d+\W*$',
    derived={"number": protocol_number(pl.col("proto"))},
    columns={
        "start": pl.col("first"),
        # The CSV's times may be whole seconds, but its duration has milliseconds.
        "end": pl.when(pl.col("duration").is_null()).then("last"),
        "duration": pl.col("duration"),
        "src_ip": pl.coalesce("src", "src6"),
        "dst_ip": pl.coalesce("dst", "dst6"),
        **ports(
            _proto,
            pl.col("src_port"),
            _dst_port,
            pl.coalesce("icmp_type", _dst_port // 256),
            pl.coalesce("icmp_code", _dst_port % 256),
        ),
        "proto": _proto,
        "bytes_fwd": pl.col("in_bytes"),
        "bytes_bwd": pl.col("out_bytes"),
        "packets_fwd": pl.col("in_packets"),
        "packets_bwd": pl.col("out_packets"),
        "state": pl.when(_is_two_way).then(pl.lit("established")),
        # The collector has already scaled the counts.
        "sampled": pl.col("sampled") > 0,
        "one_way": pl.when(~_is_two_way.fill_null(False)).then(True),
        "tcp_flags": flags_from_letters(pl.col("flags")),
    },
)
