"""The frozen pipeline as one file of data."""

import hashlib
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flowweir import archive
from flowweir.arrays import Floats, kernel, read_only
from flowweir.errors import FlowweirError
from flowweir.model import features as feature_sets
from flowweir.model.predictors import Predictor, as_data, from_data
from flowweir.model.reference import Reference
from flowweir.staging import staged

FORMAT = "flowweir-bundle"
FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("shipped.bundle")
SCORE = "score"
LARGEST_SCALED = 1e30  # Single precision can hold it.

References = dict[str, Reference]  # By feature, and for the score.


@dataclass(frozen=True, eq=False)
class Bundle:
    name: str
    learner: str
    feature_set: str
    features: tuple[str, ...]
    medians: Floats
    means: Floats
    scales: Floats
    predictor: Predictor
    threshold: float
    threshold_rule: str
    # Rows with all counts zero were left out of training, and never alert.
    ignores_empty_flows: bool = False
    # Under "training", all training rows; under "benign", the benign ones alone.
    references: dict[str, References] = field(default_factory=dict)
    # The training files, settings and measured figures.
    provenance: dict[str, Any] = field(default_factory=dict)
    # A multiclass model's classes after the first, which is benign. A binary model has none.
    attack_families: tuple[str, ...] = ()

    @property
    def own_columns(self) -> tuple[str, ...]:
        return feature_sets.own_columns_of(self.features)

    def imputed(self, flows: pl.DataFrame) -> Floats:
        return self._prepared(flows, np.zeros_like(self.means), np.ones_like(self.scales), np.inf)

    def scaled(self, flows: pl.DataFrame) -> Floats:
        return self._prepared(flows, self.means, self.scales, LARGEST_SCALED)

    def _prepared(self, flows: pl.DataFrame, means: Floats, scales: Floats, largest: float) -> Floats:
        matrix = np.empty((len(self.features), flows.height))
        for at, values in enumerate(feature_sets.feature_columns(flows, self.features)):
            _prepare(read_only(values), self.medians[at], means[at], scales[at], largest, matrix[at])
        return matrix.T

    def score(self, flows: pl.DataFrame) -> Floats:
        """The probability that each flow is not benign."""
        return self.predictor.predict(self.scaled(flows))

    def families(self, flows: pl.DataFrame) -> pl.Series | None:
        """Each flow's most likely attack family, whatever its score. None for a binary model."""
        if not self.attack_families:
            return None
        likeliest = self.predictor.probabilities(self.scaled(flows))[:, 1:].argmax(axis=1)
        return pl.Series("family", self.attack_families, pl.String).gather(likeliest)

    def samples(self, flows: pl.DataFrame) -> dict[str, Floats]:
        """What drift compares: each feature after imputation, as in the transfer paper, and the score."""
        return {**dict(zip(self.features, self.imputed(flows).T, strict=True)), SCORE: self.score(flows)}

    def with_references(self, **samples: pl.DataFrame) -> "Bundle":
        described = {
            name: {feature: Reference.of(values) for feature, values in self.samples(flows).items()}
            for name, flows in samples.items()
        }
        return replace(self, references={**self.references, **described})

    @cached_property
    def packed(self) -> bytes:
        data = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            **_fields(self),
            "units": [feature_sets.unit(name) for name in self.features],
            "predictor": as_data(self.predictor),
            "references": {
                name: {feature: _fields(reference) for feature, reference in references.items()}
                for name, references in self.references.items()
            },
        }
        return archive.pack(data, compress=True)

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.packed).hexdigest()[:12]

    def save(self, path: Path) -> None:
        with staged(path) as file:
            file.write(self.packed)

    @staticmethod
    def load(path: Path | None) -> "Bundle":
        """The bundle at `path`, or the shipped one."""
        path = path or SHIPPED
        try:
            return Bundle.unpack(path.read_bytes(), str(path))
        except OSError as error:
            raise FlowweirError(f"cannot read the model {path}: {error.strerror}") from error

    @staticmethod
    def unpack(packed: bytes, origin: str) -> "Bundle":
        try:
            data = archive.unpack(packed)
            if data.pop("format", None) != FORMAT:
                raise ValueError("it is some other archive")
            if (version := data.pop("format_version")) != FORMAT_VERSION:
                raise FlowweirError(f"{origin} is in bundle format {version}; upgrade flowweir to read it")
            del data["units"]
            data["features"] = tuple(data["features"])
            data["attack_families"] = tuple(map(str, data.get("attack_families", ())))
            data["predictor"] = from_data(data["predictor"])
            data["references"] = {
                name: {feature: Reference(**arrays) for feature, arrays in references.items()}
                for name, references in data["references"].items()
            }
            bundle = Bundle(**data)
            bundle._check()
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise FlowweirError(f"{origin} is not a flowweir bundle, or is damaged: {error}") from error
        vars(bundle)["packed"] = packed  # The id is the file's hash.
        return bundle

    def _check(self) -> None:
        if unknown := [name for name in self.features if not feature_sets.is_known(name)]:
            raise ValueError(f"this version has no feature {unknown[0]!r}")
        for values in (self.medians, self.means, self.scales):
            if values.shape != (len(self.features),) or not np.isfinite(values).all():
                raise ValueError("its preprocessing does not fit its features")
        if not (self.scales > 0).all() or not 0 <= self.threshold <= 1:
            raise ValueError("a scale or the threshold is out of range")
        self.predictor.check(len(self.features))
        if self.predictor.class_count(len(self.features)) != 1 + max(len(self.attack_families), 1):
            raise ValueError("its classes do not fit its model")
        for name in ("training", "benign"):
            for feature in (*self.features, SCORE):
                self.references[name][feature].check()


def _fields(instance: Any) -> dict[str, Any]:
    return {member.name: getattr(instance, member.name) for member in fields(instance)}


@kernel
def _prepare(values: Floats, median: float, mean: float, scale: float, largest: float, out: Floats) -> None:
    for at in range(len(out)):
        value = values[at] if np.isfinite(values[at]) else median
        out[at] = min(max((value - mean) / scale, -largest), largest)
