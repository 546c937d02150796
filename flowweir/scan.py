"""The engine over files."""

import resource
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from flowweir.console.report import report
from flowweir.correlation.evidence import SEVERITIES
from flowweir.correlation.incident import Event
from flowweir.engine import Engine, Findings
from flowweir.flows.files import FlowFile, Tally, open_files
from flowweir.flows.layout import ReadOptions
from flowweir.flows.table import SCHEMA, json_lines
from flowweir.staging import staged
from flowweir.timeline.clock import NO_TIME
from flowweir.timeline.lane import Lane

_PEEK_CHARACTERS = 1 << 16
_UNCORRELATED = {"no_address": "their flows have no addresses", "no_time": "their flows have no times"}


@dataclass
class Scan:
    summary: dict[str, Any] = field(default_factory=dict)
    incidents: list[Event] = field(default_factory=list)  # The worst first.


def scan(
    paths: Sequence[Path],
    engine: Engine,
    options: ReadOptions,
    out: Path | None,
    on_progress: Callable[[int], object] = lambda flows: None,
) -> Scan:
    """Results replace those in `out` only once the whole scan has succeeded."""
    engine.correlator.incidents.reports_open = False
    with ExitStack() as stack:

        def writer(name: str) -> Callable[[bytes], object]:
            return stack.enter_context(staged(out / name)).write if out else lambda content: None

        write_alerts, write_rejected = writer("alerts.jsonl"), writer("rejected.jsonl")
        tally = Tally(lambda letter: write_rejected(orjson.dumps(letter) + b"\n"))
        lacking = {name for name in engine.bundle.features if name in SCHEMA}
        final: dict[str, Event] = {}
        for findings in _run(open_files(paths, options), engine, tally, lacking):
            if out and findings.alerts is not None:
                write_alerts(json_lines(findings.alerts).encode())
            final.update((event["id"], event) for event in findings.incidents)
            on_progress(tally.flows)
        tally.require_flows(paths)
        incidents = sorted(
            (event for event in final.values() if event["status"] != "merged"), key=_worst_first
        )
        summary = _summary(engine, tally, incidents, lacking)
        write_incident = writer("incidents.jsonl")
        for event in incidents if out else ():
            write_incident(orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE))
        writer("summary.json")(orjson.dumps(summary, option=orjson.OPT_INDENT_2) + b"\n")
        if out:
            writer("report.html")(report(engine, summary, incidents))
    return Scan(summary, incidents)


def _run(files: list[FlowFile], engine: Engine, tally: Tally, lacking: set[str]) -> Iterator[Findings]:
    """Each file is a lane, and is opened only when the merge reaches its first flow."""
    starts = [_first_clock(file) for file in files] if len(files) > 1 else [NO_TIME]
    unopened = sorted(range(len(files)), key=lambda lane: (starts[lane], lane), reverse=True)
    readers: dict[int, Iterator[pl.DataFrame]] = {}
    timeline = engine.timeline
    if len(files) > 100:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, max(soft, len(files) + 256)), hard))
    while readers or unopened:
        if unopened:
            timeline.expect(unopened[-1], starts[unopened[-1]])
        lane = timeline.awaited([*readers, *unopened[-1:]])[0]
        if lane not in readers:
            readers[unopened.pop()] = files[lane].read(tally)
            if unopened:
                timeline.expect(unopened[-1], starts[unopened[-1]])
        if (flows := next(readers[lane], None)) is None:
            del readers[lane]
        else:
            lacking -= {name for name in lacking if flows.get_column(name).count()}
            timeline.add(lane, flows)
        unread = {*readers, *unopened[-1:]}
        yield from engine.step(unread)
        timeline.lanes = {n: lane for n, lane in timeline.lanes.items() if n in unread or lane.height}
    yield engine.finish()


def _first_clock(file: FlowFile) -> int:
    if not file.can_be_read_twice:
        return NO_TIME
    lane = Lane()
    for flows in file.read(Tally(), _PEEK_CHARACTERS):
        if flows.height:
            lane.add(flows)
            break
    return int(next((clock for clock in lane.clocks if clock != NO_TIME), NO_TIME))


def _worst_first(incident: Event) -> tuple[int, int, str]:
    return -SEVERITIES.index(incident["severity"]), -incident["alerts"], incident["first_seen"]


def _summary(engine: Engine, tally: Tally, incidents: list[Event], lacking: set[str]) -> dict[str, Any]:
    confusion = engine.outcomes.total
    notes = tally.notes()
    if lacking:
        notes.append(f"no flow has {', '.join(sorted(lacking))}, so the model used its training median there")
    for reason, count in engine.correlator.uncorrelated.items():
        if count:
            notes.append(f"{count:,} alerts were not correlated, because {_UNCORRELATED[reason]}")
    severities = Counter(incident["severity"] for incident in incidents)
    drift = engine.drift_report()
    if engine.budget.is_misfit:
        notes.append(
            "the model does not fit this network; see flowweir calibrate, or train on your own flows"
        )
    rates = {"far": confusion.far, "recall": confusion.recall}
    return {
        "flows": tally.flows,
        "sensor_alerts": tally.alerts,
        "stitched": tally.stitched,
        "rejected": tally.rejected.total(),
        "skipped": tally.skipped.total(),
        "alerts": engine.alerts.total(),
        "incidents": len(incidents),
        **{name: rate for name, rate in rates.items() if rate is not None},
        **({"confusion": vars(confusion)} if any(vars(confusion).values()) else {}),
        "rejected_by_reason": dict(tally.rejected),
        "alerts_by_detector": dict(+engine.alerts),
        "incidents_by_severity": {severity: severities[severity] for severity in SEVERITIES},
        "uncorrelated": dict(engine.correlator.uncorrelated),
        "time_outliers": engine.timeline.outliers,
        "time_jumps": engine.timeline.epoch,
        "evictions": engine.evictions,
        "drift": {
            name: {"mean": measured.mean, **measured.by_feature}
            for name, measured in drift.references.items()
        },
        "drifted_from_site_baseline": drift.drifted,
        "model": {
            "name": engine.bundle.name,
            "id": engine.bundle.id,
            "threshold": engine.threshold,
            "frozen_threshold": engine.bundle.threshold,
        },
        "notes": notes,
    }
