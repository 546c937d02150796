"""Faults of the broker and the disk end in a retry, a count or a clear exit."""

import os
import resource
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from tests.conftest import require
from tests.mock_kafka import PRODUCE
from tests.program import eventually
from tests.records import conn
from tests.site import Site

SERVER = "10.0.0.1"


def flow_ids(daemon):
    return {alert["flow_id"] for alert in daemon.output("alerts")}


@pytest.fixture
def noida(tmp_path):
    """A second kind of broker, which can delete topics and add partitions."""
    executable = Path(sys.executable).with_name("noida-db")
    require(executable.exists(), "noida-db")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        executable,
        "start",
        "--only",
        "kafka",
        "--host",
        "127.0.0.1",
        "--kafka-port",
        str(port),
        "--data-dir",
        tmp_path / "noida",
    ]

    def is_listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
    ) as process:
        try:
            eventually(is_listening)
            yield f"127.0.0.1:{port}"
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # Its launcher starts the broker as a child.


def test_added_partitions_and_a_recreated_topic_are_read(noida, tmp_path, size_model):
    admin = AdminClient({"bootstrap.servers": noida})

    def send(name, count, partition):
        with closing(Site(noida, "flows", tmp_path)) as sender:
            sender.send([conn(n, target=SERVER, uid=f"{name}{n}") for n in range(count)], partition)

    def recreate():
        admin.delete_topics(["flows"])["flows"].result()
        admin.create_topics([NewTopic("flows", 2)])["flows"].result()

    admin.create_topics([NewTopic("flows", 1)])["flows"].result()
    with closing(Site(noida, "flows", tmp_path)) as site:
        daemon = site.start("--model", size_model)
        send("first", 5, 0)
        daemon.wait_for_flows(5)
        admin.create_partitions([NewPartitions("flows", 2)])["flows"].result()
        send("added", 5, 1)
        daemon.wait_for_flows(10)
        recreate()
        send("again", 3, 0)
        eventually(lambda: len(flow_ids(daemon)) == 13)
        assert "recreated" in daemon.log
        daemon.stop()
        recreate()
        send("longer", 9, 0)
        daemon = site.start("--model", size_model)
        eventually(lambda: len(flow_ids(daemon)) == 22)


def test_records_that_the_broker_deleted_are_counted_and_logged(own_site, size_model):
    own_site.send([conn()])
    daemon = own_site.start("--model", size_model)
    daemon.wait_for_flows(1)
    daemon.stop()
    own_site.send(conn(1, target=SERVER, padding="x" * 100_000) for _ in range(80))
    daemon = own_site.start("--model", size_model)
    metrics = eventually(
        lambda: (m := daemon.metrics())["flows_total"] + m["source_deleted_total"] == 81 and m
    )
    assert metrics["source_deleted_total"] > 20
    assert "before they were read" in daemon.log


def test_an_output_topic_that_refuses_ends_the_run_and_the_next_one_loses_nothing(
    own_broker, own_site, size_model
):
    own_site.send(conn(n, target=SERVER) for n in range(100))
    topic_authorization_failed = 29
    own_broker.fail_requests(PRODUCE, topic_authorization_failed, 1)
    daemon = own_site.launch("--model", size_model)
    assert daemon.process.wait(120) == 1
    assert "cannot write to topic flows.alerts" in daemon.log
    assert "Traceback" not in daemon.log
    daemon = own_site.start("--model", size_model)
    daemon.wait_for_flows(100)
    daemon.stop()
    assert len(daemon.output("alerts")) == 200
    assert len({alert["id"] for alert in daemon.output("alerts")}) == 100


@pytest.mark.parametrize("files", ["true", "false"])
def test_a_full_disk_is_a_clear_exit_and_loses_nothing(own_site, size_model, files):
    """A limit on file size fails writes as a full disk does: to the alerts' file, or else to the store."""
    require(hasattr(resource, "prlimit"), "Linux")
    own_site.configure(tables=f"files = {files}")
    daemon = own_site.start("--model", size_model)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (30_000, 30_000))
    own_site.send(conn(n, target=SERVER) for n in range(300))
    assert daemon.process.wait(120) == 1
    assert "flowweir: cannot write" in daemon.log or "flowweir: the store in" in daemon.log
    assert "Traceback" not in daemon.log
    own_site.configure()
    daemon = own_site.start("--model", size_model)
    daemon.wait_for_flows(300)
    daemon.stop()
    assert (len(flow_ids(daemon)), [incident["alerts"] for incident in daemon.incidents()]) == (300, [300])
