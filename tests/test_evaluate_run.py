"""`evaluate RUN`: a verdict on what frozen agents really did."""

import pytest
from test_evaluate import checkpoint, fitted, on, quotes, walk

import tickdesk as td
from tickdesk.research.evaluation import evaluate_run, findings_of_run


def traded(run, agents, market, **options):
    accounts = td.backtest(agents, market, run=run, **options).accounts
    return {row["account"]: row for row in accounts.iter_rows(named=True)}


def test_frozen_agents_get_verdicts_on_their_own_fills_and_a_learner_gets_none(cli, tmp_path):
    agents, quick = (
        ["optimal", "random", "q-learning"],
        {"rehearsal.steps": 0, "exploration.budget": 0},
    )
    accounts = traded(tmp_path / "past", agents, "signal", ticks=1_500, settings=quick)
    result = cli.json("evaluate", "past")
    verdicts = [figures["verdict"] for figures in result["agents"].values()]
    assert verdicts == ["edge", "no edge", "inconclusive"]
    assert "learning as it traded" in result["agents"]["q-learning"]["reason"]
    assert result["compared"] == 3
    assert result["baselines"]["buy-and-hold"]["fills"] == 8
    for name, figures in result["agents"].items():
        assert figures["pnl"] == pytest.approx(accounts[name]["pnl"])
    assert "--market past" in cli.refusal("evaluate", "past", "--set", "costs.fee_bps=0")


def test_a_checkpoint_is_frozen_unless_the_run_let_it_trade_what_it_knew(tmp_path):
    market = quotes(tmp_path / "q.csv", walk(600))
    agent = str(checkpoint(tmp_path / "q.pt", on(market), (0, 300)).checkpoint)
    traded(tmp_path / "fair", [agent], market)
    traded(tmp_path / "known", [agent], market, settings={"evaluation.in_sample": True})
    assert evaluate_run(tmp_path / "fair")["agents"]["q"]["verdict"] == "no edge"
    assert "in_sample" in evaluate_run(tmp_path / "known")["agents"]["q"]["reason"]


def test_a_column_on_a_file_may_have_been_fitted_to_it(tmp_path):
    fitted(tmp_path / "q.csv", 1.0)
    free = {"costs.fee_bps": 0, "costs.half_spread": 0, "costs.impact": 0}
    traded(tmp_path / "past", ["column:fit"], tmp_path / "q.csv", settings=free)
    figures = evaluate_run(tmp_path / "past")["agents"]["fit"]
    assert (figures["verdict"], "assumes" in figures["reason"]) == ("edge", True)
    assert "verdict" not in findings_of_run(tmp_path / "past")["agents"]["fit"]


def test_fills_from_the_probabilistic_queue_get_no_verdict(tmp_path):
    hopeful = {"matching.queue": "probabilistic"}
    traded(tmp_path / "past", ["join-best"], "stocks", ticks=200, settings=hopeful)
    assert "cautious queue" in evaluate_run(tmp_path / "past")["agents"]["join-best"]["reason"]


def test_a_liquidation_is_set_against_twap_on_the_runs_own_ticks(tmp_path):
    traded(tmp_path / "past", ["optimal", "same=twap"], "liquidation", ticks=1_000)
    best, same = evaluate_run(tmp_path / "past")["agents"].values()
    assert (best["verdict"], same["reason"]) == ("edge", "It did just what twap does.")
