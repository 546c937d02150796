from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from flowweir.cli import display, options, startup


def calibrate(
    files: options.Files,
    out: Annotated[Path, Option(metavar="BUNDLE", help="The copy to write.")],
    model: options.Model = None,
    far: Annotated[float, Option(min=1e-6, max=0.5, help="The false-alarm rate to stay under.")] = 0.01,
    confidence: Annotated[float, Option(min=0.5, max=0.9999, help="How sure that bound is.")] = 0.95,
    benign: Annotated[bool, Option("--benign", help="Count flows without a label as benign.")] = False,
    format: options.Format = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Copy a bundle, with a threshold and a drift reference from your own flows."""
    startup.keep_memory_small()
    startup.hide_scipy()
    from polars import DataFrame

    from flowweir.config import load_config
    from flowweir.flows.files import Tally, open_files
    from flowweir.model import calibration
    from flowweir.model.bundle import Bundle

    config = load_config(config_file, model=model, format=format)
    options.require_new_bundle(out, [*files, *filter(None, [config.model])])
    bundle, tally = Bundle.load(config.model), Tally()

    def chunks() -> Iterator[DataFrame]:
        for file in open_files(files, config.reading(bundle.own_columns)):
            yield from file.read(tally)
        tally.require_flows(files)
        display.warn(tally.notes())

    copy = replace(calibration.calibrate(bundle, chunks(), far, confidence, benign), name=out.stem)
    copy.save(out)
    print(f"Threshold {copy.threshold:.4g} (it was {bundle.threshold:.4g}) {copy.threshold_rule}.")
    print("The bound treats flows as independent draws from the traffic to come, so cover a whole day.")
