"""Every example runs, as its own first lines say."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from conftest import absent
from desk_harness import Desk, wait_for

import tickdesk as td
from tickdesk.agents.authoring.checker import check_agent
from tickdesk.agents.registry import parse_agent
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings

EXAMPLES = Path(__file__).parent.parent / "examples"
TIDES = f"{EXAMPLES}/market.py:Tides"


def test_the_rule_trades_seldom_and_the_learner_pays_to_explore(cli):
    agents = ("--agent", EXAMPLES / "rule_based.py", "--agent", EXAMPLES / "learning.py")
    result = cli.json("backtest", *agents, "--ticks", 2_000)["agents"]
    assert 0 < result["rule_based"]["fills"] < 200
    assert result["rule_based"]["exploration_spent"] == 0
    assert 0 < result["learning"]["exploration_spent"] <= 100


def test_the_learner_keeps_the_contract_and_finds_the_signal(cli):
    assert cli.json("check-agent", EXAMPLES / "learning.py")["passed"]
    words = ("--market", "signal", "--agent", EXAMPLES / "learning.py", "--agent", "optimal")
    result = cli.json("backtest", *words, "--ticks", 3_000, "--set", "rehearsal.steps_per_tick=0")
    assert result["agents"]["learning"]["pnl"] > 0.5 * result["agents"]["optimal"]["pnl"] > 0


def test_the_market_runs_on_the_desk_as_in_a_backtest(cli):
    words = ("--market", TIDES, "--set", "market.period=100", "--ticks", 200)
    words += ("--agent", EXAMPLES / "learning.py", "--set", "rehearsal.steps=200000")
    desk = cli.json("up", *words, "--clock", "lockstep")["agents"]["learning"]
    assert desk["pnl"] == cli.json("backtest", *words)["agents"]["learning"]["pnl"] > 0


def test_the_markets_path_does_not_depend_on_how_it_is_cut():
    whole, cut = (Feed(load_settings({"market.name": TIDES})).market for _ in range(2))
    pieces = np.concatenate([cut.advance(ticks).quotes for ticks in (1, 9, 20)])
    assert np.array_equal(whole.advance(30).quotes, pieces)


def test_a_stable_baselines_policy_trains_and_earns_on_the_desk(cli):
    training = ["env", "OMP_NUM_THREADS=1", sys.executable, EXAMPLES / "sb3.py", "40000"]
    subprocess.run(training, cwd=cli.folder, check=True)
    words = ("--market", "signal", "--agent", f"{EXAMPLES}/sb3.py:TrainedPolicy")
    result = cli.json("up", *words, "--clock", "lockstep", "--ticks", 800)
    assert result["agents"]["sb3"]["pnl"] > 0


def test_a_stable_baselines_policy_is_scored_only_after_what_it_was_fitted_to(cli):
    training = [sys.executable, EXAMPLES / "sb3.py", "2000", "sp500", "2018-06-29"]
    subprocess.run(training, cwd=cli.folder, check=True)
    result = cli.json("evaluate", f"{EXAMPLES}/sb3.py:TrainedPolicy", "--market", "sp500")
    assert result["first_time"].startswith("2018-07")


def test_the_maker_earns_the_spread_and_keeps_the_contract():
    (maker,) = td.backtest(EXAMPLES / "maker.py", "market-making").summary["agents"].values()
    assert maker["spread"] < 0 < maker["maker_fills"] == maker["fills"]
    findings = check_agent(parse_agent(str(EXAMPLES / "maker.py")), load_settings())
    assert all(finding.passed for finding in findings)


def test_the_javascript_agent_trades_leaves_and_comes_back(cli, program):
    if not (EXAMPLES / "javascript" / "node_modules").exists():
        absent("run npm ci --prefix examples/javascript")
    node = [program("node"), EXAMPLES / "javascript" / "agent.js"]
    with Desk(cli.folder, "--agent", "flat", "--clock", "lockstep", run="runs/one") as desk:
        desk.wait_ticks(1)
        credentials = cli.run("join", "js", "--credentials").stdout

        def account():
            return desk.status()["agents"].get("js", {"fills": 0})

        for _ in range(2):
            enough = account()["fills"] + 50
            with subprocess.Popen(node, stdin=subprocess.PIPE, text=True) as agent:
                try:
                    agent.stdin.write(credentials)
                    agent.stdin.close()
                    wait_for(lambda enough=enough: account()["fills"] > enough)
                finally:
                    agent.terminate()
            assert agent.returncode == 0
        assert account()["spread"] > 0
        # On a loaded machine an order may cross the desk's reminder, and be sent twice.
        assert account()["refused"].keys() <= {"repeated", "late"}
