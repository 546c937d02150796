"""flowweir's features and preprocessing in NumPy, and the same trees in XGBoost."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import xgboost

from flowweir.flows.ports import EVERYDAY_PORTS, SERVICE_PORTS

Columns = Mapping[str, np.ndarray]  # NUMBERS as floats, `host`, and the flags `is_tcp` and `has_failed`.

NUMBERS = ("ts", "duration", "id.resp_p", "orig_ip_bytes", "resp_ip_bytes", "orig_pkts", "resp_pkts")
TEXTS = ("id.orig_h", "proto", "conn_state")
FAILED_STATES = ["S0", "SH", "RSTOS0", "REJ"]
_IS_EVERYDAY = np.isin(np.arange(1 << 16), [*EVERYDAY_PORTS, *SERVICE_PORTS])


def features(flows: Columns) -> dict[str, np.ndarray]:
    duration, port = flows["duration"], flows["id.resp_p"]
    bytes_fwd, bytes_bwd = flows["orig_ip_bytes"], flows["resp_ip_bytes"]
    packets_fwd, packets_bwd = flows["orig_pkts"], flows["resp_pkts"]
    size = bytes_fwd + bytes_bwd
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "duration": duration,
            "bytes_fwd": bytes_fwd,
            "bytes_bwd": bytes_bwd,
            "bps": size / duration,
            "packets_fwd": packets_fwd,
            "packets_bwd": packets_bwd,
            "pps": (packets_fwd + packets_bwd) / duration,
            "packet_size_fwd": bytes_fwd / np.maximum(packets_fwd, 1),
            "packet_size_bwd": bytes_bwd / np.maximum(packets_bwd, 1),
            "share_fwd": bytes_fwd / size,
            "proto": np.where(flows["is_tcp"], 6, 17),  # The workload has no other protocol.
            "dst_port": port,
            "port_is_everyday": _IS_EVERYDAY[port.astype(np.uint16)],
            "port_is_web": (port == 80) | (port == 443),
            "port_is_system": port < 1024,
            "failed": flows["has_failed"],
        }


class Model:
    def __init__(self, folder: Path) -> None:
        fitted = json.loads((folder / "preprocessing.json").read_text())
        self.threshold: float = fitted["threshold"]
        self._features: list[str] = fitted["features"]
        self._medians, self._means, self._scales = (
            np.array(fitted[name])[:, None] for name in ("medians", "means", "scales")
        )
        self._booster = xgboost.Booster(model_file=folder / "booster.ubj")
        self._booster.set_param("nthread", 1)

    def score(self, flows: Columns) -> np.ndarray:
        by_name = features(flows)
        matrix = np.array([by_name[name] for name in self._features], np.float64)
        np.copyto(matrix, self._medians, where=~np.isfinite(matrix))
        matrix -= self._means
        matrix /= self._scales
        return self._booster.inplace_predict(np.ascontiguousarray(matrix.T, np.float32))
