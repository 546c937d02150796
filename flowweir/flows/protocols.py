"""IANA protocol numbers by the names that sensors write, and what differs between protocols."""

import polars as pl

from flowweir.flows.distinct import WORD, by_word

ICMP, TCP, UDP, ICMPV6, SCTP = 1, 6, 17, 58, 132
# Each request's type, and its reply's.
ICMP_EXCHANGES = {
    ICMP: {8: 0, 10: 9, 13: 14, 15: 16, 17: 18},
    ICMPV6: {128: 129, 130: 131, 133: 134, 135: 136, 139: 140, 144: 145},
}
_ETHERNET_HEADER = 14

# Position is the number. Alternative spellings, such as Argus's, follow a slash; "-" has no single name.
_NAMES = """
hopopt/ip icmp igmp ggp ipv4/ipnip st/st2 tcp cbt egp igp bbn-rcc-mon/bbn-rcc nvp-ii/nvp pup argus emcon xnet
chaos udp mux dcn-meas/dcn hmp prm xns-idp trunk-1 trunk-2 leaf-1 leaf-2 rdp irtp iso-tp4 netblt mfe-nsp
merit-inp dccp/sep 3pc idpr xtp ddp idpr-cmtp tp++ il ipv6 sdrp ipv6-route ipv6-frag idrp rsvp gre dsr/mhrp
bna esp ah i-nlsp swipe narp mobile tlsp skip ipv6-icmp/icmpv6/icmp6 ipv6-nonxt/ipv6-no ipv6-opts - cftp -
sat-expak kryptolan rvd ippc - sat-mon visa ipcv cpnx cphb wsn pvp br-sat-mon sun-nd wb-mon wb-expak iso-ip
vmtp secure-vmtp vines ttp nsfnet-igp dgp tcf eigrp ospfigp/ospf sprite-rpc larp mtp ax.25 ipip micp
scc-sp/sccopmce etherip encap pri-enc gmtp ifmp pnni pim aris scps qnx a/n ipcomp snp compaq-peer
ipx-in-ip/ipx-n-ip vrrp pgm - l2tp ddx iatp stp srp uti smp sm ptp isis fire crtp crudp sscopmce iplt sps
pipe sctp fc rsvp-e2e-ignore mobility-header udplite mpls-in-ip manet hip shim6 wesp rohc
"""
NUMBERS = {
    name: number
    for number, names in enumerate(_NAMES.split())
    for name in ([names] if names == "a/n" else names.split("/"))
    if name != "-"
}


_BY_NAME = (
    WORD.str.to_lowercase()
    .str.strip_suffix(".")
    .replace_strict(NUMBERS, default=None, return_dtype=pl.Float64)
)


def protocol_number(written: pl.Expr) -> pl.Expr:
    """A name or a number as a number; null for what is not an IP protocol."""
    return by_word(written, _BY_NAME.fill_null(WORD.cast(pl.Float64, strict=False)), pl.Float64())


def without_ethernet(frame_bytes: pl.Expr, packets: pl.Expr) -> pl.Expr:
    return frame_bytes - _ETHERNET_HEADER * packets


def icmp_counterpart(proto: pl.Expr, kind: pl.Expr) -> pl.Expr:
    """The reply's type for a request's and the reverse; null for other messages and other protocols."""
    types = {256 * number + a: b for number, pairs in ICMP_EXCHANGES.items() for a, b in pairs.items()}
    types |= {256 * number + b: a for number, pairs in ICMP_EXCHANGES.items() for a, b in pairs.items()}
    return _icmp_key(proto, kind).replace_strict(types, default=None, return_dtype=pl.Int64)


def is_icmp_request(proto: pl.Expr, kind: pl.Expr) -> pl.Expr:
    requests = [256 * number + request for number, pairs in ICMP_EXCHANGES.items() for request in pairs]
    return _icmp_key(proto, kind).is_in(requests)


def _icmp_key(proto: pl.Expr, kind: pl.Expr) -> pl.Expr:
    return 256 * proto.cast(pl.UInt8, strict=False).cast(pl.Int64) + kind.cast(pl.UInt8, strict=False)


def is_icmp(proto: pl.Expr) -> pl.Expr:
    return (proto == ICMP) | (proto == ICMPV6)


def ports(proto: pl.Expr, src: pl.Expr, dst: pl.Expr, kind: pl.Expr, code: pl.Expr) -> dict[str, pl.Expr]:
    """ICMP has its type as the source port, and its counterpart or else its code as the other, as in Zeek."""
    icmp_port = icmp_counterpart(proto, kind).fill_null(code)
    return {
        "src_port": pl.when(is_icmp(proto)).then(kind).otherwise(src),
        "dst_port": pl.when(is_icmp(proto)).then(icmp_port).otherwise(dst),
    }
