"""Numbers, times and names as the pages print them."""

from datetime import datetime

from flowweir.flows.protocols import NUMBERS

_SPANS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_PREFIXES = (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3))
_PROTOCOLS = {number: name for name, number in reversed(NUMBERS.items())}
# MITRE ATT&CK's names for the techniques that the detectors give.
_TECHNIQUES = {
    "T1018": "Remote System Discovery",
    "T1046": "Network Service Discovery",
    "T1048": "Exfiltration Over Alternative Protocol",
    "T1071": "Application Layer Protocol",
    "T1110": "Brute Force",
    "T1498": "Network Denial of Service",
    "T1499": "Endpoint Denial of Service",
    "T1571": "Non-Standard Port",
    "T1595": "Active Scanning",
}


def number(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def compact(value: float) -> str:
    prefix, size = next((pair for pair in _PREFIXES if abs(value) >= pair[1]), ("", 1))
    return f"{value / size:.3g}{prefix}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def share(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.2%}"


def when(time: str) -> str:
    return time[:19].replace("T", " ")


def seconds_between(first: str, last: str) -> float:
    return (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds()


def span(seconds: float) -> str:
    """In its two largest units."""
    left = round(seconds)
    parts: list[str] = []
    for unit, size in _SPANS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count:,} {unit}" if count else "")
    return " ".join(parts[:2]).strip() or "under 1 s"


def lasted(first: str, last: str) -> str:
    return span(seconds_between(first, last))


def spaced(name: str) -> str:
    return name.replace("_", " ")


def protocol(number: int | None) -> str:
    return "" if number is None else _PROTOCOLS.get(number, str(number))


def technique(id: str) -> str:
    return f"MITRE ATT&CK: {_TECHNIQUES.get(id.partition('.')[0], id)}"


def endpoint(address: str | None, port: int | None) -> str:
    if address is None or port is None:
        return address or "unknown"
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


FILTERS = (number, compact, counted, share, when, span, lasted, spaced, protocol, technique, endpoint)
