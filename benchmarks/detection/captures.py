"""The captures, and the engine run over one with a bundle that never saw its network."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from pathlib import Path

import polars as pl

import flowweir
from flowweir.engine import Engine
from flowweir.flows.files import read_all
from flowweir.model.bundle import Bundle
from flowweir.settings import EngineSettings
from flowweir.training import shipped

EPISODE_GAP = pl.duration(minutes=30)
BACKGROUND = "External-Attack-to-Device"


@dataclass(frozen=True)
class Capture:
    pattern: str
    network: str | None = None  # Its name among the shipped model's training networks.
    home_net: tuple[str, ...] = ()
    attacker: str | None = None  # For a capture without labels, as its publisher says. Else it is benign.

    def flows(self, data: Path) -> pl.DataFrame:
        return read_all(
            [Path(self.pattern)] if Path(self.pattern).is_absolute() else sorted(data.glob(self.pattern))
        )


CAPTURES = {
    "Mirai": Capture("sensors/zeek_labelled/iot23*", "IoT-23"),
    "Remcos": Capture("sensors/zeek_labelled/ctu_sme11_win7*", "CTU-SME-11"),
    "CICIDS2017 sample": Capture("datasets/cicids2017_improved/*", "CICIDS2017", ("192.168.10.0/24",)),
    "UNSW-NB15 slice": Capture(
        "datasets/unsw_nb15_raw/UNSW*", home_net=("149.171.126.0/24", "59.166.0.0/24", "10.0.0.0/8")
    ),
    "Testbed": Capture(str(Path(flowweir.__file__).parent / "testbed/recorded.jsonl.zst")),
    "nmap scans": Capture("sensors/zeek/nmap_scans*", attacker="172.16.1.11"),
    "Beacon pcap": Capture(
        "sensors/pcap/beacon_2to3s.pcap", home_net=("147.32.80.0/24",), attacker="147.32.80.37"
    ),
    "CTU-SME-11 day": Capture("sensors/zeek_labelled/ctu_sme11_2023*", "CTU-SME-11"),
    "CTU-Normal 40": Capture("sensors/zeek_labelled/ctu_normal40*", "CTU-Normal", ("147.32.81.167/32",)),
    "CTU-Normal 43": Capture("sensors/zeek_labelled/ctu_normal43*", "CTU-Normal", ("147.32.83.165/32",)),
    "CTU normal 2013": Capture("sensors/argus/ctu_normal_2013*", "CTU-Normal", ("147.32.83.53/32",)),
    "RITA hour": Capture(
        "sensors/zeek/rita_hourly*", home_net=("10.0.0.0/8", "2601:19e:8200:91e0::/64", "fe80::/10")
    ),
}


@cache
def bundle_without(data: Path, network: str | None) -> Bundle:
    return shipped.build(data, network) if network else Bundle.load(None)


@dataclass(frozen=True)
class Result:
    flows: pl.DataFrame
    events: list[dict]
    alerts: pl.DataFrame

    @property
    def incidents(self) -> list[dict]:
        return [event for event in {e["id"]: e for e in self.events}.values() if event["status"] != "merged"]

    def first_told(
        self, source: str, begin: datetime, end: datetime, severities: tuple[str, ...]
    ) -> datetime | None:
        """The flow time at which an incident of that source and period first had one of these severities."""
        times = [
            max(begin, when(event["last_seen"]))
            for event in self.events
            if event["severity"] in severities and source in event["sources"] and overlaps(event, begin, end)
        ]
        return min(times, default=None)


def when(text: str) -> datetime:
    return datetime.fromisoformat(text)


def overlaps(incident: dict, begin: datetime, end: datetime) -> bool:
    return when(incident["first_seen"]) <= end and when(incident["last_seen"]) >= begin


def run(
    flows: pl.DataFrame, bundle: Bundle, home_net: tuple[str, ...] = (), threshold: str = "budget"
) -> Result:
    engine = Engine(
        bundle, EngineSettings(threshold=threshold, **({"home_net": home_net} if home_net else {}))
    )
    engine.timeline.add(0, flows)
    findings = [*engine.step(), engine.finish()]
    alerts = [found.alerts for found in findings if found.alerts is not None]
    return Result(flows, [event for found in findings for event in found.incidents], pl.concat(alerts))


def run_capture(data: Path, name: str) -> Result:
    capture = CAPTURES[name]
    return run(capture.flows(data), bundle_without(data, capture.network), capture.home_net)


def episodes(attacks: pl.DataFrame) -> pl.DataFrame:
    """One family from one attacker, with no gap over 30 minutes."""
    is_new = (pl.col("start").diff() > EPISODE_GAP).fill_null(True)
    return attacks.sort("start").with_columns(episode=is_new.cum_sum().over("family", "src_ip"))


def attacks_as_alerts(data: Path) -> tuple[Result, pl.DataFrame]:
    """CICIDS2017's labelled attack flows, all alerting; and those flows with their episode and incident."""
    capture = CAPTURES["CICIDS2017 sample"]
    attacks = capture.flows(data).filter(label=1)
    result = run(attacks, replace(Bundle.load(None), threshold=0.0), capture.home_net, "frozen")
    survivors = {event["id"]: event["merged_into"] for event in result.events if event["merged_into"]}
    placed = result.alerts.filter(detector="model").select("flow_id", "time", "incident")
    while placed["incident"].is_in(list(survivors)).any():
        placed = placed.with_columns(pl.col("incident").replace(survivors))
    return result, episodes(attacks).join(placed, "flow_id")
