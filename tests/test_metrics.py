import json
import subprocess
from urllib.request import urlopen

import numpy as np
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from toys import exploring

from tickdesk.services import metrics as definitions
from tickdesk.services.metrics import Metrics
from tickdesk.services.monitor.figures import Figures
from tickdesk.simulator import InputError
from tickdesk.simulator.core.account import Limits
from tickdesk.simulator.core.venue import Venue
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings


class Execution:
    """One account that trades at random, with every tenth order out of range."""

    def __init__(self, instruments=8):
        settings = load_settings({"market.instruments": instruments})
        feed = Feed(settings)
        self.ticks = feed.ticks()
        self.metrics = Metrics("execution")
        self.venue = Venue(feed.terms, Limits.of(settings, feed.terms), next(self.ticks))
        self.metrics.venue = self.venue
        self.account = self.venue.open("a")
        self.rng = np.random.default_rng(0)

    def run(self, ticks):
        for number in range(ticks):
            target = self.rng.uniform(-1, 1, len(self.account.books)) + 5 * (number % 10 == 0)
            self.venue.accept("a", exploring(target, 0.9 * target))
            self.metrics.note_order("a", 0.003)
            tick = next(self.ticks)
            self.metrics.note_settled(tick, self.venue.settle(tick))
        return self


def samples(metrics):
    families = text_string_to_metric_families(generate_latest(metrics.registry).decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_every_metric_is_served_and_passes_promtool(program):
    metrics = Execution().run(20).metrics
    metrics.note_learning({figure.key: 1 for figure in definitions.LEARNER})
    text = urlopen(f"http://127.0.0.1:{metrics.serve()}/metrics").read().decode()
    lint = [program("promtool"), "check", "metrics"]
    done = subprocess.run(lint, input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    tables = (*definitions.SERVICE, *definitions.ACCOUNT, *definitions.LEARNER)
    for figure in (*tables, definitions.REFUSED, definitions.LATENCY):
        assert f"\n{figure.name}" in text
    assert all(line.startswith(("#", "tickdesk_")) for line in text.splitlines())


def test_scraped_figures_explain_every_dollar():
    execution = Execution().run(50)
    found = samples(execution.metrics)
    names = ("pnl", "gross_pnl", "spread_total", "fees_total", "impact")
    pnl, gross, *costs = (found[f"tickdesk_account_{name}", "a"] for name in names)
    assert min(costs) > 0
    assert pnl == pytest.approx(gross - sum(costs))
    assert pnl == pytest.approx(execution.account.standing.pnl)
    spent = found["tickdesk_account_exploration_total", "a"]
    assert spent > 0
    assert found["tickdesk_account_budget_left", "a"] == pytest.approx(100 - spent)
    assert found["tickdesk_orders_refused_total", "a", "position_limit"] == 5
    assert found["tickdesk_order_latency_seconds_bucket", "a", "0.002"] == 0
    assert found["tickdesk_order_latency_seconds_bucket", "a", "0.005"] == 50
    assert found["tickdesk_ticks_total",] == 50


def test_series_grow_with_neither_ticks_nor_instruments():
    few, many = Execution(1).run(10), Execution(500).run(500)
    assert samples(few.metrics).keys() == samples(many.metrics).keys()


def test_a_pulse_is_small_however_large_and_fast_the_desk():
    execution = Execution(500)
    metrics = execution.run(500).metrics
    metrics.figures()
    execution.run(500)
    text = json.dumps(metrics.figures())
    assert len(text) < 10_000
    desk = Figures.model_validate_json(text).desk
    assert [tick for tick, _ in desk.prices] == list(range(550, 1_001, 50))
    assert metrics.figures()["desk"]["fills"] == []


def test_an_agent_cannot_add_series_or_break_a_scrape():
    metrics = Metrics("mine")
    odd = {"kl": "high", "entropy": np.nan, "value": np.ones(3), "updates": 10**400, "own": 1}
    metrics.note_learning(odd | {"loss": np.float32(0.5)})
    learner = {key: value for key, value in samples(metrics).items() if "learner" in key[0]}
    assert learner == {("tickdesk_learner_loss", "mine"): 0.5}
    metrics.note_learning(None)
    assert metrics.figures()["learner"] == {}


def test_a_busy_port_is_named():
    port = Metrics("one").serve()
    with pytest.raises(InputError, match=f"127.0.0.1:{port}"):
        Metrics("other").serve(port=port)
