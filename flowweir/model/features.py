"""The one feature function, used in training and in scoring."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from flowweir.arrays import Floats
from flowweir.flows.ports import EVERYDAY_PORTS, SERVICE_PORTS
from flowweir.flows.table import COUNTS, STATE


class _Numbers(dict[str, Floats]):
    """A table's columns, with NaN for null. NumPy, since planning a query costs more than a step's sums."""

    def __init__(self, flows: pl.DataFrame) -> None:
        self._flows = flows

    def __missing__(self, name: str) -> Floats:
        column = self._flows.get_column(name)
        column = column.cast(STATE).to_physical() if name == "state" else column
        return self.setdefault(name, column.cast(pl.Float64).to_numpy())


_Definition = Callable[[_Numbers], Floats]
_REFUSED, _UNANSWERED = map(STATE.categories.index_of, ("refused", "unanswered"))


def _column(name: str) -> _Definition:
    return lambda flow: flow[name]


def _port_in(ports: Sequence[int]) -> _Definition:
    flags = np.zeros((1 << 16) + 1)
    flags[list(ports)], flags[-1] = 1, np.nan
    return lambda flow: flags.take(np.fmin(flow["dst_port"], 1 << 16).astype(np.int32))


def _has_failed(flow: _Numbers) -> Floats:
    state = flow["state"]
    is_silent = 1 - np.sign(flow["packets_bwd"])
    return np.where(np.isnan(state), is_silent, (state == _REFUSED) | (state == _UNANSWERED))


# A division by zero gives a value that is not finite, which counts as missing.
_DEFINITIONS: dict[str, tuple[str, _Definition]] = {
    "duration": ("s", _column("duration")),
    "bytes_fwd": ("IP bytes", _column("bytes_fwd")),
    "bytes_bwd": ("IP bytes", _column("bytes_bwd")),
    "bps": ("IP bytes/s", lambda flow: (flow["bytes_fwd"] + flow["bytes_bwd"]) / flow["duration"]),
    "packets_fwd": ("packets", _column("packets_fwd")),
    "packets_bwd": ("packets", _column("packets_bwd")),
    "pps": ("packets/s", lambda flow: (flow["packets_fwd"] + flow["packets_bwd"]) / flow["duration"]),
    "packet_size_fwd": ("IP bytes", lambda flow: flow["bytes_fwd"] / np.maximum(flow["packets_fwd"], 1)),
    "packet_size_bwd": ("IP bytes", lambda flow: flow["bytes_bwd"] / np.maximum(flow["packets_bwd"], 1)),
    "share_fwd": ("share of bytes", lambda flow: flow["bytes_fwd"] / (flow["bytes_fwd"] + flow["bytes_bwd"])),
    "proto": ("IANA number", _column("proto")),
    "dst_port": ("port", _column("dst_port")),
    # A port's number says little on another network, where its kind still does.
    "port_is_everyday": ("0 or 1", _port_in([*EVERYDAY_PORTS, *SERVICE_PORTS])),
    "port_is_web": ("0 or 1", _port_in([80, 443])),
    "port_is_system": ("0 or 1", _port_in(range(1024))),
    "failed": ("0 or 1", _has_failed),
}
COMMON = ("duration", "bytes_fwd", "bytes_bwd", "bps")
FLOW = tuple(_DEFINITIONS)

# Zeek writes such rows when checksums are offloaded.
IS_EMPTY = pl.all_horizontal(pl.col(name) == 0 for name in COUNTS).fill_null(False)


def is_known(name: str) -> bool:
    """Any other feature is a format's own column, `format.column`, or a category, `format.column=value`."""
    return name in _DEFINITIONS or "." in name.partition("=")[0]


def unit(name: str) -> str:
    return _DEFINITIONS[name][0] if name in _DEFINITIONS else "0 or 1" if "=" in name else "as written"


def own_columns_of(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.partition("=")[0] for name in names if name not in _DEFINITIONS))


def feature_matrix(flows: pl.DataFrame, names: Sequence[str]) -> Floats:
    """One row per flow, with NaN for what is missing."""
    matrix = np.empty((flows.height, len(names)), order="F")
    for at, values in enumerate(feature_columns(flows, names)):
        matrix[:, at] = values
    matrix[np.isinf(matrix)] = np.nan
    return matrix


def feature_columns(flows: pl.DataFrame, names: Sequence[str]) -> Iterator[Floats]:
    """Each feature in turn. A value that is not finite is missing."""
    numbers = _Numbers(flows)
    for name in names:
        column, is_category, value = name.partition("=")
        if name in _DEFINITIONS:
            with np.errstate(all="ignore"):
                values = _DEFINITIONS[name][1](numbers)
            yield values
        elif column not in flows:
            yield np.full(flows.height, 0 if is_category else np.nan)
        elif is_category:
            yield flows.get_column(column).cast(pl.String).eq_missing(value).cast(pl.Float64).to_numpy()
        else:
            yield numbers[column]
