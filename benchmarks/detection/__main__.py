"""Detection on every labelled capture and the testbed run: python -m benchmarks.detection DATA"""

import statistics
import sys
from collections import Counter
from pathlib import Path

import polars as pl

from benchmarks.detection import captures, model
from benchmarks.detection.captures import BACKGROUND, CAPTURES, Result
from flowweir.detection.hosts import HOME, Site
from flowweir.flows.files import read_all
from flowweir.settings import PRIVATE_NETWORKS
from flowweir.training import shipped

HEADINGS = (
    *(
        "Capture",
        "Episodes at medium",
        "Median time to it",
        "False incidents per host-day: high, medium, low",
    ),
    *("Flow recall", "Flow FAR", "Background probing: incidents, flow recall"),
)


def share(flows: pl.DataFrame, result: Result) -> str:
    alerted = result.alerts.filter(detector="model")["flow_id"].implode()
    return f"{flows['flow_id'].is_in(alerted).mean():.1%}" if flows.height else "-"


def row(name: str, result: Result) -> list[str]:
    capture, flows = CAPTURES[name], result.flows
    is_labelled = bool(flows["label"].count())
    if not is_labelled:
        # A scanner's whole log is one episode; which of its flows are probes is not known.
        is_attacker = pl.col("src_ip") == (capture.attacker or "")
        flows = flows.with_columns(label=is_attacker.cast(pl.Int8))
    is_background = pl.col("family").eq_missing(BACKGROUND)
    attacks, background = flows.filter(~is_background, label=1), flows.filter(is_background)
    spans = (
        captures.episodes(attacks).group_by("family", "src_ip", "episode").agg(pl.min("start"), pl.max("end"))
    )
    delays = [
        (told - begin).total_seconds()
        for _, source, _, begin, end in spans.iter_rows()
        if (told := result.first_told(source, begin, end, ("medium", "high")))
    ]
    attackers, probers = set(attacks["src_ip"]), set(background["src_ip"])
    sources = flows["src_ip"].unique()
    home = set(
        sources.filter(Site(capture.home_net or PRIVATE_NETWORKS, []).hosts(sources).traits & HOME > 0)
    )
    innocent = [incident for incident in result.incidents if not attackers & set(incident["sources"])]
    probing = [i for i in innocent if probers & set(i["sources"]) and not home & set(i["sources"])]
    false = Counter(incident["severity"] for incident in innocent if home & set(incident["sources"]))
    host_days = len(home - attackers) * max(
        1, (flows["end"].max() - flows["start"].min()).total_seconds() / 86400
    )
    return [
        name,
        f"{len(delays)} of {spans.height}" if spans.height else "-",
        f"{statistics.median(delays):.0f} s" if delays else "-",
        ", ".join(f"{false[severity] / host_days:.2g}" for severity in ("high", "medium", "low"))
        if host_days
        else "-",
        share(attacks, result) if is_labelled else "-",
        share(flows.filter(label=0), result) if is_labelled or not capture.attacker else "-",
        f"{len(probing)}, {share(background, result)}" if background.height else "-",
    ]


def main(data: Path) -> None:
    results = {name: captures.run_capture(data, name) for name in CAPTURES}
    for cells in (
        HEADINGS,
        ["---"] * len(HEADINGS),
        *(row(name, result) for name, result in results.items()),
    ):
        print("|", " | ".join(cells), "|")

    commands = results["Mirai"].flows.filter(family="C&C")
    began = commands["start"].min()
    told = results["Mirai"].first_told(commands["src_ip"][0], began, commands["end"].max(), ("high",))
    print(f"\nMirai is high {(told - began).total_seconds() / 60:.1f} minutes after its first command flow")
    result, placed = captures.attacks_as_alerts(data)
    spread = placed.group_by("family", "src_ip", "episode").agg(pl.col("incident").n_unique())["incident"]
    silence = placed.sort("time").select(pl.col("time").diff().over("incident").max()).item()
    print(
        f"CICIDS2017's attacks as alerts: {len(spread)} episodes in {len(result.incidents)} incidents, "
        f"an episode in at most {spread.max()}, "
        f"longest silence inside one {silence.total_seconds() / 60:.0f} minutes"
    )
    for path in sorted(data.glob("sensors/suricata/cptc2017*")):
        result = captures.run(read_all([path]), captures.bundle_without(data, None))
        print(f"{path.name}: {result.alerts.height:,} alerts in {len(result.incidents)} incidents")
    print()
    model.compare(data, {name: captures.bundle_without(data, name) for name in (None, *shipped.NETWORKS)})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
