"""The alert record, and its stable id."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from flowweir.arrays import Floats, Ints

MODEL = "model"
SENSORS = ("suricata", "zeek")

_FIELDS = ("score", "flow_id", "src_ip", "src_port", "dst_ip", "dst_port", "proto")
_IDENTITY = ("detector", "src_ip", "dst_ip", "dst_port", "time", "flow_id")


class Finding(NamedTuple):
    """What a detector other than the model saw. Findings with one `key` are about one thing."""

    detector: str
    stage: str
    technique: str | None  # MITRE ATT&CK
    source: str | None  # None for a crowd.
    target: str | None
    port: int | None
    variant: str
    level: int  # The severity that it earns alone.
    text: str
    is_loud: bool = True  # Otherwise it is no alert, and only brings an incident's figures up to date.
    amount: int | None = None
    began: int | None = None
    rest: int = 0  # How long it may pause by its nature, as a slow beacon does.

    @property
    def key(self) -> str:
        where = "" if self.detector in SENSORS else f"{self.target} {self.port}"
        return f"{self.detector} {self.source} {where} {self.variant}"


def sensor_findings(flows: pl.DataFrame) -> Iterator[tuple[int, Finding]]:
    """Other sensors' alerts, which travel as rows of the flow table."""
    if "detector" not in flows.columns:
        return
    columns = ("detector", "signature", "priority", "src_ip", "dst_ip", "dst_port")
    alerts = flows.with_row_index().filter(pl.col("detector").is_not_null()).select("index", *columns)
    for row, sensor, signature, priority, source, target, port in alerts.iter_rows():
        signature = signature or "an alert"
        text = f"{source or 'A host'} triggered {signature}" + (f" on {target}" if target else "")
        detector = sensor if sensor in SENSORS else SENSORS[0]
        yield (
            row,
            Finding(detector, "signature", None, source, target, port, signature, int(priority == 1), text),
        )


def in_order(model_rows: Ints, others: Sequence[tuple[int, Finding]]) -> tuple[Ints, list[Finding | None]]:
    """The rows that alert, in flow order, each with its finding; None is the model's."""
    findings: list[Finding | None] = [None] * len(model_rows)
    if not others:
        return model_rows, findings
    rows = np.concatenate([[row for row, _ in others], model_rows])
    findings = [*(finding for _, finding in others), *findings]
    order = np.argsort(rows, kind="stable")
    return rows[order], [findings[at] for at in order.tolist()]


def alert_table(
    flows: pl.DataFrame, thresholds: Floats, families: pl.Series | None, findings: Sequence[Finding | None]
) -> pl.DataFrame:
    """One alert for each of these flows, at the time the flow ended. `families` are the model's guesses."""
    columns = {
        "time": flows.get_column("end"),
        "detector": pl.Series([MODEL] * flows.height),
        **{name: flows.get_column(name) for name in _FIELDS},
        "family": pl.Series([None] * flows.height, dtype=pl.String) if families is None else families,
    }
    scores = columns["score"].to_numpy()
    figures = zip(
        scores.round(3).tolist(), thresholds.round(3).tolist(), columns["family"].to_list(), strict=True
    )
    columns["reason"] = pl.Series(
        [
            f"flow scored {score}, threshold {threshold}{f', most like {family}' if family else ''}"
            for score, threshold, family in figures
        ]
    )
    if others := {at: finding for at, finding in enumerate(findings) if finding}:
        changes: dict[str, list[Any]] = {
            "detector": [finding.detector for finding in others.values()],
            "score": [None] * len(others),
            "family": [None] * len(others),
            "dst_ip": [finding.target for finding in others.values()],
            "dst_port": [finding.port for finding in others.values()],
            "reason": [finding.text for finding in others.values()],
        }
        for name, values in changes.items():
            columns[name] = (
                columns[name].clone().scatter(list(others), pl.Series(values, dtype=columns[name].dtype))
            )
    named = columns | {"time": columns["time"].cast(pl.Int64)}
    identities = (named[name].to_list() for name in _IDENTITY)
    return pl.DataFrame({"id": pl.Series(list(map(_id, *identities))), **columns})


def _id(
    detector: str, src: str | None, dst: str | None, port: int | None, time: int | None, flow: str | None
) -> str:
    """BLAKE2b-80 of `detector|src_ip|dst_ip|dst_port|microseconds|flow_id`, in hexadecimal."""
    numbers = f"{'' if port is None else port}|{'' if time is None else time}"
    return blake2b(
        f"{detector}|{src or ''}|{dst or ''}|{numbers}|{flow or ''}".encode(), digest_size=10
    ).hexdigest()
