"""The stacking study's models as bundles."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

from flowweir.model import thresholds
from flowweir.model.bundle import Bundle
from flowweir.model.predictors import Predictor, Stack
from flowweir.model.predictors.base import attack_scores
from flowweir.training.learners import learner, logistic
from flowweir.training.studies.export import export
from flowweir.training.studies.mapped_csv import NAMESPACE
from flowweir.training.studies.stacking.boundaries import places_in_class
from flowweir.training.studies.stacking.ensemble import STACK
from flowweir.training.studies.stacking.experiments import Experiment, Finished
from flowweir.training.studies.workspace import Workspace

REFERENCE_ROWS = 20_000
_RULE = thresholds.BALANCED.replace("the validation split", "out-of-fold predictions")


def export_models(experiment: Experiment, finished: Finished, workspace: Workspace) -> Iterator[Path]:
    fitted, training = finished.ensemble, experiment.rows.training
    workspace.save_pipeline(experiment.name, fitted)
    encoder, chosen = fitted.preparation["encode"], fitted.preparation["select"].get_support()
    features = tuple(np.array(encoder.features_)[chosen].tolist())
    if any(name.startswith(f"{NAMESPACE}.") for name in features):
        workspace.warn(f"{experiment.source.name}: no bundles, since the daemon cannot read its own columns")
        return
    foreign = [recipe.name for recipe in experiment.recipes if recipe.estimator]
    if foreign:
        workspace.warn(f"{', '.join(foreign)} and the stack are kept as pipelines only, with no bundle")

    @cache
    def predictor(model: str) -> Predictor:
        if model == STACK:
            return Stack([predictor(name) for name in fitted.members], logistic.freeze(fitted.meta))
        return learner(model).freeze(fitted.members[model].estimator_)

    def freeze(model: str) -> Bundle:
        return Bundle(
            name=f"{experiment.name}_{model}",
            learner=model,
            feature_set="dataset",
            features=features,
            medians=encoder.medians_[chosen],
            means=encoder.means_[chosen],
            scales=encoder.scales_[chosen],
            predictor=predictor(model),
            threshold=finished.thresholds[model],
            threshold_rule=_RULE,
            attack_families=fitted.classes[1:] if experiment.task == "multiclass" else (),
        )

    seed = experiment.settings.seed
    places = places_in_class(training, seed)
    reference = training.filter(places < REFERENCE_ROWS / training.height)
    provenance = {"study": "stacking", **experiment.keys, "seed": seed, "training_rows": training.height}
    for model, probabilities in finished.test.items():
        if model in foreign or (model == STACK and foreign):
            continue
        name, rows = f"{experiment.name}_{model}", (reference, experiment.rows.test)
        scores = attack_scores(probabilities)
        if path := export(
            partial(freeze, model), name, experiment.source, rows, scores, provenance, workspace
        ):
            yield path
