"""Every Prometheus metric of the desk. To add one, add a row to a table here.

A tick only bumps plain counters. All else is worked out when somebody asks: Prometheus at a
scrape, or the live page through `figures`.
"""

import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from itertools import islice, product
from typing import TYPE_CHECKING, Any, NamedTuple

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric

from ..simulator.support.errors import InputError

if TYPE_CHECKING:
    from ..simulator.core.venue import Venue
    from ..simulator.journal.database import Journal
    from ..simulator.journal.recorder import Recorder


class Figure(NamedTuple):
    """key is its name in the source. A name that ends in _total is a counter."""

    key: str
    name: str
    help: str


# From the attributes of Metrics.
SERVICE = (
    Figure("ticks", "tickdesk_ticks_total", "Ticks handled by this process"),
    Figure("gaps", "tickdesk_gaps_total", "Gaps noticed in numbered messages"),
    Figure("reconnects", "tickdesk_reconnects_total", "Connections to the broker made again"),
    Figure("errors", "tickdesk_errors_total", "Unreadable messages, and errors of an agent's code"),
)
# From Account.summary. Money is in the currency of the market's prices.
ACCOUNT = (
    Figure("pnl", "tickdesk_account_pnl", "Profit after all costs"),
    Figure("gross_pnl", "tickdesk_account_gross_pnl", "Profit with every fill taken at the mid"),
    Figure("equity", "tickdesk_account_equity", "Capital plus profit"),
    Figure("leverage", "tickdesk_account_leverage", "Exposure over equity"),
    Figure("carry", "tickdesk_account_carry", "Dividends and funding, within gross profit"),
    Figure("spread", "tickdesk_account_net_spread", "Spread paid, less spread earned"),
    Figure("fees", "tickdesk_account_net_fees", "Fees paid, less rebates"),
    Figure("impact", "tickdesk_account_impact", "Impact paid, which unwinding can lower"),
    Figure("risk_penalty", "tickdesk_account_risk_penalty_total", "Risk penalty in the reward"),
    Figure("drawdown", "tickdesk_account_drawdown", "Fall of profit from its peak"),
    Figure("exposure", "tickdesk_account_exposure", "Value of long and short positions"),
    Figure("turnover", "tickdesk_account_turnover_total", "Value traded"),
    Figure("fills", "tickdesk_account_fills_total", "Fills"),
    Figure("maker_fills", "tickdesk_account_maker_fills_total", "Fills of resting orders"),
    Figure("maker_turnover", "tickdesk_account_maker_turnover_total", "Value of those fills"),
    Figure("maker_pnl", "tickdesk_account_markout", "Gain on those fills at the next mid"),
    Figure("resting_orders", "tickdesk_account_resting_orders", "Orders that rest now"),
    Figure("resting_value", "tickdesk_account_resting_value", "Value of those orders"),
    Figure("exploration_spent", "tickdesk_account_exploration_total", "Charged for exploring"),
    Figure("exploration_budget", "tickdesk_account_budget", "Exploration budget"),
    Figure("budget_left", "tickdesk_account_budget_left", "Exploration budget left"),
    Figure("halted", "tickdesk_account_halted", "1 while the account is halted"),
)
# Earned spread and rebates would make these counters fall, so they stop at a first maker fill.
TAKER = (
    Figure("spread", "tickdesk_account_spread_total", "Spread paid by an account that only takes"),
    Figure("fees", "tickdesk_account_fees_total", "Fees paid by an account that only takes"),
)
# From Agent.metrics. Other keys are dropped, so that an agent cannot add series without end.
LEARNER = (
    Figure("loss", "tickdesk_learner_loss", "Value loss"),
    Figure("policy_loss", "tickdesk_learner_policy_loss", "Policy loss"),
    Figure("td_error", "tickdesk_learner_td_error", "Size of the temporal-difference error"),
    Figure("entropy", "tickdesk_learner_entropy", "Entropy of the policy"),
    Figure("epsilon", "tickdesk_learner_epsilon", "Chance of a random action"),
    Figure("value", "tickdesk_learner_value", "Mean estimated value"),
    Figure("kl", "tickdesk_learner_kl", "Divergence of the policy over one update"),
    Figure("updates", "tickdesk_learner_updates_total", "Learning updates"),
)
# From Metrics.feed, which a market service fills while it follows live data.
FEED = (
    Figure("lag_seconds", "tickdesk_feed_lag_seconds", "How much later than at best data arrives"),
    Figure("stale", "tickdesk_feed_stale_instruments", "Instruments whose data is stale now"),
    Figure("events", "tickdesk_feed_events_total", "Quotes and trades received"),
    Figure("gaps", "tickdesk_feed_gaps_total", "Gaps in the feed's data"),
    Figure("reconnects", "tickdesk_feed_reconnects_total", "Connections to the feed made again"),
)
REFUSED = Figure("refused", "tickdesk_orders_refused_total", "Orders refused, by reason")
MADE = Figure("made", "tickdesk_orders_filled_total", "Fills of resting orders, by reason")
MAKER_REASONS = ("queue", "trade-through", "crossed")
MOST_RESTING_ORDERS = 1_000
LATENCY = Figure("latency", "tickdesk_order_latency_seconds", "From a tick to an order for it")
LATENCY_BOUNDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1.0, 5.0)

prometheus.disable_created_metrics()


class Metrics:
    """One for each process. name is the service's, or the agent's."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.ticks = self.gaps = self.reconnects = self.errors = 0
        self.venue: Recorder | None = None
        # Counters start at 0, because an alert on a rise needs a sample from before it.
        self.feed: dict[str, float] = {figure.key: 0 for figure in FEED if name == "market"}
        self._made: Counter[tuple[str, str]] = Counter()
        self._counted_to: int | None = None
        self._learner: dict[str, float] = {}
        self.registry = prometheus.CollectorRegistry()
        self.registry.register(self)
        prometheus.ProcessCollector(namespace="tickdesk", registry=self.registry)
        self._latency = prometheus.Histogram(
            LATENCY.name, LATENCY.help, ["agent"], buckets=LATENCY_BOUNDS, registry=self.registry
        )

    def serve(self, host: str = "127.0.0.1", port: int = 0) -> int:
        """Answer scrapes from a thread, which outlasts a long rehearsal. Return the port."""
        try:
            server, _ = prometheus.start_http_server(port, host, self.registry)
        except OSError as error:
            raise InputError(
                f"Cannot serve metrics at {host}:{port}: {error.strerror}. Choose another address."
            ) from None
        return server.server_port

    def note_order(self, account: str, seconds: float) -> None:
        """Execution has an open account's order, that long after its tick was sent."""
        self._latency.labels(account).observe(seconds)

    def note_learning(self, figures: Mapping[str, Any]) -> None:
        """Take what Agent.metrics returned, less what is no finite number."""
        learner = {}
        for figure in LEARNER:
            with suppress(LookupError, TypeError, ValueError, RuntimeError, OverflowError):
                if math.isfinite(value := float(figures[figure.key])):
                    learner[figure.key] = value
        self._learner = learner

    def figures(self) -> dict[str, Any]:
        """Return this process's part of the live page, as JSON for its heartbeat."""
        figures = {"counts": self._counts(), "learner": self._learner, "feed": self.feed}
        if self.venue:
            desk = describe_desk(self.venue, self.venue.journal)
            self._count_maker_fills(self.venue, desk["accounts"])
            figures["desk"] = desk | {"latencies": self._latencies()}
        return figures

    def collect(self) -> Iterator[Metric]:
        yield from _families(SERVICE, [], {(): self._counts()})
        yield from _families(LEARNER, ["agent"], {(self.name,): self._learner})
        yield from _families(FEED, [], {(): self.feed})
        accounts = _accounts(self.venue) if self.venue else {}
        yield from _families(ACCOUNT, ["agent"], {(name,): a for name, a in accounts.items()})
        takers = {(name,): a for name, a in accounts.items() if not a["maker_fills"]}
        yield from _families(TAKER, ["agent"], takers)
        made = {key: {MADE.key: self._made[key]} for key in product(accounts, MAKER_REASONS)}
        yield from _families((MADE,), ["agent", "reason"], made)
        refusals = {
            (name, reason): {REFUSED.key: count}
            for name, account in accounts.items()
            for reason, count in ({"late": 0} | account["refused"]).items()
        }
        yield from _families((REFUSED,), ["agent", "reason"], refusals)

    def _count_maker_fills(self, venue: "Recorder", accounts: Mapping[str, Any]) -> None:
        """Count those journaled since the last heartbeat, which costs a tick nothing."""
        since, self._counted_to = self._counted_to, venue.tick.number
        if since is not None and any(account["maker_fills"] for account in accounts.values()):
            statement = (
                "SELECT name, reason, count(*) FROM fills JOIN accounts ON account = id "
                "WHERE tick >= ? AND tick < ? GROUP BY account, reason"
            )
            for name, reason, count in venue.journal.query(statement, since, self._counted_to):
                self._made[name, reason] += count

    def _latencies(self) -> dict[str, list[float]]:
        """Return each account's orders so far, and the seconds that they took in all."""
        totals: dict[str, list[float]] = {}
        for sample in next(iter(self._latency.collect())).samples:
            if not sample.name.endswith("_bucket"):
                totals.setdefault(sample.labels["agent"], []).append(sample.value)
        return totals

    def _counts(self) -> dict[str, int]:
        return {figure.key: getattr(self, figure.key) for figure in SERVICE}


def describe_desk(venue: "Venue", journal: "Journal") -> dict[str, Any]:
    """Return what the live page shows of the present. It finds the past in the journal."""
    terms = venue.terms
    return {
        "run": journal.fact("run"),
        "folder": os.path.abspath(journal.run),
        "market": terms.market,
        "instrument_count": len(terms.instruments),
        "synthetic": terms.synthetic,
        "follows_equity": terms.follows_equity,
        "capital": terms.capital,
        "limits": {k: v if v < math.inf else None for k, v in asdict(venue.limits).items()},
        "tick": venue.tick.number,
        "time_ns": venue.tick.time_ns,
        "accounts": _accounts(venue),
        "resting": list(islice(_resting_orders(venue), MOST_RESTING_ORDERS)),
    }


def _accounts(venue: "Venue") -> dict[str, dict[str, Any]]:
    accounts = {}
    # Copies, because the service's own thread may open an account during a scrape.
    for name, account in list(venue.accounts.items()):
        figures = accounts[name] = account.summary()
        figures["refused"] = dict(venue.refusals.get(name, ()))
        if figures["maker_turnover"]:
            figures["markout_bps"] = 1e4 * figures["maker_pnl"] / figures["maker_turnover"]
    return accounts


def _resting_orders(venue: "Venue") -> Iterator[dict[str, Any]]:
    for name, account in venue.accounts.items():
        if (ladders := account.resting) is None:
            continue
        for instrument, side, place in zip(*ladders["size"].nonzero(), strict=True):
            price, size, ahead = ladders[instrument, side, place][["price", "size", "ahead"]].item()
            yield {
                "agent": name,
                "instrument": int(instrument),
                "side": ("bid", "ask")[side],
                "price": price,
                "size": size,
                "ahead": ahead if ahead < math.inf else None,
            }


def _families(
    figures: tuple[Figure, ...],
    labels: list[str],
    rows: Mapping[tuple[str, ...], Mapping[str, Any]],
) -> Iterator[Metric]:
    for figure in figures:
        kind = CounterMetricFamily if figure.name.endswith("_total") else GaugeMetricFamily
        family = kind(figure.name, figure.help, labels=labels)
        for values, row in rows.items():
            if row.get(figure.key) is not None:
                family.add_metric(values, float(row[figure.key]))
        if family.samples:
            yield family
