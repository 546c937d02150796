"""The templates, and the policy that lets a page use its own style and script and nothing else."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from flowweir.console import charts, commands, query, wording
from flowweir.console.picture import picture_of
from flowweir.console.stages import timeline_of
from flowweir.correlation.incident import MAX_EVIDENCE, MAX_HOSTS, MISFIT
from flowweir.errors import printable

MOST_CHARTS = 24


def _asset(name: str) -> Markup:
    return Markup((files("flowweir.console") / "assets" / name).read_text("utf-8"))


def _allowed(asset: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(asset.encode()).digest()).decode()}'"


_STYLE, _SCRIPT, _REPORT_SCRIPT = map(_asset, ("console.css", "copy.js", "report.js"))
POLICY = (
    f"default-src 'none'; style-src {_allowed(_STYLE)}; "
    f"script-src {_allowed(_SCRIPT)} {_allowed(_REPORT_SCRIPT)}; "
    "img-src data:; form-action 'self'; base-uri 'none'"
)


class Links:
    """The daemon has a path for each page. In the report each is a fragment."""

    def __init__(self, is_live: bool) -> None:
        self._root = "/" if is_live else "#"
        self.health = f"{self._root}health"

    def incidents(self, **filters: str) -> str:
        return f"{self._root}incidents" + (f"?{urlencode(filters)}" if filters else "")

    def incident(self, id: str) -> str:
        return f"{self._root}incidents/{id}"


def _visible(value: Any) -> Any:
    """Control characters, such as those that reverse the text after them, show as their escapes."""
    return printable(value) if type(value) is str and not value.isprintable() else value


@cache
def templates(is_live: bool) -> Environment:
    environment = Environment(
        loader=PackageLoader("flowweir.console"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update({function.__name__: function for function in wording.FILTERS})
    environment.globals.update(
        is_live=is_live,
        links=Links(is_live),
        style=_STYLE,
        scripts=[_SCRIPT] if is_live else [_SCRIPT, _REPORT_SCRIPT],
        policy=POLICY,
        charts=charts,
        commands=commands,
        picture_of=picture_of,
        timeline_of=timeline_of,
        CHOICES=query.CHOICES,
        PAGE_ROWS=query.PAGE_ROWS,
        MAX_PAGE=query.MAX_PAGE,
        MAX_CHARACTERS=query.MAX_CHARACTERS,
        MAX_HOSTS=MAX_HOSTS,
        MAX_EVIDENCE=MAX_EVIDENCE,
        MOST_CHARTS=MOST_CHARTS,
        MISFIT=MISFIT,
    )
    for name in environment.list_templates():
        environment.get_template(name)  # Compiled now, so that no reader waits for that.
    return environment


def live_page(view: str, title: str, **values: Any) -> bytes:
    return templates(True).get_template("live.html").render(view=view, title=title, **values).encode()
