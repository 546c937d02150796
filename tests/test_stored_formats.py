"""What each format version stored still opens whole. The files in stored/ are never written again."""

import gzip
from pathlib import Path

import pytest

from flowweir.model.bundle import Bundle
from tests.program import eventually
from tests.records import conn, table

STORED = Path(__file__).with_name("stored")
SCORES = [0.84549488, 0.0257011, 0.98924622, 0.99447463, 0.05773571]
FLOWS = [
    conn(port=port, duration=seconds, orig_ip_bytes=sent)
    for port, seconds, sent in (
        (53, 0.002, 90),
        (443, 4, 1800),
        (445, 20, 60_000),
        (8080, 12, 400_000),
        (80, 0, 60),
    )
]


def probes(first, last):
    refused = {"conn_state": "REJ", "orig_pkts": 1, "orig_ip_bytes": 44, "resp_pkts": 1, "resp_ip_bytes": 40}
    return [conn(port, "10.0.0.5", "10.0.0.9", 100 + port, **refused) for port in range(first, last)]


def test_a_bundle_in_format_1_gives_its_known_scores():
    assert Bundle.load(STORED / "bundle-1").score(table(FLOWS)) == pytest.approx(SCORES, abs=1e-7)


def test_a_store_in_format_1_carries_on(own_site, size_model):
    """It holds an open scan of 20 ports, a false alarm with its verdict, and a silence of port 7."""
    (own_site.folder / "state").mkdir()
    (own_site.folder / "state/store.sqlite").write_bytes(
        gzip.decompress((STORED / "store-1.sqlite.gz").read_bytes())
    )
    own_site.send([*probes(21, 31), conn(31, port=7)])
    daemon = own_site.start("--model", size_model)
    assert daemon.wait_for_flows(21 + 11)["silenced_alerts_total"] == 1
    eventually(lambda: daemon.incidents()[0]["title"] == "10.0.0.5 scanned 30 ports on 10.0.0.9")
    _, false_alarm = daemon.incidents()
    assert (false_alarm["sources"], false_alarm["review"]["verdict"]) == (["10.0.0.1"], "false")
