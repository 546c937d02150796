"""Fitted learners as plain arrays. Scoring needs none of the libraries that fitted them."""

from typing import Any

from flowweir.model.predictors.base import Predictor
from flowweir.model.predictors.forest import Forest
from flowweir.model.predictors.linear import Linear
from flowweir.model.predictors.network import Network
from flowweir.model.predictors.stack import Stack

__all__ = ["Forest", "Linear", "Network", "Predictor", "Stack", "as_data", "from_data"]

_KINDS: dict[str, type[Predictor]] = {
    predictor.kind: predictor for predictor in (Linear, Forest, Network, Stack)
}


def as_data(predictor: Predictor) -> dict[str, Any]:
    stored = {name: value for name, value in vars(predictor).items() if not name.startswith("_")}
    data = {"kind": predictor.kind, **stored}
    if isinstance(predictor, Stack):
        data |= {
            "members": [as_data(member) for member in predictor.members],
            "meta": as_data(predictor.meta),
        }
    return data


def from_data(data: dict[str, Any]) -> Predictor:
    kind = _KINDS[data.pop("kind")]
    if kind is Stack:
        return Stack([from_data(member) for member in data["members"]], from_data(data["meta"]))
    return kind(**data)
