import json

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowweir import archive
from flowweir.flows import stitching
from flowweir.flows.files import Tally, read_all
from flowweir.flows.stitching import Stitcher
from flowweir.flows.table import concat
from tests.records import A, B, T, conn, table, write_json

SYN, RESET, ALL, ACK = 2, 20, 27, 16


def half(ports, flags=0, time=0.0, proto="TCP", back=False, size=600, **changes):
    """A goflow2 record from A's port to B's, or back."""
    ends = list(zip((A, B), ports, strict=True))[:: -1 if back else 1]
    start = round((T + time) * 1e9)
    return {
        **{"type": "IPFIX", "time_flow_start_ns": start, "time_flow_end_ns": start, "sampling_rate": 0},
        **{"src_addr": ends[0][0], "src_port": ends[0][1], "dst_addr": ends[1][0], "dst_port": ends[1][1]},
        **{"proto": proto, "tcp_flags": flags, "bytes": size, "packets": 1, **changes},
    }


@pytest.fixture
def read(tmp_path):
    return lambda records, tally=None: read_all([write_json(tmp_path / "flows", records)], tally=tally)


@pytest.mark.parametrize(
    ("ports", "proto", "flags", "reply_delay", "state"),
    [
        ((40000, 80), "TCP", (ALL, ALL), 0, "established"),
        ((20, 40000), "TCP", (ALL, ALL), 0.01, "established"),
        ((53, 40000), "TCP", (SYN, RESET), 0, "refused"),
        ((40000, 8080), "TCP", (ACK, ACK), -0.5, "other"),
        ((40000, 53), "UDP", (0, 0), -0.5, "established"),
        ((5000, 6000), "UDP", (0, 0), 0.01, "established"),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_the_client_is_the_source_whichever_half_comes_first(
    read, ports, proto, flags, reply_delay, state, order
):
    halves = [half(ports, flags[0], 0, proto, size=100), half(ports, flags[1], reply_delay, proto, back=True)]
    flows = read(halves[::order]).select("src_ip", "src_port", "dst_port", "bytes_fwd", "bytes_bwd", "state")
    assert flows.rows() == [(A, *ports, 100, 600, state)]


def test_a_ping_joins_its_reply(read):
    flows = read([half((0, 0), proto="ICMP", back=True), half((0, 8 * 256), proto="ICMP")])
    assert flows.select("src_ip", "src_port", "dst_port", "state").rows() == [(A, 8, 0, "established")]


def test_a_lone_reply_is_turned_round_but_a_scan_from_a_low_port_is_not(read):
    flows = read([half((40000, 53), proto="UDP", back=True), half((53, 40001), SYN)])
    assert flows.select("src_ip", "dst_port", "bytes_fwd", "bytes_bwd", "state").rows() == [
        (A, 53, 0, 600, "other"),
        (A, 40001, 600, 0, "unanswered"),
    ]


def test_halves_far_apart_in_time_stay_apart(read):
    assert read([half((5000, 6000), time=500), half((5000, 6000), back=True)]).height == 2


def test_suricata_netflow_events_are_stitched(read):
    def event(ends, size):
        times = dict.fromkeys(("start", "end"), "2023-11-14T22:13:20.000000+0000")
        return {
            **dict(zip(("src_ip", "src_port", "dest_ip", "dest_port"), ends, strict=True)),
            **{"timestamp": times["end"], "event_type": "netflow", "proto": "TCP", "flow_id": 5},
            **{"netflow": {"pkts": 2, "bytes": size, **times}, "tcp": {"tcp_flags": "1b"}},
        }

    flows = read([event((B, 80, A, 40000), 228), event((A, 40000, B, 80), 128)])
    assert flows.select("src_ip", "bytes_fwd", "bytes_bwd", "state").rows() == [(A, 100, 200, "established")]


def test_sampled_counts_are_scaled_and_marked_with_one_warning(read):
    tally = Tally()
    flows = read([half((40000 + rate, 80), size=100, sampling_rate=rate) for rate in (0, 1, 1000)], tally)
    assert flows.select("bytes_fwd", "sampled").rows() == [(100, False), (100, False), (100_000, True)]
    assert ["sampled" in note for note in tally.notes()] == [True]
    assert read([half((40000, 80), size=100, type="SFLOW_5")]).item(0, "bytes_fwd") == 86


_record = st.tuples(st.integers(0, 3), st.booleans(), st.sampled_from([0, 0, 1, 30, 70]), st.integers(0, 80))


@settings(max_examples=60)
@given(st.lists(_record, min_size=1, max_size=30), st.sets(st.integers(1, 29)))
def test_any_batches_and_restarts_give_one_result_and_lose_nothing(monkeypatch, drawn, cuts):
    monkeypatch.setattr(stitching, "MAX_WAIT_ROWS", 8)
    records, now = [], 0
    for at, (port, back, pause, late) in enumerate(drawn):
        now += pause
        records.append(
            half((40000 + port, 80), ALL, now - late, back=back, size=1 << at) if port else conn(now)
        )
    clocks = table(records)["end"].to_physical().cum_max()

    def stitched(firsts):
        stitcher, parts = Stitcher(), []
        for first, after in zip(firsts, [*firsts[1:], len(records)], strict=True):
            parts.append(stitcher.add(table(records[first:after]).with_columns(clock=clocks[first:after])))
            assert stitcher.waiting.height <= 9
            state, stitcher = archive.pack(stitcher.snapshot()), Stitcher()
            stitcher.restore(archive.unpack(state))
        return concat([part for part in (*parts, stitcher.flush()) if part.height]), stitcher.pairs

    flows, pairs = stitched([0])
    assert stitched([0, *sorted(cut for cut in cuts if cut < len(records))])[0].equals(flows)
    assert flows["clock"].is_sorted()
    assert flows.height + pairs == len(records)
    size = (pl.col("bytes_fwd") + pl.col("bytes_bwd").fill_null(0)).sum()
    assert flows.select(size).item() == table(records).select(size).item()


def test_the_daemon_stitches_across_partitions_in_a_topic_of_mixed_formats(site, size_model):
    site.configure(tables='[formats.own]\nstart = "t"\nsrc_ip = "peer.a"\ndst_ip = "peer.b"\nbytes_fwd = "n"')
    records = [
        half((40000 + at // 2, 80), ALL, at // 2, back=at % 2, size=500 if at % 2 else 5000)
        for at in range(40)
    ]
    shipped = {"@timestamp": "2023-11-14T22:14:00Z", "message": json.dumps(conn(21))}
    own = {"t": T + 22, "peer": {"a": A, "b": B}, "n": 5000}
    site.send(
        [*records, half((50000, 80), SYN, 20, size=5000, sampling_rate=10), shipped, own], lambda at: at
    )
    daemon = site.start("--model", size_model)
    assert daemon.wait_for_flows(23)["flows_total"] == 23
    daemon.stop()
    alerts = [alert for alert in daemon.output("alerts") if alert["detector"] == "model"]
    assert [alert["src_ip"] for alert in alerts] == [A] * 23
    assert daemon.log.count("sampled packets") == 1
