import struct
import subprocess
import sys
from contextlib import contextmanager
from socket import inet_aton

import polars as pl
import pytest

from flowweir.errors import FlowweirError
from flowweir.flows.packet_meter import ACK, FIN, RST, SYN, Meter
from flowweir.flows.packets import read_pcap
from flowweir.flows.table import SCHEMA
from tests.namespaces import require_namespaces
from tests.program import COMMAND, eventually, json_lines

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


def test_a_packet_with_an_impossible_time_spoils_no_other(tmp_path, caplog):
    content = pcap([(OUT, SYN), *HANDSHAKE])
    flows = flows_of(tmp_path, content[:24] + struct.pack("<i", -5) + content[28:])
    assert flows["state", "packets_fwd"].rows() == [("established", 2)]
    assert "damaged" in caplog.text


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


@pytest.fixture
def inside():
    """The prefix that runs a command in a new namespace, which has only its own loopback."""
    require_namespaces("ip", "nsenter", "setpriv")
    holder = ["unshare", "--net", "sh", "-c", "ip link set lo up && echo && exec cat"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield ["nsenter", f"--net=/proc/{process.pid}/ns/net"]


@contextmanager
def capturing(inside, folder, *arguments):
    with (folder / "flows").open("w") as flows, (folder / "log").open("w") as log:
        process = subprocess.Popen([*inside, *COMMAND, "capture", *arguments], stdout=flows, stderr=log)
    with process:
        try:
            eventually(lambda: "capturing on" in (folder / "log").read_text() or process.poll())
            yield process
        finally:
            process.kill()


def test_a_quiet_link_gives_its_flows_and_sigterm_gives_the_rest(inside, tmp_path):
    talk = (
        "from socket import *;"
        "socket(AF_INET, SOCK_DGRAM).sendto(bytes(100), ('127.0.0.1', 9));"
        "socket().connect_ex(('127.0.0.1', 9))"
    )
    with capturing(inside, tmp_path, "lo", "--filter", "not icmp") as process:
        subprocess.run([*inside, sys.executable, "-c", talk], check=True)
        eventually(lambda: (tmp_path / "flows").read_text().endswith("\n"))
        process.terminate()
        assert process.wait(60) == 0
    flows = json_lines(tmp_path / "flows")
    seen = [(flow["proto"], flow["state"], flow["bytes_fwd"]) for flow in flows]
    assert seen == [(6, "refused", 60), (17, "unanswered", 128)]
    assert flows[0]["flow_id"] != flows[1]["flow_id"]
    assert "from 3 packets" in (tmp_path / "log").read_text()  # It sent none of its own.


def test_capture_sends_arrow_batches_to_kafka(inside, tmp_path):
    serve = "from tests.mock_kafka import *; print((broker := MockKafka()).address, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([*inside, sys.executable, "-c", serve], **pipes) as broker:
        topic = "--kafka", broker.stdout.readline().strip(), "--topic", "flows"
        with capturing(
            inside, tmp_path, "lo", "--filter", "port 9", "--encoding", "arrow", *topic
        ) as process:
            knock = "import socket; socket.socket().connect_ex(('127.0.0.1', 9))"
            subprocess.run([*inside, sys.executable, "-c", knock], check=True)
            process.terminate()
            assert process.wait(60) == 0
        read = (
            "from flowweir import config, kafka; import sys;"
            f"(message,) = kafka.latest_messages(config.Config(kafka='{topic[1]}', topic='flows'), 9);"
            "sys.stdout.buffer.write(message.value())"
        )
        batch = pl.read_ipc_stream(subprocess.check_output([*inside, sys.executable, "-c", read]))
    assert batch["dst_port", "state"].rows() == [(9, "refused")]


def test_capture_says_so_when_its_interface_goes_away(inside, tmp_path):
    def ip(*arguments):
        subprocess.run([*inside, "ip", "link", *arguments], check=True)

    ip("add", "name", "wire", "up", "type", "veth", "peer", "name", "other")
    with capturing(inside, tmp_path, "wire") as process:
        ip("delete", "wire")
        assert process.wait(60) == 1
    assert "the interface went away" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("before", "arguments", "cause"),
    [
        ([], ["eth7"], "there is no interface eth7"),
        ([], ["lo", "--filter", "tcp and and"], "BPF filter"),
        ([], ["lo", "--topic", "flows"], "give --kafka"),
        ([], ["lo", "--encoding", "arrow"], "is for Kafka"),
        (["setpriv", "--bounding-set=-net_raw"], ["lo"], "needs root"),
    ],
)
def test_capture_names_what_is_wrong(inside, before, arguments, cause):
    command = [*inside, *before, *COMMAND, "capture", "--seconds", "1", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert cause in result.stderr
    assert "Traceback" not in result.stderr
