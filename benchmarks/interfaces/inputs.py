"""Synthetic Zeek JSON logs, in shapes that nothing was tuned to."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import workload
from flowweir.demo.traffic import Traffic, in_order

OFFICE, IPV6, MANY_HOSTS, ALL_ALERTING = "office", "ipv6", "many-hosts", "all-alerting"
HUGE_INCIDENT, TRICKLE = "huge-incident", "trickle"
SHAPES = (OFFICE, IPV6, MANY_HOSTS, ALL_ALERTING, HUGE_INCIDENT, TRICKLE)
TRICKLE_RATE = 10

_PIECE = 250_000
_ADDRESSES = ("id.orig_h", "id.resp_h")
_ATTACKER, _VICTIM = "10.20.200.1", "10.20.200.2"
_SWEPT_PORTS = 100
_WRONG_LABELS = 0.02  # Or the learners would have nothing left to do after their first split.


@dataclass(frozen=True)
class Log:
    shape: str
    flows: int
    is_labelled: bool = False

    def written(self, folder: Path) -> Path:
        path = folder / f"{self.shape}-{self.flows}{'-labelled' * self.is_labelled}.json"
        if not path.exists():
            with path.open("wb") as file:
                for piece in self.pieces():
                    piece.write_ndjson(file)
        return path

    def pieces(self) -> Iterator[pl.DataFrame]:
        traffic, random = Traffic(11, hosts=workload.HOSTS), np.random.default_rng(11)
        rate = TRICKLE_RATE if self.shape == TRICKLE else workload.FLOWS_A_SECOND
        for first in range(0, self.flows, _PIECE):
            count = min(_PIECE, self.flows - first)
            table = in_order(*self._parts(traffic, count, first / rate, count / rate))
            if self.shape == IPV6:
                table = table.with_columns(map(_as_ipv6, _ADDRESSES))
            elif self.shape == MANY_HOSTS:
                table = _with_many_hosts(table, self.flows // 2, random)
            yield _with_mistakes(table, random) if self.is_labelled else table.drop("label", "detailedlabel")

    def _parts(self, traffic: Traffic, count: int, *period: float) -> list[pl.DataFrame]:
        attacks = []
        if self.shape == HUGE_INCIDENT:
            scan = traffic.port_scan(_ATTACKER, _VICTIM, count * 8 // 10, *period)
            probe = pl.col("id.resp_p")
            attacks.append(
                scan.with_columns(
                    _dotted(10, (probe // _SWEPT_PORTS) + (30 << 16)).alias("id.resp_h"),
                    probe % _SWEPT_PORTS + 1,
                )
            )
        if self.is_labelled:
            attacks.append(traffic.password_guessing(_ATTACKER, _VICTIM, count // 20, *period))
            attacks.append(traffic.flood(count // 100, _VICTIM, count // 20, *period))
        return [traffic.benign(count - sum(map(len, attacks)), *period), *attacks]


def _dotted(network: int, number: pl.Expr) -> pl.Expr:
    return pl.format(f"{network}.{{}}.{{}}.{{}}", number // 65536 % 256, number // 256 % 256, number % 256)


def _as_ipv6(column: str) -> pl.Expr:
    """Home hosts get unique local addresses, and the rest those for documentation."""
    address = pl.col(column)
    prefix = pl.when(address.str.starts_with("10.")).then(pl.lit("fd12:3456")).otherwise(pl.lit("2001:db8"))
    return (prefix + ":789a:1:" + address.str.replace_all(".", ":", literal=True)).alias(column)


def _with_many_hosts(table: pl.DataFrame, hosts: int, random: np.random.Generator) -> pl.DataFrame:
    return table.with_columns(
        pl.when(label="Benign")
        .then(_dotted(network, pl.lit(pl.Series(random.integers(0, hosts, table.height)))))
        .otherwise(column)
        .alias(column)
        for column, network in zip(_ADDRESSES, (10, 240), strict=True)
    )


def _with_mistakes(table: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    rows = np.arange(table.height)
    taken_from = np.where(random.random(len(rows)) < _WRONG_LABELS, random.permutation(rows), rows)
    return table.with_columns(table["label", "detailedlabel"][taken_from])
