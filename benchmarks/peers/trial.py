"""One program on a fresh broker: a warm-up, a backlog for CPU and memory, then a steady rate for latency."""

import signal
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from benchmarks import workload
from benchmarks.measure import alert_delays, alert_ends, alert_reader, usage
from benchmarks.peers.contenders import Job, Running, RunningFlowweir, RunningJob
from benchmarks.peers.jobs.harness import ALERTS, FLOWS
from benchmarks.peers.noida import Noida
from tests.mock_kafka import MockKafka

Broker = MockKafka | Noida

# Bytewax opens a consumer for each partition, so a topic wide enough for the whole backlog would slow it.
PARTITIONS = 8
_SLICE = PARTITIONS * workload.MESSAGES_A_PARTITION  # What both brokers can hold and serve at once.
_PATIENCE_SECONDS = 120
_REST_SECONDS = 2  # When a backlog ends, flowweir reports every open incident, which is no steady state.


@dataclass(frozen=True)
class Input:
    warm_up: list[bytes]
    backlog: list[bytes]
    live: list[bytes]
    rate: int


@dataclass(frozen=True)
class Trial:
    flows_per_cpu_second: float
    peak_megabytes: float
    delays: np.ndarray
    flows: int
    alerts: list[dict[str, Any]]


def run_trial(job: Job | None, start_broker: Callable[[], Broker], models: Path, records: Input) -> Trial:
    """With no job, the program is flowweir."""
    with closing(start_broker()) as broker, tempfile.TemporaryDirectory() as scratch:
        for topic in (FLOWS, ALERTS, "flowweir.incidents"):
            broker.create_topic(topic, PARTITIONS)
        place = broker.address, models, Path(scratch)
        program = RunningJob(job, *place) if job else RunningFlowweir(*place)
        try:
            return _measure(program, broker.address, records, has_alerts=not (job and job.is_limit))
        finally:
            program.process.kill()
            program.process.wait()


def _measure(program: Running, address: str, records: Input, has_alerts: bool) -> Trial:
    workload.fill(address, FLOWS, PARTITIONS, records.warm_up)
    sent = len(records.warm_up)
    _wait_for(program, sent)
    before, _ = usage(program)
    for first in range(0, len(records.backlog), _SLICE):
        lines = records.backlog[first : first + _SLICE]
        # Stopped meanwhile, the program meets a true backlog and spends nothing on waiting for it.
        program.process.send_signal(signal.SIGSTOP)
        workload.fill(address, FLOWS, PARTITIONS, lines)
        program.process.send_signal(signal.SIGCONT)
        sent += len(lines)
        _wait_for(program, sent)
    after, peak = usage(program)
    speed = len(records.backlog) / (after - before)
    if not has_alerts:
        return Trial(speed, peak, np.empty(0), program.flows(), [])
    time.sleep(_REST_SECONDS)
    delays = alert_delays(address, FLOWS, records.live, records.rate)
    _wait_for(program, sent + len(records.live))
    return Trial(speed, peak, delays, program.scored_flows(), _model_alerts(address))


def _wait_for(program: Running, flows: int) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (done := program.flows()) < flows:
        if time.monotonic() > deadline:
            raise SystemExit(f"it stopped at {done:,} of {flows:,} flows")
        time.sleep(0.02)


def _model_alerts(address: str) -> list[dict[str, Any]]:
    with closing(alert_reader(address)) as reader:
        ends = alert_ends(reader)
        reader.assign([TopicPartition(ALERTS, end.partition, OFFSET_BEGINNING) for end in ends])
        written, alerts = sum(end.offset for end in ends), []
        while len(alerts) < written:
            if not (messages := reader.consume(min(written - len(alerts), 10_000), 10)):
                raise SystemExit(
                    f"the broker kept only {len(alerts):,} of {written:,} alerts; use fewer flows"
                )
            alerts += [orjson.loads(message.value()) for message in messages]
    return [alert for alert in alerts if alert["detector"] == "model"]
