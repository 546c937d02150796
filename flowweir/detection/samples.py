"""The few flows that an incident keeps to show."""

import orjson
import polars as pl

from flowweir.detection.alerts import MODEL
from flowweir.flows.table import SCHEMA, json_lines
from flowweir.model.bundle import Bundle
from flowweir.model.drivers import drivers


def describe_samples(
    flows: pl.DataFrame, alerts: pl.DataFrame, bundle: Bundle
) -> tuple[list[str], list[str]]:
    """Each flow as a native record with what raised its alert, and each alert's fuller reason."""
    records = json_lines(flows[list(SCHEMA)].hstack(alerts["score", "community_id"])).split("\n")
    samples, reasons = [], []
    for record, detector, reason, driven_by in zip(
        records, alerts["detector"], alerts["reason"], drivers(bundle, flows), strict=False
    ):
        driven_by = driven_by if detector == MODEL else {}
        samples.append(
            f'{record[:-1]},"raised_by":"{detector}","drivers":{orjson.dumps(driven_by).decode()}}}'
        )
        named = ", ".join(f"{feature} = {value:g}" for feature, value in driven_by.items())
        reasons.append(f"{reason}; driven by {named}" if named else reason)
    return samples, reasons
