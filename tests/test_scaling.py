"""Scorers and a correlator as real programs, against one daemon."""

import json
import signal
import threading
from contextlib import closing
from dataclasses import replace
from itertools import count

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from flowweir.model.bundle import Bundle
from tests.mock_kafka import OFFSET_COMMIT
from tests.monitoring import SCALED_ONLY, SCORERS_SECTION, Monitor, panels, served_names
from tests.program import eventually, flowweir
from tests.records import conn, size_bundle
from tests.scaled import mixed_messages
from tests.site import Site
from tests.test_faults import flow_ids, noida  # noqa: F401  (a fixture)

# The mock broker takes about a session's length for each rebalance, and forgets members under 3 s.
QUICK_GROUP = "[librdkafka_consumer]\nsession.timeout.ms = 4000\nheartbeat.interval.ms = 200"
CORRELATE = "--role", "correlate"


def caught_up(daemon, flows):
    return eventually(
        lambda: (m := daemon.metrics())["flows_total"] >= flows and not m["source_lag_messages"] and m
    )


def findings(daemon):
    """Once it has stopped. Alerts and dead letters may repeat after a kill, so they are sets."""
    metrics = daemon.metrics()
    daemon.stop()
    counted = ("flows_total", "stitched", "rejected_total", "skipped_total", "alerts_total")
    return (
        {name: value for name, value in metrics.items() if name.startswith(counted)},
        {alert["id"]: alert for alert in daemon.output("alerts")},
        {json.dumps(letter) for letter in daemon.output("rejected")},
        daemon.settled_incidents(),
    )


def test_kills_and_a_newcomer_change_nothing_that_one_daemon_finds(own_broker, own_site, size_model):
    site, messages = own_site, mixed_messages(3000, seed=3)
    site.configure(f'model = "{size_model}"\nwindow = 60', QUICK_GROUP)
    flows = sum(message.count(b'"conn_state"') + message.count(b"IPFIX") // 2 for message in messages)
    # With no commit, whoever takes a partition over repeats all of it.
    group_authorization_failed = 30
    own_broker.fail_requests(OFFSET_COMMIT, group_authorization_failed, 1000)
    correlator, *scorers = site.launch(*CORRELATE), *(site.scorer() for _ in range(3))
    assert site.partitions
    eventually(lambda: all(scorer.started().metrics()["scorer_partitions"] for scorer in scorers))

    site.send(messages[:1500], partition=lambda at: at)
    before = caught_up(correlator.started(), flows * 0.4)
    scorers.pop().kill()
    site.send(messages[1500:], partition=lambda at: at)
    scorers.append(site.scorer())
    eventually(lambda: correlator.metrics()["source_lag_messages"] in range(1, 1500))
    correlator.kill()
    correlator = site.start(*CORRELATE)
    assert "unclean stop" in correlator.log
    metrics = caught_up(correlator, flows)
    scorers[-1].started().wait_for_partitions()
    assert before["flows_total"] < metrics["flows_total"] == flows
    assert metrics["repeated_flows_total"] > 0
    assert metrics["gap_messages_total"] == metrics["refused_flows_total"] == 0
    assert not any(scorer.state.exists() for scorer in scorers)

    daemon = site.start("--group", "alone", state="alone")
    caught_up(daemon, flows)
    expected = findings(daemon)
    assert findings(correlator) == expected
    assert any("scan" in incident["title"] for incident in expected[-1])


def test_another_model_is_refused_until_its_scorer_reloads(own_site, size_model, tmp_path):
    site, model = own_site, tmp_path / "scorer.bundle"
    replace(size_bundle(), means=size_bundle().means + 1e6).save(model)  # It never alerts.
    scorer, correlator = site.scorer("--model", model), site.start(*CORRELATE, "--model", size_model)
    site.send([conn(n) for n in range(5)])
    metrics = caught_up(correlator, 5)
    assert (metrics["refused_flows_total"], metrics['alerts_total{detector="model"}']) == (5, 5)
    assert f"model {Bundle.load(model).id}, and this correlator has {size_bundle().id}" in correlator.log

    size_bundle().save(model)
    scorer.started().process.send_signal(signal.SIGHUP)
    eventually(lambda: "reloaded" in scorer.log)
    site.send([b"stray"], topic="flows.scored")
    site.send([conn(n) for n in range(5, 10)])
    metrics = caught_up(correlator, 10)
    assert (metrics["refused_flows_total"], metrics['alerts_total{detector="model"}']) == (5, 10)
    assert [(letter["topic"], letter["record"]) for letter in correlator.output("rejected")] == [
        ("flows.scored", "stray")
    ]
    assert [scorer.get(path)[0] for path in ("/healthz", "/readyz", "/incidents")] == [200, 200, 404]

    with closing(Monitor(tmp_path, correlator, [scorer])) as monitor:
        eventually(lambda: monitor.query("flowweir_scorer_flows_total") == [10])
        assert eventually(lambda: monitor.query("sum(flowweir_flows_total)")) == [10]
        for panel in panels(SCORERS_SECTION):
            for target in panel["targets"]:
                assert len(eventually(lambda query=target["expr"]: monitor.query(query), 20)) == 1
        assert monitor.rule_errors() == []
    assert served_names(correlator) >= SCALED_ONLY
    shared = {name for name in served_names(correlator) & served_names(scorer) if name.startswith("flowweir")}
    assert shared == {"flowweir_reloads_total", "flowweir_last_reload_successful"}

    # With no scorer left, the input shows as lag.
    scorer.stop()
    assert site.committed() == 10
    site.send([conn(10), conn(11)], partition=1)
    eventually(lambda: correlator.metrics()["source_lag_messages"] == 2)
    refusal = flowweir(
        *("run", "--kafka", site.broker, "--topic", "flows.scored", "--listen", "127.0.0.1:0"),
        *("--state", tmp_path / "plain"),
        succeeds=False,
    )
    assert "holds scorers' batches" in refusal.stderr


def test_a_state_folder_changes_roles_and_counts_each_flow_once(own_site, size_model):
    site = own_site
    site.configure(f'model = "{size_model}"', QUICK_GROUP)
    # In a group of its own, the scorer starts again from the first record.
    scorer = site.scorer("--group", "new")
    for turn, role in enumerate(["both", "correlate", "both", "correlate"], 1):
        site.send([conn(10 * turn + n) for n in range(8)], partition=lambda at: at)
        daemon = site.start("--role", role, *(["--group", "new"] if role == "correlate" else []))
        assert caught_up(daemon, 8 * turn)["flows_total"] == 8 * turn
        eventually(
            lambda stored=daemon.incidents, flows=8 * turn: sum(i["alerts"] for i in stored()) == flows
        )
        daemon.kill() if turn == 2 else daemon.stop()
    scorer.stop()
    assert len(flow_ids(daemon)) == len(daemon.output("alerts")) == 32


def test_a_busy_partition_with_a_slow_clock_holds_no_other_back(own_site, size_model):
    site = own_site
    scorer, correlator = site.scorer("--model", size_model), site.start(*CORRELATE, "--model", size_model)
    producer, done = Producer({"bootstrap.servers": site.broker, "linger.ms": 2}), threading.Event()

    numbers = count()

    def keep_sending():
        while not done.wait(0.001):
            producer.produce(site.topic, json.dumps(conn(next(numbers) / 1000, alerts=False)), partition=0)
            producer.poll(0)
        producer.flush()

    scorer.started().wait_for_partitions()
    sender = threading.Thread(target=keep_sending)
    sender.start()
    try:
        correlator.wait_for_flows(500)
        site.send([conn(1800)] * 5, partition=1)  # Enough of them to set their partition's clock.
        eventually(lambda: correlator.metrics()['alerts_total{detector="model"}'] == 5, 20)
    finally:
        done.set()
        sender.join()


def test_the_scored_topic_follows_an_input_that_grows_and_is_recreated(noida, tmp_path, size_model):  # noqa: F811
    admin = AdminClient({"bootstrap.servers": noida})
    producer = Producer({"bootstrap.servers": noida, "transactional.id": "sensor"})
    producer.init_transactions(30)
    (tmp_path / "sender").mkdir()

    def send(name, flows, partition):
        with closing(Site(noida, "flows", tmp_path / "sender")) as sender:
            sender.send([conn(n, uid=f"{name}{n}") for n in range(flows)], partition)

    admin.create_topics([NewTopic("flows", 2)])["flows"].result()
    with closing(Site(noida, "flows", tmp_path)) as site:
        site.configure(tables="[librdkafka_consumer]\ntopic.metadata.refresh.interval.ms = 500")
        scorer, correlator = site.scorer("--model", size_model), site.start(*CORRELATE, "--model", size_model)
        for finish in (producer.commit_transaction, producer.abort_transaction):
            producer.begin_transaction()
            producer.produce("flows", json.dumps(conn()), partition=1)
            producer.flush()
            finish(30)
        send("first", 5, 0)
        assert caught_up(correlator, 6)["flows_total"] == 6  # The transactions' markers are no lag.
        admin.create_partitions([NewPartitions("flows", 3)])["flows"].result()
        send("added", 5, 2)
        caught_up(correlator, 11)
        scorer.stop()
        admin.delete_topics(["flows"])["flows"].result()
        admin.create_topics([NewTopic("flows", 3)])["flows"].result()
        send("again", 3, 0)
        site.scorer("--model", size_model)
        assert caught_up(correlator, 14)["gap_messages_total"] == 0
        assert "recreated" in correlator.log


def test_a_scored_topic_that_cannot_grow_stops_the_scorer_with_what_to_create(own_broker, own_site):
    own_broker.create_topic("flows", 6)
    scorer = own_site.scorer()
    assert scorer.process.wait(60) == 1
    assert "topic flows.scored needs 6 partitions" in scorer.log
    assert "Traceback" not in scorer.log


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--topic", "flowweir.scored"], "is the scored topic"),
        (["--follow", ".", "--role", "score"], "needs a Kafka topic"),
        (["--topic", "flows", "--role", "scorer"], "--role: Input should be 'both', 'score' or 'correlate'"),
    ],
)
def test_a_wrong_role_or_topic_is_refused(arguments, words):
    assert words in flowweir("run", *arguments, succeeds=False).stderr
