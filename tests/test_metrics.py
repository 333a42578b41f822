import json
import subprocess
from contextlib import ExitStack
from urllib.request import urlopen

import numpy as np
import pytest
from desk_harness import query
from monitor_bench import Bench, at_random, quoting
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from toys import exploring

from tickdesk.services import metrics as definitions
from tickdesk.services.metrics import Metrics
from tickdesk.services.monitor.figures import Figures
from tickdesk.simulator import InputError


@pytest.fixture
def execution(tmp_path):
    """Return a function that runs one account, with every tenth order out of range."""

    def careless(obs, rng):
        target = rng.uniform(-1, 1, len(obs.position)) + 5 * (obs.tick % 10 == 0)
        return exploring(target, 0.9 * target)

    with ExitStack() as stack:

        def run(ticks, instruments=8):
            settings = {"market.instruments": instruments}
            bench = Bench(tmp_path / str(instruments), {"a": careless}, settings)
            return stack.enter_context(bench).trade(ticks)

        yield run


def samples(metrics):
    families = text_string_to_metric_families(generate_latest(metrics.registry).decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_every_metric_is_served_and_passes_promtool(program, execution):
    metrics = execution(20).metrics
    metrics.feed = {figure.key: 1 for figure in definitions.FEED}
    metrics.note_learning({figure.key: 1 for figure in definitions.LEARNER})
    text = urlopen(f"http://127.0.0.1:{metrics.serve()}/metrics").read().decode()
    lint = [program("promtool"), "check", "metrics"]
    done = subprocess.run(lint, input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    tables = (
        *definitions.SERVICE,
        *definitions.ACCOUNT,
        *definitions.LEARNER,
        *definitions.FEED,
        *definitions.TAKER,
    )
    for figure in (*tables, definitions.REFUSED, definitions.MADE, definitions.LATENCY):
        assert f"\n{figure.name}" in text
    assert all(line.startswith(("#", "tickdesk_")) for line in text.splitlines())


def test_scraped_figures_explain_every_dollar(execution):
    bench = execution(50)
    found = samples(bench.metrics)
    names = ("pnl", "gross_pnl", "net_spread", "net_fees", "impact")
    pnl, gross, *costs = (found[f"tickdesk_account_{name}", "a"] for name in names)
    assert min(costs) > 0
    assert pnl == pytest.approx(gross - sum(costs))
    assert pnl == pytest.approx(bench.venue.accounts["a"].standing.pnl)
    spent = found["tickdesk_account_exploration_total", "a"]
    assert spent > 0
    assert found["tickdesk_account_budget_left", "a"] == pytest.approx(100 - spent)
    assert found["tickdesk_orders_refused_total", "a", "position_limit"] == 5
    assert found["tickdesk_order_latency_seconds_bucket", "a", "0.002"] == 0
    assert found["tickdesk_order_latency_seconds_bucket", "a", "0.005"] == 50
    assert found["tickdesk_ticks_total",] == 50


def test_a_makers_fills_are_counted_by_reason_and_no_counter_falls(tmp_path):
    with Bench(tmp_path, {"m": quoting, "t": at_random}, {"costs.maker_fee_bps": -1}) as bench:
        earlier = samples(bench.metrics)
        for _ in range(4):
            bench.heartbeat()
            bench.trade(25).heartbeat()
            found = samples(bench.metrics)
            counters = [key for key in earlier.keys() & found.keys() if key[0].endswith("_total")]
            assert [key for key in counters if found[key] < earlier[key]] == []
            earlier = found
    made = query(tmp_path, "SELECT reason, count(*) FROM fills WHERE account = 0 GROUP BY reason")
    assert len(made) > 1
    assert [(why, found["tickdesk_orders_filled_total", "m", why]) for why, _ in made] == made
    assert found["tickdesk_account_maker_fills_total", "m"] == sum(count for _, count in made)
    assert found["tickdesk_account_net_fees", "m"] < 0 < found["tickdesk_account_fees_total", "t"]
    assert found["tickdesk_account_resting_orders", "m"] > 0


def test_series_grow_with_neither_ticks_nor_instruments(execution):
    few, many = execution(10, instruments=1), execution(100, instruments=500)
    assert samples(few.metrics).keys() == samples(many.metrics).keys()


def test_a_heartbeat_is_small_however_large_the_desk(execution):
    text = json.dumps(execution(50, instruments=500).metrics.figures())
    assert len(text) < 2_000
    assert Figures.model_validate_json(text).desk.latencies["a"] == (50, pytest.approx(0.15))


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
