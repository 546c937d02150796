"""Who talked to whom: sources on the left and targets on the right, in a few rows however many they are.

An incident keeps its hosts but not every pair, so only its evidence and sample flows give solid lines.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_network
from typing import NamedTuple

from flowweir.console import wording
from flowweir.correlation.evidence import SEVERITIES
from flowweir.correlation.incident import MAX_HOSTS, Event

MAX_ROWS, NAMED_ROWS = 8, 5
ROW_HEIGHT = 56  # As in the style sheet.
_PREFIXES = ((24, 64), (16, 48), (8, 32))  # For IPv4 and for IPv6, the narrowest first.
_SHOWN_PORTS = 2


class _Multitude(str):
    """Stands for the hosts that a finding counts but does not list."""


class Pair(NamedTuple):
    source: str | None
    target: str | None
    port: int | None
    level: int
    detector: str


@dataclass
class Node:
    label: str
    hosts: list[str]
    note: str = ""
    severity: str = "low"
    is_multitude: bool = False


@dataclass(frozen=True)
class Line:
    """Heights at each end. A line with only one has no known partner."""

    left: float | None
    right: float | None
    style: str  # A severity, or "unrecorded".


@dataclass(frozen=True)
class Picture:
    sources: list[Node]
    targets: list[Node]
    lines: list[Line]
    height: int
    is_cut: bool


def picture_of(incident: Event) -> Picture | None:
    if not incident["sources"] and not incident["targets"]:
        return None
    pairs = sorted(_pairs(incident), key=lambda pair: -pair.level)
    sources = _nodes([pair.source for pair in pairs], incident["sources"])
    targets = _nodes([pair.target for pair in pairs], incident["targets"])
    for node in sources:
        own = [pair for pair in pairs if pair.source in node.hosts]
        _annotate(node, own, ", ".join(dict.fromkeys(wording.spaced(pair.detector) for pair in own)))
    for node in targets:
        own = [pair for pair in pairs if pair.target in node.hosts]
        _annotate(node, own, _ports(own))
    height = ROW_HEIGHT * max(len(sources), len(targets))
    is_cut = max(len(incident["sources"]), len(incident["targets"])) >= MAX_HOSTS
    lines = _lines(pairs, _heights(sources, height), _heights(targets, height))
    return Picture(sources, targets, lines, height, is_cut)


def _pairs(incident: Event) -> Iterator[Pair]:
    for item in incident["evidence"]:
        source, target = item["source"], item["target"]
        if item["detector"] == "host_sweep":
            target = _Multitude(f"{item['amount']:,} hosts swept")
        elif source is None and target is not None:
            source = _Multitude("many sources")
        yield Pair(source, target, item["port"], SEVERITIES.index(item["severity"]), item["detector"])
    for flow in incident["samples"]:
        yield Pair(flow["src_ip"], flow["dst_ip"], flow["dst_port"], 0, flow["raised_by"])


def _nodes(paired: list[str | None], listed: list[str]) -> list[Node]:
    """What the evidence names gets rows of its own first. A bystander in a sample gets none."""
    is_cut = len(listed) >= MAX_HOSTS
    leading = [
        host
        for host in dict.fromkeys(paired)
        if host and (is_cut or host in listed or isinstance(host, _Multitude))
    ]
    hosts = list(dict.fromkeys(leading + listed))
    # The listed hosts are mostly part of a multitude, and need no more than a row beside it.
    has_multitude = any(isinstance(host, _Multitude) for host in leading)
    fits = len(hosts) <= MAX_ROWS and not has_multitude
    named = len(hosts) if fits else min(max(len(leading), 1), NAMED_ROWS)
    nodes = [Node(host, [host], is_multitude=isinstance(host, _Multitude)) for host in hosts[:named]]
    others = [host for host in hosts[named:] if not isinstance(host, _Multitude)]
    return nodes + _grouped(others, 1 if has_multitude else MAX_ROWS - named)


def _grouped(hosts: list[str], rows: int) -> list[Node]:
    """By the narrowest networks that hold most of the hosts in these rows."""
    for prefixes in _PREFIXES:
        networks = defaultdict(list)
        for host in hosts:
            networks[_network(host, prefixes)].append(host)
        largest = sorted(networks.items(), key=lambda item: -len(item[1]))
        kept = largest if len(largest) <= rows else largest[: rows - 1]
        if 2 * sum(len(members) for _, members in kept) >= len(hosts):
            break
    else:
        kept = []
    nodes = [Node(network if members[1:] else members[0], members) for network, members in kept]
    if others := [host for _, members in largest[len(kept) :] for host in members]:
        nodes.append(Node("various networks" if others[1:] else others[0], others))
    return nodes


def _network(host: str, prefixes: tuple[int, int]) -> str:
    if ":" in host:
        return str(ip_network((host, prefixes[1]), strict=False))
    return ".".join([*host.split(".")[: prefixes[0] // 8], *"000"][:4]) + f"/{prefixes[0]}"


def _annotate(node: Node, pairs: list[Pair], note: str) -> None:
    node.note = note if len(node.hosts) == 1 else wording.counted(len(node.hosts), "listed host")
    node.severity = SEVERITIES[pairs[0].level if pairs else 0]


def _ports(pairs: list[Pair]) -> str:
    ports = list(dict.fromkeys(str(pair.port) for pair in pairs if pair.port is not None))
    more = " and more" * (len(ports) > _SHOWN_PORTS)
    return f"port{'s' * (len(ports) > 1)} {', '.join(ports[:_SHOWN_PORTS])}{more}" if ports else ""


def _heights(nodes: list[Node], height: int) -> dict[str | None, float]:
    top = (height - ROW_HEIGHT * len(nodes)) / 2
    return {host: top + ROW_HEIGHT * (row + 0.5) for row, node in enumerate(nodes) for host in node.hosts}


def _lines(pairs: list[Pair], left: dict[str | None, float], right: dict[str | None, float]) -> list[Line]:
    """The worst come last, to be drawn on top."""
    known = {
        (left[pair.source], right[pair.target]): SEVERITIES[pair.level]
        for pair in reversed(pairs)
        if pair.source in left and pair.target in right
    }
    lefts, rights = set(left.values()), set(right.values())
    only_left, only_right = (min(side) if len(side) == 1 else None for side in (lefts, rights))
    loose = {(start, only_right) for start in lefts - {start for start, _ in known}}
    lines = [Line(*ends, "unrecorded") for ends in sorted(loose)]
    for end in sorted(rights - {end for _, end in (*known, *loose)}):
        lines.append(Line(only_left, end, "unrecorded"))
    solid = [Line(*ends, severity) for ends, severity in known.items()]
    return lines + sorted(solid, key=lambda line: SEVERITIES.index(line.style))
