"""Building blocks for the dashboards, with what the SDK's defaults leave out."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models.common import (
    BigValueColorMode,
    BigValueGraphMode,
    BigValueTextMode,
    DataSourceRef,
    LegendDisplayMode,
    LegendPlacement,
    TooltipDisplayMode,
)
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    DashboardSpecialValueMapOptions,
    SpecialValueMap,
    SpecialValueMatch,
    Threshold,
    ThresholdsMode,
    ValueMappingResult,
    VariableOption,
    VariableRefresh,
    VariableSort,
)

GRID_COLUMNS = 24
DATA_SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")

Panel = stat.Panel | timeseries.Panel
AnyPanel = TypeVar("AnyPanel", stat.Panel, timeseries.Panel)
Queries = Mapping[str, str]  # PromQL, by legend


def rate(metric: str, by: str = "") -> str:
    grouping = f" by ({by})" if by else ""
    return f"sum{grouping} (rate({metric}[$__rate_interval]))"


def figure(
    title: str,
    description: str,
    unit: str,
    query: str | Queries,
    *,
    colours: Mapping[float | None, str],
) -> stat.Panel:
    """One number, or by name those of several that have data.

    `colours` gives the value from which each applies; None is the lowest. It is of this instant,
    and red when there is none, so it can't stay green after a worker dies.
    """
    nothing = DashboardSpecialValueMapOptions(
        SpecialValueMatch.NULL_AND_NAN, ValueMappingResult(text="No data", color="red")
    )
    steps = [Threshold(value=value, color=colour) for value, colour in colours.items()]
    queries = {title: query} if isinstance(query, str) else query
    return (
        _described(stat.Panel(), title, description, unit, queries, is_instant=True)
        .height(4)
        .text_mode(BigValueTextMode.VALUE_AND_NAME if len(queries) > 1 else BigValueTextMode.VALUE)
        .color_mode(BigValueColorMode.VALUE)
        .graph_mode(BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .mappings([SpecialValueMap(nothing)])
        .thresholds(dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps))
    )


def chart(title: str, description: str, unit: str, queries: Queries) -> timeseries.Panel:
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(LegendDisplayMode.LIST)
        .placement(LegendPlacement.BOTTOM)
    )
    return (
        _described(timeseries.Panel(), title, description, unit, queries)
        .height(9)
        .axis_soft_min(0)
        .line_width(2)
        .legend(legend)
        .tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI))
    )


def label_variable(label: str, metric: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(DATA_SOURCE)
        .query(f"label_values({metric}, {label})")
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(VariableOption(selected=True, text="All", value="$__all"))
    )


def board(uid: str, title: str, rows: Sequence[Sequence[Panel]]) -> dashboard.Dashboard:
    """Each row's panels share its width."""
    builder = (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags(["granulo"])
        .link(
            dashboard.DashboardLink("Granulo").type(DashboardLinkType.DASHBOARDS).tags(["granulo"])
        )
        .refresh("5s")
        .time("now-15m", "now")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
    )
    panels = [
        panel.span((GRID_COLUMNS + position) // len(row))
        for row in rows
        for position, panel in enumerate(row)
    ]
    for number, panel in enumerate(panels, start=1):
        builder.with_panel(panel.id(number))
    return builder


def _described(
    panel: AnyPanel,
    title: str,
    description: str,
    unit: str,
    queries: Queries,
    is_instant: bool = False,
) -> AnyPanel:
    for ref_id, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False):
        target = prometheus.Dataquery().ref_id(ref_id).expr(query).legend_format(legend)
        panel.with_target(target.instant() if is_instant else target)
    return panel.title(title).description(description).unit(unit).datasource(DATA_SOURCE)
