import os
import warnings
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from flowweir.cli import display, options
from flowweir.cli.model import describe


class FeatureSet(StrEnum):
    common = "common"
    flow = "flow"
    dataset = "dataset"


def train(
    files: options.Files,
    out: Annotated[Path, Option(metavar="BUNDLE", help="The bundle to write.")],
    learner: Annotated[
        str,
        Option(metavar="NAME", help="xgboost, lightgbm, catboost, random_forest, mlp, logistic or stack."),
    ] = "xgboost",
    features: Annotated[
        FeatureSet,
        Option(
            help="common: the paper's four. flow: what every sensor supplies. dataset: also the format's own."
        ),
    ] = FeatureSet.flow,
    seed: Annotated[
        int, Option(metavar="N", min=0, max=2**31 - 1, help="Seeds the split and the learner.")
    ] = 42,
    multiclass: Annotated[
        bool, Option("--multiclass", help="Learn the attack families, and name them in alerts.")
    ] = False,
    format: options.Format = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Fit a model on labelled flows, choose its threshold, and freeze both in a bundle."""
    # A booster's threads would spin while they wait for one whose core another program has.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    from flowweir.config import load_config
    from flowweir.flows.files import Tally
    from flowweir.training.datasets import NEVER_FEATURES, read_labelled
    from flowweir.training.fit import fit
    from flowweir.training.learners import learner as find_learner

    learner = learner.replace("-", "_")
    find_learner(learner)
    options.require_new_bundle(out, files)
    config = load_config(config_file, format=format)
    tally = Tally()
    reading = config.reading("all" if features == "dataset" else ())
    labelled = read_labelled(files, reading, tally, NEVER_FEATURES)
    display.warn(tally.notes())
    with warnings.catch_warnings(record=True) as caught:  # Each fold would repeat them, with source lines.
        bundle = fit(labelled.flows, out.stem, learner, features.value, seed, multiclass=multiclass).bundle
    display.warn(dict.fromkeys(str(warning.message) for warning in caught))
    bundle = replace(bundle, provenance={**bundle.provenance, "files": labelled.files})
    bundle.save(out)
    describe(bundle)
