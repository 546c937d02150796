"""The few flows that an incident keeps to show."""

import orjson
import polars as pl

from flowweir.arrays import Ints
from flowweir.detection.alerts import MODEL
from flowweir.flows.table import SCHEMA, json_lines
from flowweir.model.bundle import Bundle
from flowweir.model.drivers import drivers


def describe_samples(
    flows: pl.DataFrame, alerts: pl.DataFrame, places: Ints, bundle: Bundle
) -> tuple[list[str], pl.Series]:
    """The flows at these places as native records with what raised their alerts, and all alerts' reasons,
    which for these say more."""
    raised = [
        alerts.get_column("score"),
        alerts.get_column("community_id"),
        alerts.get_column("detector").alias("raised_by"),
    ]
    records = pl.DataFrame([*map(flows.get_column, SCHEMA), *raised])[places]
    samples, reasons = [], alerts.get_column("reason").to_list()
    for at, record, detector, driven_by in zip(
        places.tolist(),
        json_lines(records).split("\n"),
        records.get_column("raised_by").to_list(),
        drivers(bundle, flows[places] if bundle.own_columns else records),
        strict=False,
    ):
        driven_by = driven_by if detector == MODEL else {}
        samples.append(f'{record[:-1]},"drivers":{orjson.dumps(driven_by).decode()}}}')
        if driven_by:
            reasons[at] += "; driven by " + ", ".join(
                [f"{name} = {value:g}" for name, value in driven_by.items()]
            )
    return samples, pl.Series("reason", reasons)
