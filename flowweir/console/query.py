"""What a reader asks of the list of incidents."""

from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from ipaddress import IPv6Address, ip_address
from urllib.parse import parse_qsl, urlencode

from flowweir.correlation.evidence import SEVERITIES
from flowweir.correlation.incident import MISFIT
from flowweir.engine import DETECTORS
from flowweir.errors import FlowweirError

PAGE_ROWS, MAX_PAGE = 50, 100
MAX_CHARACTERS, MAX_WORDS = 200, 8
CHOICES = {"severity": SEVERITIES[::-1], "status": ("open", "closed"), "kind": (*DETECTORS, MISFIT)}


class BadQuery(FlowweirError):
    pass


@dataclass(frozen=True)
class Query:
    """An empty value matches all. Times are UTC, to the second, without a zone."""

    q: str = ""
    severity: str = ""
    status: str = ""
    kind: str = ""
    host: str = ""
    since: str = ""
    until: str = ""
    page: int = 1

    @staticmethod
    def parse(text: str) -> "Query":
        try:
            pairs = parse_qsl(text, errors="strict")
        except UnicodeError:
            raise BadQuery("the query is not UTF-8") from None
        given = {name: _checked(name, value.strip()) for name, value in pairs if value.strip()}
        if len(dict(pairs)) < len(pairs):
            raise BadQuery("give each parameter once")
        page = int(given.pop("page", 1))
        query = Query(**given, page=page)
        if query.until and query.since > query.until:
            raise BadQuery("since is later than until")
        return query

    @property
    def is_filtered(self) -> bool:
        return replace(self, page=1) != Query()

    def at_page(self, page: int) -> str:
        return urlencode({name: value for name, value in (vars(self) | {"page": page}).items() if value})


def _checked(name: str, value: str) -> str:
    if name not in (names := [member.name for member in fields(Query)]):
        raise BadQuery(f"unknown parameter {name[:40]!r}; the parameters are {', '.join(names)}")
    if len(value) > MAX_CHARACTERS or len(value.split()) > MAX_WORDS or not value.isprintable():
        raise BadQuery(f"{name} takes at most {MAX_WORDS} words and {MAX_CHARACTERS} printable characters")
    if name in CHOICES and value not in CHOICES[name]:
        raise BadQuery(f"{name} is one of {', '.join(CHOICES[name])}")
    if name == "page" and not (value.isdecimal() and 1 <= int(value) <= MAX_PAGE):
        raise BadQuery(f"page is a number from 1 to {MAX_PAGE}; filters reach the incidents past that")
    if name == "host":
        return _address(value)
    return _time(name, value) if name in ("since", "until") else value


def _address(value: str) -> str:
    try:
        address = ip_address(value)
    except ValueError:
        raise BadQuery("host is one whole IP address; the search takes part of one") from None
    return str((isinstance(address, IPv6Address) and address.ipv4_mapped) or address)


def _time(name: str, value: str) -> str:
    try:
        time = datetime.fromisoformat(value)
        time = time.astimezone(UTC) if time.tzinfo else time
    except (ValueError, OverflowError):
        raise BadQuery(f"{name} is a time such as 2024-05-17T09:30, in UTC unless it has a zone") from None
    return time.replace(tzinfo=None).isoformat(timespec="seconds")
