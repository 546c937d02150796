import gc
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from flowweir.cli import display, options, startup

_SHOWN = 15


def scan(
    files: options.Files,
    model: options.Model = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the summary, alerts and incidents here.")
    ] = None,
    threshold: options.Threshold = None,
    home_net: options.HomeNet = None,
    shared_net: options.SharedNet = None,
    window: options.Window = None,
    format: options.Format = None,
    timezone: options.Timezone = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Run the engine over files, and summarise what it finds."""
    startup.use_one_thread()
    startup.keep_memory_small()
    startup.hide_scipy()
    # Modules and incidents are many small objects with few cycles, so frequent collections only cost time.
    gc.set_threshold(100_000)
    from flowweir import scan as scanning
    from flowweir.config import load_config
    from flowweir.engine import Engine
    from flowweir.model.bundle import Bundle

    config = load_config(
        config_file,
        model=model,
        threshold=threshold,
        home_net=home_net,
        shared_net=shared_net,
        window=window,
        format=format,
        timezone=timezone,
    )
    bundle = Bundle.load(config.model)
    reading = config.reading(bundle.own_columns)
    gc.freeze()
    with display.progress(bar=False) as progress:
        task = progress.add_task("Scanning")
        result = scanning.scan(
            files,
            Engine(bundle, config.engine),
            reading,
            out,
            lambda flows: progress.update(task, completed=flows),
        )
    console = display.console()
    console.print(display.table([], _overview(result.summary)))
    if result.incidents:
        console.print()
        console.print(display.incident_table(result.incidents[:_SHOWN]))
    if (hidden := len(result.incidents) - _SHOWN) > 0:
        console.print(f"and {hidden:,} more" + ("" if out else "; --out DIR writes them all"))
    if out:
        display.warn([f"wrote the results to {out}"])


def _overview(summary: dict[str, Any]) -> list[tuple[str, str]]:
    severities = ", ".join(
        f"{count:,} {name}" for name, count in reversed(summary["incidents_by_severity"].items())
    )
    model = summary["model"]
    rows = [
        ("Flows", f"{summary['flows']:,} ({summary['rejected']:,} rejected, {summary['skipped']:,} skipped)"),
        ("Model", f"{model['name']} ({model['id']}), threshold {model['threshold']:.3g}"),
        ("Alerts", f"{summary['alerts']:,}"),
        ("Incidents", f"{summary['incidents']:,} ({severities})"),
    ]
    if summary["sensor_alerts"]:
        rows.insert(1, ("Sensor alerts", f"{summary['sensor_alerts']:,} read"))
    if "confusion" in summary:
        far, recall = display.percent(summary.get("far")), display.percent(summary.get("recall"))
        rows.append(("Labels", f"false-alarm rate {far}, recall {recall}"))
    if (mean := summary["drift"].get("training", {}).get("mean")) is not None:
        rows.append(("Drift", f"mean KS {mean:.2f} between the latest flows and the training rows"))
    return rows + [("Note", note) for note in summary["notes"]]
