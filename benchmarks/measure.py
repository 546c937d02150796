"""CPU time, memory and latency of a program that is running. Linux only."""

import os
import re
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Protocol

import numpy as np
import orjson
from confluent_kafka import Consumer, Producer, TopicPartition

ONE_THREAD = {"POLARS_MAX_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
ALERTS = "flowweir.alerts"
_QUIET_SECONDS = 1


class Program(Protocol):
    process: subprocess.Popen[bytes]


def family(pid: int) -> list[int]:
    """A process and its living descendants."""
    children: list[str] = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):  # The thread may have ended.
            children += (task / "children").read_text().split()
    return [pid, *(member for child in children for member in family(int(child)))]


def resident_megabytes(program: Program, measure: str = "VmRSS") -> float:
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in family(program.process.pid))
    sizes = re.findall(rf"{measure}:\s+(\d+)", "".join(statuses))
    return sum(map(int, sizes)) * 1024 / 1e6


def usage(program: Program) -> tuple[float, float]:
    """CPU seconds of all threads and child processes, and peak resident megabytes."""
    ticks = 0
    for pid in family(program.process.pid):
        after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        ticks += sum(map(int, after_name[11:15]))  # Its own, and those of children that have ended.
    return ticks / os.sysconf("SC_CLK_TCK"), resident_megabytes(program, "VmHWM")


def alert_reader(address: str) -> Consumer:
    return Consumer({"bootstrap.servers": address, "group.id": "measure", "fetch.wait.max.ms": 5})


def alert_ends(reader: Consumer) -> list[TopicPartition]:
    return [
        TopicPartition(ALERTS, at, reader.get_watermark_offsets(TopicPartition(ALERTS, at))[1])
        for at in reader.list_topics(ALERTS).topics[ALERTS].partitions
    ]


def alert_delays(address: str, topic: str, lines: list[bytes], rate: int) -> np.ndarray:
    """Milliseconds from `produce` of a flow until a consumer has the model's alert on it."""
    producer = Producer({"bootstrap.servers": address})
    producer.list_topics(topic)
    sent_at, received, sent = np.zeros(len(lines)), [], 0
    with closing(alert_reader(address)) as reader:
        reader.assign(alert_ends(reader))
        time.sleep(1)  # For the reader to connect.
        began = active = time.monotonic()
        # Reading goes on while alerts come, or a program that falls behind would lose its worst delays.
        while (now := time.monotonic()) < active + _QUIET_SECONDS:
            due = min(len(lines), int((now - began) * rate))
            sent_at[sent:due] = now
            for line in lines[sent:due]:
                producer.produce(topic, line)
            producer.poll(0)
            messages = reader.consume(1000, 0.002)
            received += [(time.monotonic(), message.value()) for message in messages]
            if messages or due > sent:
                active = time.monotonic()
            sent = due
    sent_at_by_id = {orjson.loads(line)["uid"]: at for line, at in zip(lines, sent_at, strict=True)}
    alerts = ((at, orjson.loads(value)) for at, value in received)
    return np.array(
        [
            1000 * (at - sent_at_by_id[alert["flow_id"]])
            for at, alert in alerts
            if alert["detector"] == "model" and alert["flow_id"] in sent_at_by_id
        ]
    )
