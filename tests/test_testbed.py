import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from flowweir.errors import FlowweirError
from flowweir.flows.files import read_all
from flowweir.testbed import plan
from flowweir.testbed.launch import PROGRAMS, run_testbed
from flowweir.testbed.network import ways_out
from flowweir.testbed.observer import Seen
from flowweir.testbed.report import Launched, report
from flowweir.testbed.schedule import attacks
from tests.namespaces import require_namespaces
from tests.program import COMMAND, eventually, flowweir


@contextmanager
def started(folder, *arguments):
    require_namespaces(*PROGRAMS)
    (folder / "tmp").mkdir()
    log = folder / "log"
    with log.open("w") as errors:
        command = [*COMMAND, "testbed", *map(str, arguments)]
        environment = os.environ | {"TMPDIR": str(folder / "tmp")}
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, env=environment)
    with process:
        try:
            eventually(lambda: "traffic begins" in log.read_text() or process.poll() is not None, 300)
            assert process.poll() is None, log.read_text()
            yield process
        finally:
            process.kill()
    assert "Traceback" not in log.read_text()


def namespaces_below(ancestor):
    """Its descendants, each with its network namespace."""
    parents, found = {}, {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    for pid, parent in parents.items():
        while parent and parent != ancestor:
            parent = parents.get(parent)
        with suppress(OSError):
            if parent:
                found[pid] = Path(f"/proc/{pid}/ns/net").readlink()
    return found


def ip(pid, *arguments):
    command = ["nsenter", f"--net=/proc/{pid}/ns/net", "ip", "-json", *arguments]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def test_a_short_run_goes_from_packets_to_incidents(tmp_path):
    with started(tmp_path, "--seconds", 40, "--out", tmp_path / "out") as process:
        output = process.communicate(timeout=400)[0]
    assert process.returncode == 0, (tmp_path / "log").read_text()
    result = json.loads((tmp_path / "out/report.json").read_text())
    found = {attack["attack"]: attack for attack in result["attacks"]}
    assert len(found) == 7
    assert all(name in output for name in found)
    # The other attacks need a longer run to show their pattern.
    for name in ("PortScan", "HostSweep", "SynFlood"):
        assert found[name]["severity"] in ("medium", "high"), output
        assert 0 < found[name]["first_medium"]["after_kafka"] < found[name]["first_medium"]["after_start"]
    assert result["far"] == result["false_alarms"] / result["benign_flows"] < 0.1

    flows = read_all([tmp_path / "out/flows.jsonl"])
    assert flows["flow_id"].n_unique() == flows.height == result["flows"]
    assert flows.filter(family="PortScan")["dst_port"].n_unique() == 1000
    assert flows.filter(family="Upload")["bytes_fwd"].sum() > 5e6
    assert {53, 80, 123, 443} <= set(flows.filter(label=0)["dst_port"])
    assert set(flows.filter(label=0)["src_ip"]) - set(plan.VISITORS) == set(plan.CLIENTS)
    assert {entry["name"] for entry in json.loads((tmp_path / "out/schedule.json").read_text())} == set(found)


def test_the_network_has_no_way_out_and_an_interrupt_leaves_nothing(tmp_path):
    with started(tmp_path) as process:
        members = namespaces_below(process.pid)
        spaces = {space: pid for pid, space in sorted(members.items(), reverse=True)}
        assert Path("/proc/self/ns/net").readlink() not in spaces
        assert len(spaces) == len(plan.HOSTS) + 1
        cables = []
        for pid in spaces.values():
            links = [link for link in ip(pid, "-details", "link") if "UP" in link["flags"]]
            kinds = [link.get("linkinfo", {}).get("info_kind", link["ifname"]) for link in links]
            assert set(kinds) <= {"lo", "veth", "bridge"}
            cables.append(kinds.count("veth"))
            assert ways_out(set(), ip(pid, "-4", "route", "show", "table", "all")) == []
        assert sorted(cables) == [1] * len(plan.HOSTS) + [len(plan.HOSTS)]

        process.send_signal(signal.SIGTERM)
        assert process.wait(60) != 0
    assert [pid for pid in members if Path(f"/proc/{pid}").exists()] == []
    assert list((tmp_path / "tmp").iterdir()) == []


def test_a_stray_link_or_route_is_a_way_out():
    routes = [{"dst": "10.77.0.0/24"}, {"dst": "default"}, {"dst": "10.77.0.0/16"}]
    assert ways_out({"eth1"}, routes) == ["the link eth1", "a route to 0.0.0.0/0", "a route to 10.77.0.0/16"]


def test_missing_programs_are_named():
    require_namespaces()
    result = flowweir("testbed", succeeds=False, env=os.environ | {"PATH": ""})
    assert "apt-get install iproute2 ethtool" in result.stderr


def test_it_asks_for_root(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(FlowweirError, match="needs Linux and root"):
        run_testbed(1, 20, None, [])


def test_the_seed_decides_the_schedule(tmp_path):
    assert attacks(1, 60, tmp_path) == attacks(1, 60, tmp_path) != attacks(2, 60, tmp_path)


@pytest.mark.parametrize(
    ("target", "severity", "false"), [("192.0.2.9", "medium", 0), ("192.0.2.1", None, 1)]
)
def test_a_false_alarm_on_the_attacker_s_benign_flows_is_no_detection(target, severity, false):
    flows = [
        {"flow_id": "benign", "src_ip": "10.0.0.5", "dst_ip": "192.0.2.1", "at": 90},
        {"flow_id": "other", "src_ip": "10.0.0.6", "dst_ip": "192.0.2.9", "at": 91},
        {"flow_id": "beacon", "src_ip": "10.0.0.5", "dst_ip": "192.0.2.9", "at": 103},
    ]
    alerts = [{"flow_id": "benign", "detector": "model"}, {"flow_id": "other", "detector": "scan"}]
    event = {"id": "a", "status": "open", "title": "", "sources": ["10.0.0.5"], "targets": [target]}
    events = [event | {"severity": "low", "at": 104}, event | {"severity": "medium", "at": 110}]
    result = report(Seen(flows, alerts, events), [Launched("Beacon", "10.0.0.5", "192.0.2.9", 100)])
    (attack,) = result["attacks"]
    assert (result["far"], result["false_incidents"]["medium"]) == (0.5, false)
    assert (attack["flows"], attack["severity"]) == (1, severity)
    assert attack["first_incident"] == (severity and {"after_start": 4, "after_kafka": 1})
    assert attack["first_medium"] == (severity and {"after_start": 10, "after_kafka": 7})
