"""The alert record, and its stable id."""

from hashlib import blake2b

import polars as pl

MODEL = "model"
DETECTORS = (MODEL,)
FIELDS = (
    "id",
    "time",
    "detector",
    "score",
    "flow_id",
    "src_ip",
    "src_port",
    "dst_ip",
    "dst_port",
    "proto",
    "reason",
)

_IDENTITY = pl.concat_str(
    (
        pl.col(name).to_physical().cast(pl.String).fill_null("")
        for name in ("detector", "src_ip", "dst_ip", "dst_port", "time", "flow_id")
    ),
    separator="|",
).cast(pl.Binary)


def alert_ids(alerts: pl.DataFrame) -> list[str]:
    """BLAKE2b-80 of `detector|src_ip|dst_ip|dst_port|microseconds|flow_id`, in hexadecimal."""
    return [
        blake2b(text, digest_size=10).hexdigest() for text in alerts.select(_IDENTITY).to_series().to_list()
    ]


def model_alerts(flows: pl.DataFrame, threshold: float) -> pl.DataFrame:
    """One alert for each of these scored flows, at the time the flow ended."""
    reason = pl.format("flow scored {}, threshold {}", pl.col("score").round(3), pl.lit(f"{threshold:.3g}"))
    alerts = flows.select(
        pl.col("end").alias("time"), pl.lit(MODEL).alias("detector"), *FIELDS[3:-1], reason=reason
    )
    return alerts.insert_column(0, pl.Series("id", alert_ids(alerts), pl.String))
