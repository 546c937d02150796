import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flowweir.cli import display

if TYPE_CHECKING:
    from flowweir.model.bundle import Bundle

_METRICS = ("balanced_accuracy", "precision", "recall", "f1", "auroc", "aupr", "far")

app = typer.Typer(no_args_is_help=True, help="Look inside model bundles.", rich_markup_mode=None)


@app.command()
def show(
    bundle: Annotated[
        Path | None, typer.Argument(help="[default: the shipped one]", show_default=False)
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print what a bundle holds."""
    from flowweir.model.bundle import Bundle

    loaded = Bundle.load(bundle)
    if as_json:
        print(json.dumps(_contents(loaded), indent=2))
    else:
        describe(loaded)


def _contents(bundle: "Bundle") -> dict[str, Any]:
    from flowweir.model.bundle import FORMAT_VERSION
    from flowweir.model.features import unit

    columns = zip(
        bundle.features, bundle.medians.tolist(), bundle.means.tolist(), bundle.scales.tolist(), strict=True
    )
    return {
        "name": bundle.name,
        "id": bundle.id,
        "format_version": FORMAT_VERSION,
        "learner": bundle.learner,
        "threshold": bundle.threshold,
        "threshold_rule": bundle.threshold_rule,
        "attack_families": list(bundle.attack_families),
        "feature_set": bundle.feature_set,
        "features": [
            {"name": name, "unit": unit(name), "median": median, "mean": mean, "scale": scale}
            for name, median, mean, scale in columns
        ],
        "ignores_empty_flows": bundle.ignores_empty_flows,
        "drift_references": list(bundle.references),
        **bundle.provenance,
    }


def describe(bundle: "Bundle") -> None:
    contents = _contents(bundle)
    overview = [
        ("Model", f"{bundle.name} ({bundle.id}), bundle format {contents['format_version']}"),
        ("Learner", f"{bundle.learner}: {bundle.predictor.describe()}"),
        ("Threshold", f"{bundle.threshold:.4g}, {bundle.threshold_rule}"),
        ("Drift", f"against these rows: {', '.join(bundle.references)}"),
    ]
    if bundle.attack_families:
        overview.append(("Families", ", ".join(bundle.attack_families)))
    if seen := contents.get("test_rows_seen_in_training"):
        share = seen / contents["test"]["rows"]
        overview.append(
            ("Caution", f"{share:.0%} of the test rows equal a training row, which flatters the figures")
        )
    features = [
        (row["name"], *(f"{row[name]:.4g}" for name in ("median", "mean", "scale")), row["unit"])
        for row in contents["features"]
    ]
    splits = [split for split in ("validation", "test") if split in contents]
    figures = [(name, *(display.percent(contents[split].get(name)) for split in splits)) for name in _METRICS]
    files = [
        (f"{file['labelled']:,}", file["sha256"][:16], file["name"]) for file in contents.get("files", [])
    ]
    console = display.console()
    console.print(display.table([], overview))
    for headings, rows in (
        ([f"{bundle.feature_set} features", ">median", ">mean", ">scale", "unit"], features),
        (["metric", *(f">{split}" for split in splits)], figures),
        ([">labelled flows", "SHA-256", "training file"], files),
    ):
        console.print()
        console.print(display.table(headings, rows))
