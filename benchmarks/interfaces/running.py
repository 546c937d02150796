"""The daemon and its console."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import orjson
from confluent_kafka import Producer

from benchmarks.console import PATHS, fetch_seconds
from benchmarks.interfaces.bench import Bench, Cost
from benchmarks.interfaces.inputs import TRICKLE_RATE, Log
from benchmarks.measure import usage
from tests.program import Daemon

_PATIENCE = 900
_SETTLING_FLOWS = 30


@contextmanager
def _running(bench: Bench, *options: object) -> Iterator[Daemon]:
    daemon = Daemon(bench.new_folder(), *options)
    try:
        yield daemon.started()
    finally:
        daemon.stop()


@contextmanager
def _caught_up(bench: Bench, log: Log) -> Iterator[tuple[Daemon, float]]:
    """A daemon that has read the log, and the seconds that took."""
    options = "--follow", bench.path(log), *bench.engine_options(log)
    began = time.perf_counter()
    with _running(bench, *options) as daemon:
        daemon.wait_for_flows(log.flows, _PATIENCE, pause=0.25)
        yield daemon, time.perf_counter() - began


def _cost_of(work: Callable[[], object], daemon: Daemon) -> Cost:
    began, (before, _) = time.perf_counter(), usage(daemon)
    work()
    after, peak = usage(daemon)
    return Cost(after - before, time.perf_counter() - began, peak)


def follow(bench: Bench, log: Log) -> Cost:
    with _caught_up(bench, log) as (daemon, wall):
        cpu, peak = usage(daemon)
    return Cost(cpu, wall, peak)


def console(bench: Bench, log: Log) -> Cost:
    """Each kind of page once, and the pages of the five worst incidents."""
    with _caught_up(bench, log) as (daemon, _):
        time.sleep(1)  # For the last incidents to be stored.
        worst = orjson.loads(daemon.get("/api/incidents")[1])["incidents"][:5]
        paths = [path for path in PATHS if not path.startswith("/incidents/")]
        paths += [f"/incidents/{incident['id']}" for incident in worst]
        return _cost_of(lambda: [fetch_seconds(daemon, path) for path in paths], daemon)


def live(source: str, is_idle: bool, bench: Bench, log: Log) -> Cost:
    """The log's flows arrive one by one in real time, or none does for as long. Nobody scrapes meanwhile."""
    longer = Log(log.shape, _SETTLING_FLOWS + log.flows)
    lines = bench.path(longer).read_bytes().splitlines()
    with _SOURCES[source](bench) as (options, send), _running(bench, *options) as daemon:

        def drip(due: list[bytes]) -> None:
            for line in due:
                if not is_idle:
                    send(line)
                time.sleep(1 / TRICKLE_RATE)

        for line in lines[:_SETTLING_FLOWS]:
            send(line)
        daemon.wait_for_flows(_SETTLING_FLOWS)
        cost = _cost_of(lambda: drip(lines[_SETTLING_FLOWS:]), daemon)
        daemon.wait_for_flows(_SETTLING_FLOWS if is_idle else len(lines))
    return cost


_Source = Iterator[tuple[tuple[object, ...], Callable[[bytes], object]]]  # The options, and how to send.


@contextmanager
def _file(bench: Bench) -> _Source:
    with (path := bench.new_folder() / "conn.log").open("wb", buffering=0) as file:
        yield ("--follow", path), lambda line: file.write(line + b"\n")


@contextmanager
def _topic(bench: Bench) -> _Source:
    bench.broker.create_topic(topic := f"live-{time.time_ns()}", 4)
    producer = Producer({"bootstrap.servers": bench.broker.address})
    options = "--kafka", bench.broker.address, "--topic", topic, "--group", topic
    yield options, lambda line: producer.produce(topic, line)
    producer.flush()


_SOURCES = {"follow": _file, "kafka": _topic}
