"""The stateless half of the job: a batch of messages to scored flows."""

from typing import Any, NamedTuple

import numpy as np
import orjson

from benchmarks.peers.jobs.model import Columns, Model

Alert = dict[str, Any]


class Scored(NamedTuple):
    hosts: np.ndarray
    ends: np.ndarray
    alerts: list[Alert]


def scored(model: Model, values: list[bytes], flows: Columns) -> Scored:
    scores, ends = model.score(flows), flows["ts"] + flows["duration"]
    rows = np.flatnonzero(scores >= model.threshold)
    rows = rows[ends[rows].argsort()]
    alerts = []
    for row, score, end in zip(rows.tolist(), scores[rows].tolist(), ends[rows].tolist(), strict=True):
        # Few flows alert, so parsing those again costs less than decoding these fields for all.
        record = orjson.loads(values[row])
        alerts.append(
            {
                "time": end,
                "detector": "model",
                "score": score,
                "flow_id": record["uid"],
                "src_ip": record["id.orig_h"],
                "dst_ip": record["id.resp_h"],
                "dst_port": record["id.resp_p"],
            }
        )
    return Scored(flows["host"], ends, alerts)
