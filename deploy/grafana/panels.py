"""Two kinds of panel and their layout, on Grafana's SDK."""

import re
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model

Panel = stat.Panel | timeseries.Panel
Queries = str | dict[str, str]  # One query, or several by their legends.

_SOURCE = style.DataSourceRef("prometheus", "${datasource}")
_SELECTOR = re.compile(r"\b((?:flowweir|process)_\w+|up|ALERTS)\b(?:\{([^}]*)\})?")
_GRID_WIDTH = 24
_COLOURS = {"low": "blue", "medium": "orange", "high": "red"}


def number(
    title: str,
    unit: str,
    help: str,
    queries: Queries,
    absent: str = "no data",
    bad_from: float | None = None,
    states: tuple[str, str] | None = None,
) -> Panel:
    """The value now, in red from `bad_from`. `states` are words for 0, which is bad, and 1."""
    panel = (
        stat.Panel()
        .height(4)
        .graph_mode(style.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(_red_from(bad_from))
    )
    if states:
        words = {
            "0": model.ValueMappingResult(states[0], "red"),
            "1": model.ValueMappingResult(states[1], "green"),
        }
        panel.mappings([model.ValueMap(words)])
    # Over a range, a value that has gone would still show.
    return _filled(panel, title, unit, help, absent).targets([q.instant() for q in _targets(queries)])


def graph(
    title: str, unit: str, help: str, queries: Queries, absent: str = "no data", limit: float | None = None
) -> Panel:
    """Values over time, with a dashed line at `limit`."""
    panel = (
        timeseries.Panel()
        .height(8)
        .min(0)
        .fill_opacity(8)
        .show_points(style.VisibilityMode.NEVER)
        .tooltip(
            common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.DESCENDING)
        )
        .legend(
            common.VizLegendOptions()
            .show_legend(True)
            .display_mode(style.LegendDisplayMode.LIST)
            .placement(style.LegendPlacement.BOTTOM)
        )
    )
    if limit is not None:
        dashed = common.GraphThresholdsStyleConfig().mode(style.GraphThresholdsStyleMode.DASHED)
        panel.thresholds(_red_from(limit)).thresholds_style(dashed).axis_soft_max(limit * 1.2)
    if "{{severity}}" in queries:
        for severity, colour in _COLOURS.items():
            fixed = {"mode": "fixed", "fixedColor": colour}
            panel.override_by_name(severity, [model.DynamicConfigValue("color", fixed)])
    return _filled(panel, title, unit, help, absent).targets([q.range() for q in _targets(queries)])


def render(sections: dict[str, list[list[Panel]]]) -> str:
    """Each section is a list of lines, whose panels share the width."""
    daemons = (
        dashboard.QueryVariable("instance")
        .label("Daemon")
        .datasource(_SOURCE)
        .query('label_values(up{job="flowweir"}, instance)')
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )
    board = (
        dashboard.Dashboard("flowweir")
        .uid("flowweir")
        .time("now-30m", "now")
        .refresh("5s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(daemons)
    )
    for title, lines in sections.items():
        board.with_row(dashboard.Row(title))
        for line in lines:
            width, spare = divmod(_GRID_WIDTH, len(line))
            for place, panel in enumerate(line):
                board.with_panel(panel.span(width + (place < spare)))
    built = board.build()
    for panel_id, panel in enumerate(built.panels, 1):
        panel.id_val = panel_id
    return JSONEncoder(sort_keys=True, indent=1).encode(built) + "\n"


def _filled(panel: Panel, title: str, unit: str, help: str, absent: str) -> Panel:
    return panel.title(title).unit(unit).description(help).no_value(absent).datasource(_SOURCE)


def _targets(queries: Queries) -> list[prometheus.Dataquery]:
    by_legend = {"__auto": queries} if isinstance(queries, str) else queries
    return [
        prometheus.Dataquery().ref_id(letter).legend_format(legend).expr(_SELECTOR.sub(_of_one_daemon, query))
        for letter, (legend, query) in zip(ascii_uppercase, by_legend.items(), strict=False)
    ]


def _of_one_daemon(selector: re.Match[str]) -> str:
    name, labels = selector.groups()
    if name.startswith("flowweir_scorer_"):
        return selector[0]  # Scorers are other instances.
    return name + '{instance="$instance"' + (f", {labels}}}" if labels else "}")


def _red_from(value: float | None) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(None, "text"), *([] if value is None else [model.Threshold(value, "red")])]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)
