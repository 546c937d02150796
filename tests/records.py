"""Small invented records, and a model whose verdict a test can set."""

import json
from functools import cache
from itertools import count

import numpy as np
import polars as pl

from flowweir import archive
from flowweir.correlation.incident import parsed
from flowweir.engine import Engine
from flowweir.flows.layout import ReadOptions
from flowweir.flows.messages import decode_messages
from flowweir.model.bundle import Bundle
from flowweir.model.features import COMMON
from flowweir.model.predictors import Linear
from flowweir.settings import EngineSettings

A, B = "192.0.2.1", "198.51.100.7"
T = 1_700_000_000
_numbers = count()


def conn(time=0.0, source=A, target=B, port=4444, alerts=True, **changes):
    """A Zeek record that ends `time` seconds after T. The size model alerts on it, or not."""
    return {
        "ts": T + time,
        "uid": f"C{next(_numbers)}",
        "id.orig_h": source,
        "id.orig_p": 40000,
        "id.resp_h": target,
        "id.resp_p": port,
        "proto": "tcp",
        "conn_state": "SF",
        "orig_pkts": 10,
        "orig_ip_bytes": 5000 if alerts else 500,
        "resp_pkts": 8,
        "resp_ip_bytes": 700,
        **changes,
    }


def table(records):
    batch = decode_messages([json.dumps(record).encode() for record in records], ReadOptions()).batch
    assert not batch.rejected
    return batch.flows.drop("row")


def write_json(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@cache
def size_bundle():
    """Alerts on flows that send 1,000 bytes or more."""
    weights = np.array([0, 0.001, 0, 0])
    bundle = Bundle(
        "size",
        "logistic",
        "common",
        COMMON,
        np.zeros(4),
        np.zeros(4),
        np.ones(4),
        Linear(weights, -1.0),
        0.5,
        "fixed",
    )
    flows = table([conn(alerts=False), conn()])
    return bundle.with_references(training=flows, benign=flows.head(1))


class Run:
    """An engine, and all that it has put out."""

    def __init__(self, bundle=None, **settings):
        self.engine = Engine(bundle or size_bundle(), EngineSettings(**{"table_rows": 8192, **settings}))
        self.alerts, self.events = [], []

    def feed(self, flows, lane=0, unread=()):
        self.engine.timeline.add(lane, flows if isinstance(flows, pl.DataFrame) else table(flows))
        for findings in self.engine.step(unread):
            self.alerts += [] if findings.alerts is None else findings.alerts.to_dicts()
            self.events += map(parsed, findings.incidents)
        return self

    def restarted(self):
        engine = Engine(self.engine.bundle, self.engine.settings)
        engine.restore(archive.unpack(archive.pack(self.engine.snapshot())))
        self.engine = engine
        return self

    def idle(self):
        self.events += map(parsed, self.engine.idle().incidents)
        return self

    def finish(self):
        """Each incident's final state, merged ones left out."""
        self.events += map(parsed, self.engine.finish().incidents)
        return [event for event in {e["id"]: e for e in self.events}.values() if event["status"] != "merged"]
