"""Each detector on seeded synthetic variants: other addresses, ports, periods and rates."""

import random
from dataclasses import replace

import pytest

from flowweir.demo.story import as_flows
from flowweir.demo.traffic import Traffic, in_order
from flowweir.flows.table import concat
from tests.records import Run, T, conn, size_bundle, table

REFUSED = {"conn_state": "REJ", "orig_pkts": 1, "orig_ip_bytes": 44, "resp_pkts": 1, "resp_ip_bytes": 40}
SILENT = REFUSED | {"conn_state": "S0", "resp_pkts": 0, "resp_ip_bytes": 0}
SEEDS = range(6)


def inside(draw):
    return draw.choice([f"10.{draw.randint(50, 250)}.3.7", f"192.168.{draw.randint(0, 250)}.9", "fd00::beef"])


def outside(draw):
    return draw.choice([f"203.0.113.{draw.randint(1, 250)}", f"2001:db8::{draw.randint(1, 9999)}"])


def times(draw, count, period, jitter=1.0):
    now = 30.0
    return [now := now + period * draw.uniform(1 - jitter, 1 + jitter) for _ in range(count)]


def port_scan(draw, source):
    target, ports = (
        "172.20.0.3",
        draw.sample(range(1, 30_000), draw.randint(70, 600)),
    )
    pace = draw.choice([0.01, 1, 240])
    return [
        conn(t, source, target, p, **draw.choice([REFUSED, SILENT]))
        for t, p in zip(times(draw, len(ports), pace), ports, strict=True)
    ]


def host_sweep(draw, source):
    port, pace = draw.choice([22, 445, 80, 5555]), draw.choice([0.02, 2, 200])
    return [
        conn(t, source, f"172.20.1.{n}", port, **SILENT)
        for n, t in enumerate(times(draw, draw.randint(70, 250), pace))
    ]


def password_guessing(draw, source):
    port, size = draw.choice([21, 22, 23, 3389]), draw.randint(1200, 4000)
    return [
        conn(
            t,
            source,
            "172.20.0.4",
            port,
            orig_ip_bytes=size + draw.randint(0, 90),
            duration=draw.uniform(1, 6),
        )
        for t in times(draw, draw.randint(40, 150), draw.choice([0.3, 5, 40]))
    ]


def flood(draw, source):
    port = draw.choice([80, 443, 25565])
    return [
        conn(t, source, "172.20.0.5", port, **SILENT)
        for t in times(draw, draw.randint(1500, 4000), draw.choice([0.001, 0.02]))
    ]


def slow_flood(draw, source):
    held = {"orig_pkts": 9, "orig_ip_bytes": 900, "resp_pkts": 8, "resp_ip_bytes": 440}
    return [
        conn(t, source, "172.20.0.6", 80, duration=draw.uniform(20, 90), **held)
        for t in times(draw, draw.randint(150, 400), 0.05)
    ]


def beacon(draw, source):
    target, port, size = outside(draw), draw.choice([443, 80, 4444, 9001]), draw.randint(400, 3000)
    period, jitter = draw.choice([2, 30, 60, 300, 1500]), draw.choice([0, 0.2, 0.4])
    return [
        conn(t, source, target, port, orig_ip_bytes=size + draw.randint(0, 60), duration=0.3)
        for t in times(draw, 45, period, jitter)
    ]


def retries(draw, source):
    target, port = outside(draw), draw.randint(1025, 60_000)
    return [
        conn(t, source, target, port, **draw.choice([REFUSED, SILENT]))
        for t in times(draw, 150, draw.choice([1, 10, 120]))
    ]


def upload(draw, source):
    target, pieces, total = outside(draw), draw.choice([1, 30]), draw.randint(40, 900) * 10**6
    sizes = {
        "orig_ip_bytes": total // pieces,
        "orig_pkts": total // pieces // 1400,
        "resp_ip_bytes": total // pieces // 40,
    }
    return [conn(t, source, target, 443, duration=8, **sizes) for t in times(draw, pieces, 10)]


def watched(records, seed=0, **settings):
    """Incidents over these records and benign traffic, with a model that never alerts."""
    seconds = max(record["ts"] for record in records) - T + 120
    benign = as_flows(in_order(Traffic(seed, T).benign(3000, 0, seconds)))
    run = Run(replace(size_bundle(), threshold=1.1), **settings)
    return run.feed(concat([benign, table(records)]).sort("end", maintain_order=True)).finish()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("attack", "detector", "origins"),
    [
        (port_scan, "port_scan", [inside, outside]),
        (host_sweep, "host_sweep", [inside, outside]),
        (password_guessing, "password_guessing", [inside, outside]),
        (flood, "flood", [inside, outside]),
        (slow_flood, "flood", [inside, outside]),
        (beacon, "beacon", [inside]),
        (retries, "retries", [inside]),
        (upload, "upload", [inside]),
    ],
)
def test_an_attack_is_one_incident_of_at_least_medium(attack, detector, origins, seed):
    draw = random.Random(f"{attack.__name__} {seed}")
    source = draw.choice(origins)(draw)
    (incident,) = watched(attack(draw, source), seed)
    assert incident["severity"] != "low"
    assert (incident["sources"], incident["kinds"][0]) == ([source], detector)
    assert incident["stages"][0]["techniques"][0].startswith("T1")
    assert incident["samples"][0]["src_ip"] == source


@pytest.mark.parametrize("seed", SEEDS)
def test_ordinary_rhythms_and_failures_raise_nothing(seed):
    draw, host = random.Random(seed), "10.0.0.5"
    udp = {"proto": "udp", "orig_pkts": 1, "orig_ip_bytes": 76, "resp_pkts": 1, "resp_ip_bytes": 76}
    records = [
        *(conn(t, host, "203.0.113.1", 123, **udp) for t in times(draw, 200, 64, 0)),
        *(
            conn(t, host, f"203.0.113.{n}", 123, **SILENT, proto="udp")
            for n, t in enumerate(times(draw, 60, 30))
        ),
        *(conn(t, host, "239.255.255.250", 1900, **SILENT, proto="udp") for t in times(draw, 200, 30, 0)),
        *(
            conn(t, host, "203.0.113.2", 0, **udp | {"proto": "icmp", "id.orig_p": 8})
            for t in times(draw, 200, 10, 0)
        ),
        *(conn(t, host, "10.0.0.6", 9100) for t in times(draw, 400, 15, 0)),
        *(conn(t, host, "10.0.0.6", 22, orig_pkts=5, orig_ip_bytes=300) for t in times(draw, 200, 10, 0)),
        *(conn(t, host, "10.0.0.7", 5432) for t in times(draw, 900, 0.5)),
        *(conn(t, host, "203.0.113.3", 443, duration=280) for t in times(draw, 40, 300, 0)),
        *(
            conn(t, host, "203.0.113.4", 33434 + n, **SILENT, proto="udp")
            for n, t in enumerate(times(draw, 60, 0.1))
        ),
        *(conn(t, f"10.0.1.{n}", "203.0.113.5", 443) for n in range(8) for t in times(draw, 60, 60, 0.05)),
        *(
            conn(t, "10.0.0.8", host, draw.randint(32768, 61000), **SILENT | answer, proto="udp")
            for answer in ({"id.orig_p": 1900}, {"orig_ip_bytes": 420})
            for t in times(draw, 100, 30)
        ),
        *(conn(t, "127.0.0.1", "127.0.0.1", 40_000 + n, **SILENT) for n, t in enumerate(times(draw, 99, 5))),
        conn(900, host, "203.0.113.6", 3478, orig_ip_bytes=4 * 10**8, resp_ip_bytes=6 * 10**8),
    ]
    now = 0
    records += [conn(now := now + draw.expovariate(1 / 8), host, "203.0.113.7", 443) for _ in range(1500)]
    assert watched(records, seed) == []


def test_the_title_has_the_final_count():
    (incident,) = watched([conn(30 + n / 100, "10.0.0.5", "10.0.0.9", n + 1, **REFUSED) for n in range(1000)])
    assert (incident["title"], incident["severity"]) == ("10.0.0.5 scanned 1,000 ports on 10.0.0.9", "high")
    assert incident["alerts"] < 12


def test_a_host_learns_its_own_uploads():
    def backup(day, target, megabytes):
        return conn(
            day * 80_000, "10.0.0.5", target, 443, orig_ip_bytes=megabytes * 10**6, resp_ip_bytes=10**5
        )

    incidents = watched(
        [backup(0.1, "203.0.113.1", 90), backup(1, "203.0.113.1", 110), backup(2, "203.0.113.2", 900)]
    )
    assert sorted(incident["targets"] for incident in incidents) == [["203.0.113.1"], ["203.0.113.2"]]


def test_a_victim_that_turns_attacker_is_one_high_story_with_stages_in_order():
    draw, attacker, victim = random.Random(1), "203.0.113.9", "172.20.0.4"
    calls = [conn(600 + 20 * n, victim, "198.51.100.3", 443) for n in range(30)]
    (incident,) = watched([conn(t, attacker, victim, 22) for t in times(draw, 40, 3)] + calls)
    assert (incident["severity"], sorted(incident["sources"])) == ("high", [victim, attacker])
    assert [stage["stage"] for stage in incident["stages"]] == ["credential access", "command and control"]


def test_background_probing_is_one_low_incident_apart_from_what_the_host_does():
    draw, host = random.Random(1), "10.0.0.80"
    probes = [
        conn(t, f"100.64.{n // 250}.{n % 250}", host, draw.randint(1, 9999), **SILENT)
        for n, t in enumerate(times(draw, 1500, 20))
    ]
    scanner = [
        conn(4000 + t, "100.65.0.1", host, n + 1, **SILENT) for n, t in enumerate(times(draw, 200, 30))
    ]
    calls = [conn(9000 + 30 * n, host, "198.51.100.3", 443) for n in range(30)]
    own, background = sorted(
        watched(probes + scanner + calls), key=lambda incident: incident["severity"], reverse=True
    )
    assert (background["severity"], background["title"].split()[:4]) == (
        "low",
        ["The", "Internet", "probed", host],
    )
    assert (own["severity"], own["sources"], own["kinds"]) == ("medium", [host], ["beacon"])


@pytest.mark.parametrize("spoofed", ["100", "10"])
def test_a_flood_from_many_sources_is_one_incident_and_hides_no_beacon(spoofed):
    syns = [
        conn(20 + n / 300, f"{spoofed}.99.{n >> 8}.{n & 255}", "10.0.0.80", 80, **SILENT)
        for n in range(40_000)
    ]
    calls = [conn(40 + 5 * n, "10.0.0.5", "198.51.100.3", 443) for n in range(20)]
    titles = sorted(incident["title"] for incident in watched(syns + calls, table_rows=2048))
    assert len(titles) == 2
    assert titles[0].startswith("10.0.0.5 called 198.51.100.3 port 443 every 5.0 s")
    assert titles[1].startswith("Many sources flooded 10.0.0.80 port 80")


@pytest.mark.parametrize("seed", range(3))
def test_batch_size_and_snapshots_change_no_verdict(seed):
    draw = random.Random(seed)
    attacks = (port_scan, host_sweep, password_guessing, flood, slow_flood, beacon, retries, upload)
    flows = table([record for attack in attacks for record in attack(draw, inside(draw))]).sort("end")
    whole, pieces = Run(table_rows=4096).feed(flows), Run(table_rows=4096)
    while flows.height:
        size = draw.randint(1, 300)
        pieces.feed(flows.head(size), unread={0} if size < flows.height else ()).restarted()
        flows = flows.slice(size)
    assert pieces.finish() == whole.finish()
    assert (pieces.alerts, pieces.events) == (whole.alerts, whole.events)
    assert len({alert["detector"] for alert in whole.alerts}) >= 8


def test_a_day_of_flows_written_at_once_in_no_order_is_still_background():
    draw, host = random.Random(1), "10.0.0.80"
    held = {"orig_pkts": 9, "orig_ip_bytes": 900, "resp_pkts": 8, "resp_ip_bytes": 440, "duration": 20}
    probes = [
        conn(t, f"100.64.{n // 250}.{n % 250}", host, 23, **SILENT)
        for n, t in enumerate(times(draw, 1500, 50))
    ]
    checks = [conn(600 * n, "10.0.0.7", "10.0.0.8", port, **held) for n in range(130) for port in (21, 80)]
    early, late = probes[::3], [*probes[1::3], *probes[2::3], *checks]
    draw.shuffle(late)
    incidents = Run(replace(size_bundle(), threshold=0.0)).feed(early + late).finish()
    assert {incident["severity"] for incident in incidents if incident["kinds"] != ["model"]} == {"low"}
    assert sum(host in incident["targets"] for incident in incidents) == 1
