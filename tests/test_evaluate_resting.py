"""Verdicts on resting orders: the cautious queue, the best baseline, and markouts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_evaluate import START, agent_file, evaluated, on

from tickdesk.agents.registry import parse_agents
from tickdesk.cli.evaluate import print_findings
from tickdesk.research.evaluation import evaluate
from tickdesk.research.evaluation.markouts import HORIZONS, Markouts
from tickdesk.simulator.core.ledger import OUTCOME


@given(st.lists(st.integers(1, 150), min_size=1, max_size=4))
def test_markouts_mark_each_fill_at_later_mids_however_the_ticks_are_cut(lengths):
    rng, ticks = np.random.default_rng(0), sum(lengths)
    mids = rng.normal(size=(ticks + 1, 2)).cumsum(axis=0)
    outcomes, prices = np.zeros((ticks, 2), OUTCOME), mids[:-1] + rng.normal(size=(ticks, 2))
    outcomes["bought"], outcomes["sold"] = rng.integers(0, 2, (2, ticks, 2))
    bought = outcomes["bought"] - outcomes["sold"]
    outcomes["maker_pnl"] = bought * (mids[1:] - prices)
    markouts = Markouts()
    for rows in np.split(np.arange(ticks), np.cumsum(lengths)[:-1]):
        markouts.add(mids[rows + 1] - mids[rows], outcomes[rows])
    later = [mids[np.minimum(np.arange(ticks) + horizon, ticks)] for horizon in HORIZONS]
    expected = [(bought * (mid - prices)).sum() for mid in later]
    assert list(markouts.figures(1e4).values()) == pytest.approx(expected)


def test_a_makers_verdict_rests_on_the_cautious_queue_whatever_is_set(capsys):
    settings = on("stocks", ticks=150, evaluation__seeds=1, evaluation__baselines=None)
    specs, notices = parse_agents(["join-best"]), []
    cautious = evaluate(specs, settings)
    hopeful = settings.changed({"matching.queue": "probabilistic"})
    assert evaluate(specs, hopeful, warn=notices.append) == cautious
    assert "cautious queue" in notices[0]
    maker = cautious["agents"]["join-best"]
    assert maker["maker_fills"]
    assert "avellaneda-stoikov" in cautious["baselines"]
    print_findings(cautious)
    printed = capsys.readouterr().out
    assert "Probabilistic queue" in printed
    assert f"{maker['markout_20_bps']:.2f}" in printed


def test_on_real_quotes_the_probabilistic_queue_fills_more(shared):
    day = ",".join(map(str, sorted((shared / "order-flow/lean-bac").glob("20131007_*"))))
    maker = evaluated("join-best", on(day, market__session="09:35-10:00"))
    assert maker["variants"]["probabilistic_queue"]["maker_fills"] > maker["maker_fills"] > 0


def test_twice_the_latency_gives_what_that_setting_would(tmp_path):
    steps = np.random.default_rng(0).choice([-0.02, 0, 0.02], 3_000)
    times = START.astype("datetime64[ms]") + 100 * np.arange(3_000)
    rows = [f"{t},{m:.2f},{m + 0.01:.2f}" for t, m in zip(times, 100 + steps.cumsum(), strict=True)]
    (market := tmp_path / "q.csv").write_text("\n".join(["time,bid,ask", *rows]))
    usual = evaluated("join-best", on(market, market__latency_ms=150))
    slower = evaluated("join-best", on(market, market__latency_ms=300))
    assert usual["variants"]["twice_the_latency"]["pnl"] == pytest.approx(slower["pnl"])
    assert usual["pnl"] != pytest.approx(slower["pnl"])


def test_a_patient_sale_must_beat_the_best_baseline_and_not_only_twap(tmp_path):
    code = """
from tickdesk.agents import Limit
class Hasty(Agent):
    def act(self, obs):
        target = 0.2 if obs.tick % 5 == 0 else 0.0
        return Decision(target, ask={})
"""
    # Without impact waiting only adds risk, so at-once is best, and twap is easily beaten.
    settings = on("liquidation", ticks=500, evaluation__seeds=1, market__transient=0)
    taker = evaluated(agent_file(tmp_path, code.format("None")), settings)
    assert (taker["verdict"], "than twap" in taker["reason"]) == ("edge", True)
    maker = evaluated(agent_file(tmp_path, code.format("Limit(obs.ask + 1, 0.1)")), settings)
    assert maker["verdict"] != "edge"
    assert "than at-once, the best baseline" in maker["reason"]
