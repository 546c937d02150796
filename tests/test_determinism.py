"""A backlog has one result, however it is cut, whichever partition comes first, and across snapshots."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowweir import archive
from tests.records import Run, conn, table

HOSTS = [f"10.0.0.{n}" for n in range(1, 9)] + [f"192.0.2.{n}" for n in range(1, 9)]
SETTINGS = {"window": 60, "drift_window": 100, "far_window": 100}


def backlog(seed):
    """Partitions with ties, late flows, gaps, wild times, missing times and jumps both ways."""
    draw = random.Random(seed)
    lanes, now = [[] for _ in range(draw.randint(1, 4))], 0
    for _ in range(draw.randint(1, 400)):
        now += draw.choices([0, 1, 20, 200, 9e7, -9e7], [30, 50, 10, 3, 0.4, 0.4])[0]
        record = conn(
            now + draw.choices([0, -30, -900, 5e8, -5e8], [80, 10, 4, 1, 1])[0],
            *draw.sample(HOSTS, 2),
            port=draw.choice([53, 80, 4444]),
            alerts=draw.random() < 0.4,
            label=draw.choice(["Benign", "Malicious"]),
        )
        draw.choice(lanes).append(record | ({"ts": None} if draw.random() < 0.01 else {}))
    return {lane: table(records) for lane, records in enumerate(lanes) if records}


def result(lanes, draw, largest, restart_chance=0.0):
    run, left = Run(**SETTINGS), dict(lanes)
    while left:
        lane, size = draw.choice(sorted(left)), draw.randint(1, largest)
        piece, left[lane] = left[lane].head(size), left[lane].slice(size)
        if left[lane].is_empty():
            del left[lane]
        run.feed(piece, lane, unread=set(left))
        if draw.random() < restart_chance:
            run.restarted()
    engine = run.engine
    assert engine.flows == sum(flows.height for flows in lanes.values())
    run.finish()
    counts = engine.timeline.epoch, engine.timeline.outliers, engine.outcomes.rolling, engine.alerts
    return run.alerts, run.events, counts, engine.drift.flows().rows()


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(0, 10**6), st.sampled_from([3, 20, 150]))
def test_batch_size_and_arrival_order_change_nothing(content, arrival, largest):
    lanes = backlog(content)
    assert result(lanes, random.Random(arrival), largest) == result(lanes, random.Random(0), 10**9)


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_restarts_from_a_snapshot_change_nothing(content):
    lanes = backlog(content)
    assert result(lanes, random.Random(1), 40, restart_chance=0.5) == result(lanes, random.Random(0), 10**9)


@pytest.mark.parametrize("name", Run().engine.parts)
def test_every_stateful_part_survives_a_snapshot(name):
    used = Run(**SETTINGS).feed(backlog(5)[0]).feed([conn(7)], lane=1, unread={0, 2})
    used.engine.silences.replace([[1, "10.0.0.0/8", None, None]])
    saved = archive.pack(used.engine.parts[name].snapshot())
    fresh = Run(**SETTINGS).engine.parts[name]
    assert archive.pack(fresh.snapshot()) != saved
    fresh.restore(archive.unpack(saved))
    assert archive.pack(fresh.snapshot()) == saved
