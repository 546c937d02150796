"""Whether a peer did the job: flowweir's flows, alerts and scores, and sound counts and pairs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from benchmarks.peers.jobs.site import PAIR_SECONDS
from benchmarks.peers.trial import Trial

_ROUNDING = 1e-6  # XGBoost and flowweir's kernel round a score differently.


def disagreements(peer: Trial, flowweir: Trial, threshold: float) -> Iterator[str]:
    if peer.flows != flowweir.flows:
        yield f"it counted {peer.flows:,} flows, and flowweir {flowweir.flows:,}"
    ours, theirs = ({alert["flow_id"]: alert["score"] for alert in t.alerts} for t in (flowweir, peer))
    if not ours:
        yield "flowweir raised no alert to compare with"
    if repeats := len(peer.alerts) - len(theirs):
        yield f"it repeated {repeats:,} alerts"
    # A flow that only one of them alerts on must be within rounding of the threshold.
    if differing := sum(
        abs(ours.get(f, threshold) - theirs.get(f, threshold)) > _ROUNDING for f in ours | theirs
    ):
        yield f"it raised {len(theirs):,} alerts and flowweir {len(ours):,}; {differing:,} of them differ"
    if uncounted := sum(alert["host_flows"] < 1 for alert in peer.alerts):
        yield f"{uncounted:,} alerts lack their host's count"
    yield from _faults_in_pairs(peer.alerts)


def _addresses(alert: dict[str, Any]) -> set[str]:
    return {alert["src_ip"], alert["dst_ip"]}


def _faults_in_pairs(alerts: list[dict[str, Any]]) -> Iterator[str]:
    by_flow = {alert["flow_id"]: alert for alert in alerts}

    def is_pair(alert: dict[str, Any], link: str) -> bool:
        other = by_flow.get(link)
        if other is None or other is alert:
            return False
        return (
            bool(_addresses(alert) & _addresses(other)) and abs(alert["time"] - other["time"]) <= PAIR_SECONDS
        )

    if false_links := sum(not is_pair(alert, link) for alert in alerts for link in alert["links"]):
        yield f"{false_links:,} links join alerts that are no pair"
    # Whatever the order of arrival, only the first alert at an address in a window may go without a link.
    unlinked: defaultdict[tuple[str, float], int] = defaultdict(int)
    for alert in alerts:
        for address in () if alert["links"] else _addresses(alert):
            unlinked[address, alert["time"] // PAIR_SECONDS] += 1
    if missed := sum(count > 1 for count in unlinked.values()):
        yield f"alerts at {missed:,} addresses were left unpaired"
