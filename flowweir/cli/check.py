import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from flowweir.cli import display, options
from flowweir.errors import FlowweirError


def check(
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE]...", help="Without files, the source that run reads."),
    ] = None,
    kafka: options.Kafka = None,
    topic: options.Topic = None,
    model: options.Model = None,
    sample: Annotated[
        int, Option(metavar="N", min=1, max=1_000_000, help="About how many records to read.")
    ] = 20_000,
    as_json: Annotated[bool, Option("--json", help="Print the findings as JSON.")] = False,
    home_net: options.HomeNet = None,
    format: options.Format = None,
    timezone: options.Timezone = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Say what a file or topic holds, and whether the model fits it. Start here when you see nothing."""
    from flowweir import check as checking
    from flowweir.config import load_config
    from flowweir.model.bundle import Bundle

    config = load_config(
        config_file,
        kafka=kafka,
        topic=topic,
        model=model,
        home_net=home_net,
        format=format,
        timezone=timezone,
    )
    paths = files or config.follow
    if (files and topic) or not (paths or config.topic):
        raise FlowweirError("give either files, or --kafka HOST:PORT and --topic NAME")
    bundle = Bundle.load(config.model)
    reading = config.reading("all" if bundle.own_columns else ())
    found = (
        checking.sample_files(paths, reading, sample)
        if paths
        else checking.sample_topic(config, reading, sample)
    )
    report = checking.report(found, reading, bundle, config)
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        display.console().print(display.table([], _overview(report)))
    if report["faults"]:
        raise FlowweirError("\n".join(report["faults"]))


def _overview(report: dict[str, Any]) -> list[tuple[str, str]]:
    counts = {
        "flows": report["flows"],
        "second halves of flows": report["stitched"],
        "sensor alerts": report["sensor_alerts"],
        "skipped": report["skipped"],
        "rejected": sum(report["rejected"].values()),
    }
    rows = [
        ("Sample", report["sample"]),
        ("Records", ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count) or "none"),
    ]
    for name, found in report["formats"].items():
        units = f"; {found['units']}" if found["units"] else ""
        rows.append(("Format", f"{name} ({found['records']:,}){units}"))
    if report["first"] and report["last"]:
        rows.append(("Times", f"{report['first'][:19]} to {report['last'][:19]} UTC".replace("T", " ", 2)))
    if report["flows"]:
        missing = (
            name if part == 1 else f"{name} ({100 * part:.2g}%)" for name, part in report["missing"].items()
        )
        rows.append(("Missing", ", ".join(missing) or "nothing"))
    wording = {"duration": "{:.3g} s", "bytes_fwd": "{:,.0f} IP bytes out", "bytes_bwd": "{:,.0f} back"}
    if medians := [wording[name].format(n) for name, n in report["medians"].items() if n is not None]:
        rows.append(("Median flow", ", ".join(medians)))
    if model := report["model"]:
        figures = {
            "alert_rate": "alerts on {:.1%}",
            "far": "false-alarm rate {:.1%}",
            "recall": "recall {:.1%}",
        }
        figures["drift"] = "mean KS {:.2f} from its training rows"
        measured = [text.format(model[key]) for key, text in figures.items() if model.get(key) is not None]
        name = f"{model['name']} ({model['id']}) at its frozen threshold"
        rows += [("Model", ", ".join([name, *measured])), ("Fits", model["verdict"])]
    return rows + [("Note", note) for note in report["notes"]]
