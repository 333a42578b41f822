"""Writes the dashboards' JSON files: python deploy/grafana/generate.py [FOLDER]."""

import json
import sys
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat
from grafana_foundation_sdk.builders import timeseries as series
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models

SOURCE = kinds.DataSourceRef(type_val="prometheus", uid="tickdesk-prometheus")
# Money is in the currency of the market's prices, whichever that is.
MONEY = "locale"
AGENT, SERVICE = "{{agent}}", "{{service}}"
CHOSEN = '{agent="$agent"}'
Queries = dict[str, str]


def rate(metric: str) -> str:
    return f"rate(tickdesk_{metric}[$__rate_interval])"


def latency(quantile: float, selector: str = "") -> str:
    buckets = rate(f"order_latency_seconds_bucket{selector}")
    return f"histogram_quantile({quantile}, sum by (agent, le) ({buckets}))"


def account(figure: str, selector: str = "") -> str:
    return f"tickdesk_account_{figure}{selector}"


def costs(selector: str = "") -> Queries:
    names = {"spread": "net_spread", "fees": "net_fees", "impact": "impact"}
    return {legend: account(name, selector) for legend, name in names.items()}


def budget_share(selector: str = "") -> str:
    return f"{account('budget_left', selector)} / {account('budget', selector)}"


def markout(selector: str = "") -> str:
    """In basis points of the value that resting orders have traded, and 0 before any has."""
    traded = f"clamp_min({account('maker_turnover_total', selector)}, 1e-12)"
    return f"1e4 * {account('markout', selector)} / {traded}"


def fill(panel: Any, title: str, unit: str, queries: Queries, *, instant: bool) -> Any:
    """queries maps each legend to its PromQL."""
    for letter, (legend, expression) in zip(ascii_uppercase, queries.items(), strict=False):
        query = prometheus.Dataquery().expr(expression).legend_format(legend).ref_id(letter)
        panel.with_target((query.instant() if instant else query.range()).datasource(SOURCE))
    return panel.title(title).unit(unit).datasource(SOURCE)


def chart(title: str, unit: str, queries: Queries, width: int = 8) -> Any:
    legend = common.VizLegendOptions().show_legend(True).placement(kinds.LegendPlacement.BOTTOM)
    tooltip = common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI)
    panel = (
        series.Panel()
        .legend(legend.display_mode(kinds.LegendDisplayMode.LIST))
        .tooltip(tooltip.sort(kinds.SortOrder.DESCENDING))
        .line_width(2)
        .show_points(kinds.VisibilityMode.NEVER)
    )
    return fill(panel, title, unit, queries, instant=False).span(width).height(9)


def latest(panel: Any, colours: dict[float | None, str]) -> Any:
    """colours maps the value at which each colour begins; None is the lowest."""
    steps = [models.Threshold(value=value, color=colour) for value, colour in colours.items()]
    return panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"])).thresholds(
        dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps)
    )


PLAIN: dict[float | None, str] = {None: "blue"}
GAIN: dict[float | None, str] = {None: "red", 0: "green"}
TROUBLE: dict[float | None, str] = {None: "green", 1: "red"}
DRAINING: dict[float | None, str] = {None: "red", 0.1: "orange", 0.3: "green"}


def number(title: str, unit: str, expression: str, colours: dict = PLAIN) -> Any:
    panel = latest(stat.Panel(), colours).graph_mode(kinds.BigValueGraphMode.NONE)
    return fill(panel, title, unit, {title: expression}, instant=True).span(4).height(4)


def bars(title: str, unit: str, queries: Queries, colours: dict) -> Any:
    panel = latest(bargauge.Panel(), colours).orientation(kinds.VizOrientation.HORIZONTAL)
    return fill(panel, title, unit, queries, instant=True).span(8).height(9).min(0).max(1)


TICK_RATE = "sum(" + rate('ticks_total{service="execution"}') + ")"
FIRING = 'count(ALERTS{alertstate="firing"}) or vector(0)'

DESK = [
    number("Profit after costs", MONEY, f"sum({account('pnl')})", GAIN).decimals(2),
    number("Costs paid", MONEY, f"sum({' + '.join(costs().values())})").decimals(2),
    number("Accounts", "none", f"count({account('pnl')})"),
    number("Halted", "none", f"sum({account('halted')})", TROUBLE),
    number("Ticks a second", "short", TICK_RATE),
    number("Alerts firing", "none", FIRING, TROUBLE),
    chart("Profit after costs", MONEY, {AGENT: account("pnl")}, width=16),
    bars("Exploration budget left", "percentunit", {AGENT: budget_share()}, DRAINING),
    chart("Drawdown", MONEY, {AGENT: account("drawdown")}),
    chart("Exposure", MONEY, {AGENT: account("exposure")}),
    chart("Fills a second", "short", {AGENT: rate("account_fills_total")}),
    *(chart(f"{cost.title()} paid", MONEY, {AGENT: query}) for cost, query in costs().items()),
    chart("Equity", MONEY, {AGENT: account("equity")}),
    chart("Leverage", "short", {AGENT: account("leverage")}),
    chart("Carry", MONEY, {AGENT: account("carry")}),
    chart("Resting orders", "short", {AGENT: account("resting_orders")}),
    chart("Maker fills a second", "short", {AGENT: rate("account_maker_fills_total")}),
    chart("Markout at the next mid, in bp", "short", {AGENT: markout()}),
]


def learner(*figures: str) -> Queries:
    return {figure.replace("_", " "): f"tickdesk_learner_{figure}{CHOSEN}" for figure in figures}


def learning(title: str, queries: Queries) -> Any:
    return chart(title, "short", queries).no_value("This agent reports none")


ONE_AGENT = [
    number("Profit after costs", MONEY, account("pnl", CHOSEN), GAIN).decimals(2),
    number("Drawdown", MONEY, account("drawdown", CHOSEN)).decimals(2),
    number("Exposure", MONEY, account("exposure", CHOSEN)).decimals(0),
    number("Fills", "short", account("fills_total", CHOSEN)),
    number("Budget left", "percentunit", budget_share(CHOSEN), DRAINING),
    number("Halted", "bool_yes_no", account("halted", CHOSEN), TROUBLE),
    chart(
        "Profit before and after costs",
        MONEY,
        {"before": account("gross_pnl", CHOSEN), "after": account("pnl", CHOSEN)},
    ),
    chart("Costs", MONEY, costs(CHOSEN) | {"risk penalty": account("risk_penalty_total", CHOSEN)}),
    chart(
        "Exploration",
        MONEY,
        {"spent": account("exploration_total", CHOSEN), "left": account("budget_left", CHOSEN)},
    ),
    learning("Losses", learner("loss", "policy_loss", "td_error")),
    learning("Epsilon, entropy and KL", learner("epsilon", "entropy", "kl")),
    learning("Updates a second", {"updates": rate(f"learner_updates_total{CHOSEN}")}),
    chart("Value traded a second", MONEY, {"turnover": rate(f"account_turnover_total{CHOSEN}")}),
    chart(
        "Orders refused a second", "short", {"{{reason}}": rate(f"orders_refused_total{CHOSEN}")}
    ),
    chart("Tick to order", "s", {"median": latency(0.5, CHOSEN), "99%": latency(0.99, CHOSEN)}),
    chart("Equity", MONEY, {"equity": account("equity", CHOSEN)}),
    chart("Leverage", "short", {"leverage": account("leverage", CHOSEN)}),
    chart("Carry", MONEY, {"carry": account("carry", CHOSEN)}),
    chart("Value of resting orders", MONEY, {"resting": account("resting_value", CHOSEN)}),
    chart("Maker fills a second", "short", {"{{reason}}": rate(f"orders_filled_total{CHOSEN}")}),
    chart("Markout at the next mid, in bp", "short", {"markout": markout(CHOSEN)}),
]

LATE = rate('orders_refused_total{reason="late"}')
HEALTH = [
    number("Services up", "none", 'sum(up{job="tickdesk"})'),
    number("Services down", "none", 'sum(1 - up{job="tickdesk"})', TROUBLE),
    number("Ticks a second", "short", TICK_RATE),
    number("Late orders a second", "short", f"sum({LATE})"),
    number("Memory", "bytes", "sum(tickdesk_process_resident_memory_bytes)"),
    number("Alerts firing", "none", FIRING, TROUBLE),
    chart("Ticks a second", "short", {SERVICE: rate('ticks_total{service!="monitor"}')}),
    chart("Tick to order, 99th percentile", "s", {AGENT: latency(0.99)}),
    chart("Late orders a second", "short", {AGENT: LATE}),
    chart("Gaps", "short", {SERVICE: "tickdesk_gaps_total"}),
    chart("Reconnects", "short", {SERVICE: "tickdesk_reconnects_total"}),
    chart("Errors", "short", {SERVICE: "tickdesk_errors_total"}),
    chart("Answering", "bool_yes_no", {SERVICE: 'up{job="tickdesk"}'}).min(0).max(1),
    chart("Share of a core", "percentunit", {SERVICE: rate("process_cpu_seconds_total")}),
    chart("Memory", "bytes", {SERVICE: "tickdesk_process_resident_memory_bytes"}),
    chart("Live feed: lag", "s", {"lag": "tickdesk_feed_lag_seconds"}),
    chart("Live feed: events a second", "short", {"events": rate("feed_events_total")}),
    chart(
        "Live feed: faults",
        "short",
        {
            "gaps": "tickdesk_feed_gaps_total",
            "reconnects": "tickdesk_feed_reconnects_total",
            "stale instruments": "tickdesk_feed_stale_instruments",
        },
    ),
]


def board(name: str, panels: list[Any]) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("Dashboards").type(models.DashboardLinkType.DASHBOARDS)
    result = (
        dashboard.Dashboard(f"tickdesk: {name}")
        .uid(f"tickdesk-{name}")
        .tags(["tickdesk"])
        .link(others.tags(["tickdesk"]).keep_time(True))
        .time("now-5m", "now")
        .refresh("5s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .readonly()
    )
    for identifier, panel in enumerate(panels, start=1):
        result.with_panel(panel.id(identifier))
    return result


def main(folder: Path) -> None:
    agents = (
        dashboard.QueryVariable("agent")
        .label("Agent")
        .datasource(SOURCE)
        .query("label_values(tickdesk_account_pnl, agent)")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )
    boards = {
        "desk": board("desk", DESK),
        "agent": board("agent", ONE_AGENT).with_variable(agents),
        "health": board("health", HEALTH),
    }
    for name, built in boards.items():
        model = built.build()
        for link in model.links or ():
            # The builder tucks links away in a menu.
            link.placement = None  # type: ignore
        text = json.dumps(model, cls=JSONEncoder, indent=1, sort_keys=True)
        (folder / f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "dashboards")
