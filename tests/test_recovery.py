import random

from tests.mock_kafka import OFFSET_COMMIT
from tests.program import eventually
from tests.records import conn


def settled(daemon, flows):
    """What a daemon has found, once it has scored everything and gone idle."""
    metrics = daemon.wait_for_flows(flows)
    eventually(lambda: all(i["quiet"] or i["status"] != "open" for i in daemon.incidents()))
    alerts = sum(count for name, count in metrics.items() if name.startswith("alerts_total"))
    eventually(lambda: sum(incident["alerts"] for incident in daemon.incidents()) == alerts)
    daemon.stop()
    incidents = daemon.settled_incidents()
    return metrics["flows_total"], {alert["id"]: alert for alert in daemon.output("alerts")}, incidents


def test_kills_lose_nothing_and_change_no_incident(site, size_model):
    draw, flows = random.Random(1), 45_000
    site.send(
        [
            conn(
                n / 5,
                f"10.1.0.{draw.randrange(250)}",
                f"10.2.{draw.randrange(9)}.{draw.randrange(250)}",
                alerts=draw.random() < 0.2,
            )
            for n in range(flows)
        ],
        partition=lambda at: at // 7,
    )
    options = "--model", size_model, "--window", 60
    clean = settled(site.start(*options, "--group", f"{site.topic}.clean", state="clean"), flows)

    # A slow consumer, so that the kills land inside the backlog.
    site.configure(
        "snapshot_seconds = 0.7",
        "[librdkafka_consumer]\nqueued.min.messages = 1\nfetch.queue.backoff.ms = 300\n"
        "fetch.max.bytes = 1000000",
    )
    recoveries = 0
    for share in (0.2, 0.45, 0.7):
        daemon = site.start(*options)
        daemon.wait_for_flows(share * flows, pause=0.01)
        daemon.kill()
        recoveries += "unclean stop" in daemon.log
    daemon = site.start(*options)
    assert settled(daemon, flows) == clean
    assert recoveries or "unclean stop" in daemon.log


def test_a_crash_is_recovered_under_the_old_model_before_a_new_one_starts(site, size_model):
    site.send([conn(n) for n in range(30)])
    daemon = site.start("--model", size_model)
    eventually(daemon.incidents)
    daemon.kill()
    metrics = site.start().metrics()
    assert (metrics["flows_total"], metrics['alerts_total{detector="model"}']) == (30, 30)


def test_an_outage_shows_and_heals_while_an_idle_topic_stays_healthy(own_broker, own_site, size_model):
    daemon = own_site.start("--model", size_model)
    eventually(lambda: daemon.get("/readyz")[0] == 200)
    own_broker.set_up(False)
    eventually(lambda: daemon.metrics()["source_up"] == 0)
    assert (daemon.get("/readyz")[0], daemon.get("/healthz")[0]) == (503, 200)
    own_broker.set_up(True)
    own_site.send([conn()])
    daemon.wait_for_flows(1)
    eventually(lambda: daemon.get("/readyz")[0] == 200)
    own_site.consumed("incidents", 1)
    own_broker.set_up(False)
    daemon.stop()


def test_a_failed_commit_is_counted_and_tried_again(own_broker, own_site, size_model):
    group_authorization_failed = 30
    own_broker.fail_requests(OFFSET_COMMIT, group_authorization_failed, 1)
    own_site.send([conn()])
    daemon = own_site.start("--model", size_model)
    eventually(lambda: daemon.metrics()["commit_failures_total"] == 1)
    eventually(lambda: own_site.committed() == 1)
