import struct
from socket import inet_aton

import polars as pl
import pytest

from flowweir.errors import FlowweirError
from flowweir.flows.packet_meter import ACK, FIN, RST, SYN, Meter
from flowweir.flows.packets import read_pcap
from flowweir.flows.table import SCHEMA

CLIENT, SERVER = (inet_aton("10.0.0.5"), 40000), (inet_aton("10.0.0.9"), 80)
OUT, BACK = (CLIENT, SERVER), (SERVER, CLIENT)
HANDSHAKE = [(OUT, SYN), (BACK, SYN | ACK), (OUT, ACK)]
GOODBYE = [(OUT, FIN | ACK), (BACK, FIN | ACK), (OUT, ACK)]


def pcap(packets, link_type=1):
    """TCP packets of 40 bytes at the IP layer, a millisecond apart."""
    parts = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, link_type)]
    for number, ((sender, receiver), flags) in enumerate(packets):
        ip = struct.pack("!BBHIBBH4s4s", 0x45, 0, 40, 0, 64, 6, 0, sender[0], receiver[0])
        tcp = struct.pack("!HHIIBBHI", sender[1], receiver[1], 0, 0, 0x50, flags, 1024, 0)
        parts += [struct.pack("<IIII", 1_700_000_000, number * 1000, 54, 54), bytes(12), b"\x08\0", ip, tcp]
    return b"".join(parts)


def flows_of(tmp_path, content):
    (tmp_path / "a.pcap").write_bytes(content)
    return pl.concat([pl.DataFrame(schema=SCHEMA), *read_pcap(tmp_path / "a.pcap")])


def test_a_real_pcap_gives_ip_bytes_and_loses_no_packet(data):
    flows = pl.concat(read_pcap(data / "sensors/pcap/wikipedia.pcap"))
    assert flows.schema == SCHEMA
    flow = flows.filter(src_ip="141.142.220.118", src_port=49998, dst_ip="208.80.152.3", dst_port=80)
    assert flow["bytes_fwd", "bytes_bwd", "packets_fwd", "packets_bwd"].rows() == [(1450, 950, 6, 4)]
    assert flow["duration", "state"].rows() == [(0.216, "established")]
    assert (flows["packets_fwd"] + flows["packets_bwd"]).sum() == 126
    assert "ff02::fb" in flows["dst_ip"]


@pytest.mark.parametrize(
    ("packets", "expected"),
    [
        (HANDSHAKE + GOODBYE, [("established", 4, 2)]),
        ((HANDSHAKE + GOODBYE) * 2, [("established", 4, 2)] * 2),
        ([(OUT, SYN), (BACK, RST | ACK)], [("refused", 1, 1)]),
        ([(OUT, SYN), (OUT, SYN)], [("unanswered", 2, 0)]),
        ([(OUT, SYN), (OUT, ACK)], [("other", 2, 0)]),
        ([(BACK, ACK), (BACK, ACK), (OUT, ACK)], [("other", 1, 2)]),
    ],
)
def test_flags_give_the_state_and_the_client(tmp_path, packets, expected):
    flows = flows_of(tmp_path, pcap(packets))
    assert flows["state", "packets_fwd", "packets_bwd"].rows() == expected
    assert set(flows["src_ip", "dst_port"].rows()) == {("10.0.0.5", 80)}


def test_a_cut_pcap_gives_what_it_holds_and_a_warning(tmp_path, caplog):
    assert flows_of(tmp_path, pcap(HANDSHAKE)[:-10])["bytes_fwd", "bytes_bwd"].rows() == [(40, 40)]
    assert "cut short" in caplog.text
    assert flows_of(tmp_path, pcap([])).is_empty()


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"not a capture at all", "unknown file format"), (pcap(HANDSHAKE, 276), "link type")],
)
def test_an_unreadable_pcap_names_the_cause(tmp_path, content, cause):
    with pytest.raises(FlowweirError, match=cause):
        flows_of(tmp_path, content)


@pytest.mark.parametrize(
    ("packets", "seconds"), [(HANDSHAKE + GOODBYE, 1), ([(OUT, SYN)], 5), (HANDSHAKE, 300)]
)
def test_a_flow_waits_only_as_long_as_it_may_go_on(packets, seconds):
    meter = Meter()
    for ends, flags in packets:
        meter.add(0, *ends, 6, 40, flags)
    meter.expire(seconds * 1000 - 1)
    assert not meter.finished
    meter.expire(seconds * 1000)
    assert len(meter.finished) == 1


def test_an_endless_connection_is_reported_in_pieces_that_keep_its_direction():
    meter = Meter()
    for ends, flags in HANDSHAKE:
        meter.add(0, *ends, 6, 40, flags)
    for minute in range(1, 70):
        meter.add(minute * 60_000, *BACK, 6, 1000, ACK)
    meter.flush()
    assert [(row.src_ip, row.state) for row in meter.finished] == [("10.0.0.5", "established")] * 3
    assert sum(row.bytes_bwd for row in meter.finished) == 69_040


def test_a_flood_fills_the_table_without_losing_a_flow_or_cutting_a_connection():
    meter = Meter(capacity=100)
    for ends, flags in HANDSHAKE:
        meter.add(0, *ends, 6, 40, flags)
    for port in range(1000):
        meter.add(1, (CLIENT[0], port), SERVER, 6, 40, SYN)
    assert meter.evicted == len(meter.finished) == 901
    assert {row.state for row in meter.finished} == {"unanswered"}
