"""Mute alerts by address, port and detector. The daemon tells the engine which silences are in force."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from flowweir.arrays import Flags
from flowweir.detection.alerts import MODEL, Finding
from flowweir.detection.hosts import HOME, Site


class Silences:
    def __init__(self) -> None:
        self.rules: list[
            list[Any]
        ] = []  # Each has an id, then a network, port and detector; None matches all.
        self.hits: dict[int, int] = {}
        self.total = 0
        self._networks: dict[str, Site] = {}

    def replace(self, rules: list[list[Any]]) -> None:
        self.rules = rules
        self.hits = {id: self.hits.get(id, 0) for id, *_ in rules}
        self._networks = {network: Site([network], []) for _, network, _, _ in rules if network}

    def advance(self, flows: pl.DataFrame, findings: Sequence[Finding | None]) -> Flags:
        """Which of these alerts are muted. A network matches either end that the alert names."""
        named = [
            (finding.detector, finding.source, finding.target, finding.port, finding.is_loud)
            if finding
            else (MODEL, *flow, True)
            for finding, flow in zip(findings, flows["src_ip", "dst_ip", "dst_port"].iter_rows(), strict=True)
        ]
        schema = {
            "detector": pl.String,
            "source": pl.String,
            "target": pl.String,
            "port": pl.Int32,
            "is_loud": pl.Boolean,
        }
        detectors, sources, targets, ports, is_loud = pl.DataFrame(named, schema, orient="row")
        ends = pl.concat([sources, targets])
        muted = np.zeros(len(named), np.bool_)
        for id, network, port, detector in self.rules:
            matches = ~muted
            if detector is not None:
                matches &= (detectors == detector).to_numpy()
            if port is not None:
                matches &= ports.eq_missing(port).to_numpy()
            if network is not None and matches.any():
                matches &= (self._networks[network].hosts(ends).traits & HOME > 0).reshape(2, -1).any(axis=0)
            count = int((matches & is_loud.to_numpy()).sum())
            self.hits[id] += count
            self.total += count
            muted |= matches
        return muted

    def snapshot(self) -> dict[str, Any]:
        return {"rules": self.rules, "hits": list(self.hits.items()), "total": self.total}

    def restore(self, state: dict[str, Any]) -> None:
        self.hits, self.total = dict(state["hits"]), state["total"]
        self.replace(state["rules"])
