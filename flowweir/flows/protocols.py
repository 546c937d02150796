"""IANA protocol numbers by the names that sensors write."""

import polars as pl

ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58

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


def protocol_number(written: pl.Expr) -> pl.Expr:
    """A name or a number as a number; null for what is not an IP protocol."""
    by_name = written.str.to_lowercase().replace_strict(NUMBERS, default=None, return_dtype=pl.Float64)
    return by_name.fill_null(written.cast(pl.Float64, strict=False))
