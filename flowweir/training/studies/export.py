"""Write a study's model as a bundle, once it is shown to score as its pipeline does."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flowweir.arrays import Floats
from flowweir.errors import FlowweirError
from flowweir.model.bundle import Bundle
from flowweir.training.evaluation import evaluate
from flowweir.training.fit import with_drift_references
from flowweir.training.studies.jobs import versions
from flowweir.training.studies.sources import Source
from flowweir.training.studies.workspace import Workspace

TOLERANCE = 1e-5


def export(
    freeze: Callable[[], Bundle],
    name: str,
    source: Source,
    rows: tuple[pl.DataFrame, pl.DataFrame],
    pipeline_scores: Floats,
    provenance: dict[str, Any],
    workspace: Workspace,
) -> Path | None:
    """`rows` are those for the drift references, and the test rows that the pipeline scored."""
    reference, test = rows
    path = workspace.folder / "bundles" / f"{name}.bundle"
    try:
        bundle = freeze()
        scores = bundle.score(test)
        if not (gap := float(np.abs(scores - pipeline_scores).max())) <= TOLERANCE:
            raise ValueError(f"its scores would differ from the pipeline's by {gap:.2g}")
        figures = evaluate(test.get_column("label").to_numpy(), scores, bundle.threshold)
        facts = {"test": {"rows": test.height, **figures}, "largest_gap_to_pipeline": gap}
        bundle = replace(
            bundle, provenance=provenance | facts | {"files": source.files, "versions": versions()}
        )
        Bundle.unpack(with_drift_references(bundle, reference).packed, name).save(path)
    # Settings from a config can make a model that `freeze` was not written for.
    except (FlowweirError, LookupError, AttributeError, ValueError) as error:
        workspace.warn(f"{name} is not exported: {error}")
        return None
    return path
