"""What a sample of some files or a topic holds, and whether the model fits it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from flowweir import kafka
from flowweir.config import Config
from flowweir.detection import hosts
from flowweir.detection.drift import measure_drift
from flowweir.errors import FlowweirError
from flowweir.flows.files import PACKETS, open_files
from flowweir.flows.layout import ReadOptions
from flowweir.flows.messages import decode_messages
from flowweir.flows.stitching import stitch_file
from flowweir.flows.table import SCHEMA, concat, rfc3339
from flowweir.flows.tally import Tally
from flowweir.model.bundle import Bundle
from flowweir.model.confusion import Confusion
from flowweir.model.features import IS_EMPTY

TOO_MANY_ALERTS = 0.05  # Of the flows that are not labelled as attacks.
_CHUNK_CHARACTERS = 1 << 18
_MAX_FILES = 200
_INPUTS = [name for name in SCHEMA if name not in ("flow_id", "sampled", "label", "family")]


@dataclass
class Sample:
    tally: Tally = field(default_factory=Tally)
    tables: list[pl.DataFrame] = field(default_factory=list)
    extent: str = "all of it"
    faults: list[str] = field(default_factory=list)


def sample_files(paths: Sequence[Path], options: ReadOptions, size: int) -> Sample:
    sample, files = Sample(), open_files(paths, options)
    chosen = files[:: len(files) // _MAX_FILES + 1]
    for file in chosen:
        rows = 0
        try:
            for flows in file.read(sample.tally, _CHUNK_CHARACTERS):
                sample.tables.append(flows)
                if (rows := rows + flows.height) >= size / len(chosen):
                    sample.extent = "its first records"
                    break
        except FlowweirError as error:
            sample.faults.append(str(error))
    if len(files) > 1:
        sample.extent = f"{len(chosen):,} of {len(files):,} files, each from its start"
    return sample


def sample_topic(config: Config, options: ReadOptions, size: int) -> Sample:
    messages = kafka.latest_messages(config, size)
    decoded = decode_messages([message.value() for message in messages], options)
    batch = decoded.batch
    sample = Sample(Tally(skipped=batch.skipped, formats=batch.formats), [], "its latest messages")
    for rejection in batch.rejected:
        message = messages[decoded.message[rejection.row]]
        sample.tally.reject(rejection, f"partition {message.partition()}, offset {message.offset()}")
    for flows in stitch_file(iter([batch.flows.drop("row").sort("end", maintain_order=True)]), sample.tally):
        sample.tally.count(flows)
        sample.tables.append(flows)
    if not messages:
        sample.faults.append(f"topic {config.topic} is empty; is the sensor writing to it?")
    return sample


def report(sample: Sample, options: ReadOptions, bundle: Bundle, config: Config) -> dict[str, Any]:
    """`faults` keep the input from being used. `notes` explain results that may surprise."""
    tally = sample.tally
    rows = concat(sample.tables) if sample.tables else pl.DataFrame(schema=SCHEMA)
    flows = rows.filter(pl.col("detector").is_null()) if "detector" in rows else rows
    units = {format.name: format.units for format in options.formats} | {PACKETS: "measured from the packets"}
    first, last = rows.select(pl.col("start").min().to_physical(), pl.col("end").max().to_physical()).row(0)
    faults = list(sample.faults)
    if not rows.height and not faults:
        faults.append("no record is a flow or an alert; is the sensor's flow log switched on?")
    lacking = [name for name in bundle.own_columns if name not in flows]
    if flows.height and lacking:
        faults.append(f"the model needs {', '.join(lacking[:8])}, which these records lack")
    return {
        "sample": sample.extent,
        "formats": {
            name: {"records": n, "units": units[name]} for name, n in tally.formats.most_common() if n
        },
        "flows": tally.flows,
        "sensor_alerts": tally.alerts,
        "stitched": tally.stitched,
        "skipped": tally.skipped.total(),
        "rejected": dict(tally.rejected),
        "first": None if first is None else rfc3339(first),
        "last": None if last is None else rfc3339(last),
        "missing": {
            name: absent / flows.height for name in _INPUTS if (absent := flows.get_column(name).null_count())
        },
        "medians": flows.select(pl.col("duration", "bytes_fwd", "bytes_bwd").median()).row(0, named=True),
        "model": _fit(flows, bundle, config) if flows.height and not lacking else None,
        "notes": [*tally.notes(), *_notes(rows, flows, config)],
        "faults": faults,
    }


def _fit(flows: pl.DataFrame, bundle: Bundle, config: Config) -> dict[str, Any]:
    scored = flows.filter(~IS_EMPTY) if bundle.ignores_empty_flows else flows
    fit: dict[str, Any] = {"name": bundle.name, "id": bundle.id, "threshold": bundle.threshold}
    if not scored.height:
        return fit | {"verdict": "it scores none of these flows, since all their counts are zero"}
    alerted = bundle.score(scored) >= bundle.threshold
    labels = scored.get_column("label")
    confusion = Confusion.of(labels.drop_nulls().to_numpy(), alerted[labels.is_not_null().to_numpy()])
    unsuspected = alerted[labels.ne_missing(1).to_numpy()]
    drift = measure_drift(scored, bundle, config.drift_min_flows).get("training")
    absent = [name for name in bundle.features if name in SCHEMA and not scored.get_column(name).count()]
    if absent:
        verdict = f"no: these flows have no {', '.join(absent)}, so it would use its training median"
    elif len(unsuspected) < config.drift_min_flows:
        verdict = f"too few flows to say; that takes {config.drift_min_flows:,} that are not known attacks"
    elif unsuspected.mean() > TOO_MANY_ALERTS:
        verdict = "poorly, unless this sample is full of attacks; train a model on this network's traffic"
    else:
        verdict = f"it is quiet enough: at most {TOO_MANY_ALERTS:.0%} of the flows not known as attacks alert"
    return fit | {
        "alert_rate": float(alerted.mean()),
        "far": confusion.far,
        "recall": confusion.recall,
        "drift": drift and drift.mean,
        "verdict": verdict,
    }


def _notes(rows: pl.DataFrame, flows: pl.DataFrame, config: Config) -> Iterator[str]:
    def share(condition: pl.Expr) -> float:
        return float(flows.select(condition.fill_null(False).mean()).item() or 0)

    if rows.height and not (rows.get_column("src_ip").count() and rows.get_column("end").count()):
        yield "without addresses and times, flows are scored but form no incidents"
    elif rows.height:
        addresses = pl.concat([rows.get_column("src_ip"), rows.get_column("dst_ip")]).drop_nulls().unique()
        if not (hosts.Site(config.home_net, ()).hosts(addresses).traits & hosts.HOME).any():
            yield "no address is in a home network; name yours with --home-net"
    if share(pl.col("end") > datetime.now(UTC) + timedelta(minutes=10)) > 0.5:
        yield "most flows end in the future; if the sensor writes local times, give --timezone"
    if (empty := share(IS_EMPTY)) > 0.2:
        yield f"{empty:.0%} of the flows have all counts zero; with offloaded checksums, Zeek needs -C"
    if (silent := share((pl.col("packets_bwd") == 0) | (pl.col("packets_fwd") == 0))) > 0.8:
        yield f"{silent:.0%} of the flows go one way only: a scan, or a sensor that sees one direction"
    size = pl.col("bytes_fwd") / pl.col("packets_fwd")
    if share((pl.col("packets_fwd") > 0) & ~size.is_between(20, 65535)) > 0.2:
        yield "many flows have an impossible number of bytes a packet; are the counts in other units?"
