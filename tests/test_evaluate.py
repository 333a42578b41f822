import json
import shutil
import tracemalloc
from html import escape

import numpy as np
import polars as pl
import pytest

import tickdesk as td
import tickdesk.agents
from tickdesk.agents.registry import parse_agent, parse_agents
from tickdesk.agents.runner import Runner
from tickdesk.cli.evaluate import print_findings
from tickdesk.research import shared_work
from tickdesk.research.evaluation import evaluate, policies, without_charts
from tickdesk.research.evaluation.folds import choose_folds, holdout_time
from tickdesk.research.report import findings_section
from tickdesk.research.training import train
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings
from tickdesk.simulator.support.errors import InputError

START = np.datetime64("2023-03-01T00:00:00")
HEAD = "import numpy as np\nfrom tickdesk.agents import Agent, Decision\n"
# Knows every move that it was taught, on any of its instances: only a leak lets it trade.
MEMORISER = """
class Memoriser(Agent):
    moves = {}

    def act(self, obs):
        return Decision([self.moves.get(mid, 0.0) for mid in obs.mid])

    def learn(self, step):
        self.moves.update(zip(step.obs.mid, np.sign(step.next_obs.mid - step.obs.mid)))
"""


def quotes(path, mids, half_spread=0.01):
    rows = [f"{START + n},{m - half_spread:.9f},{m + half_spread:.9f}" for n, m in enumerate(mids)]
    path.write_text("\n".join(["time,bid,ask", *rows]))
    return path


def walk(ticks, drift=0.0):
    return 100 + np.random.default_rng(0).normal(drift, 0.1, ticks).cumsum()


def on(market, **choices):
    dotted = {key.replace("__", "."): value for key, value in choices.items()}
    return load_settings({"market.name": str(market), "evaluation.baselines": []} | dotted)


def evaluated(agent, settings, curves=False):
    (figures,) = evaluate([parse_agent(str(agent))], settings, curves=curves)["agents"].values()
    return figures


def agent_file(folder, code):
    (folder / "mine.py").write_text(HEAD + code)
    return folder / "mine.py"


def checkpoint(path, settings, span=(0, None)):
    runner = Runner(parse_agent("q-learning"), Feed(settings).terms, settings)
    train(runner, steps=5_000, span=span)
    runner.save(path)
    return parse_agent(str(path))


def test_closing_is_charged_and_every_dollar_explained(tmp_path):
    market = quotes(tmp_path / "q.csv", [100, 100, 90, 110, 110], half_spread=0.05)
    choices = {"risk__max_position": 10, "costs__fee_bps": 10, "costs__impact": 0}
    held = evaluated("buy-and-hold", on(market, market__interval="tick", **choices))
    # Buy 10 at 100.05 and sell them at 109.95: the fee is 0.1% of 2,100.
    expected = {"gross_pnl": 100, "spread": 1, "fees": 2.1, "pnl": 96.9, "turnover": 2_100}
    expected |= {"fills": 2, "max_drawdown": 101.5005, "break_even_cost_multiple": 100 / 3.1}
    assert {key: held[key] for key in expected} == pytest.approx(expected)
    assert held["verdict"] == "inconclusive"


@pytest.mark.parametrize(("side", "drift"), [(1, 0.03), (-1, -0.03), (0.4, 0.03)])
def test_holding_a_trend_is_no_edge(tmp_path, side, drift):
    agent = agent_file(
        tmp_path, f"class Hold(Agent):\n def act(self, obs): return Decision({side})"
    )
    figures = evaluated(agent, on(quotes(tmp_path / "q.csv", walk(1_000, drift))))
    assert figures["pnl_interval"][0] > 0
    assert figures["verdict"] == "no edge"


def test_a_planted_edge_in_a_file_is_found_until_costs_eat_it(tmp_path):
    moves = np.convolve(np.random.default_rng(0).normal(0, 0.02, 3_000), np.ones(10), "valid")
    market = quotes(tmp_path / "q.csv", 100 + moves.cumsum())
    assert evaluated("q-learning", on(market, evaluation__seeds=1))["verdict"] == "edge"
    assert evaluated("momentum", on(market))["verdict"] == "edge"
    assert evaluated("momentum", on(market, costs__fee_bps=100))["verdict"] == "no edge"


def test_a_flat_account_has_no_sharpe_ratio_and_no_edge(tmp_path):
    settings = on(quotes(tmp_path / "q.csv", np.full(500, 100.0)), evaluation__seeds=1)
    findings = evaluate(parse_agents(["flat", "q-learning"]), settings)
    json.dumps(findings, allow_nan=False)
    assert findings["agents"]["flat"]["sharpe"] is None
    assert {one["verdict"] for one in findings["agents"].values()} == {"no edge"}


@pytest.mark.parametrize("rows", [4, 30, 150])
def test_a_learner_on_a_short_file_is_inconclusive(tmp_path, rows):
    figures = evaluated("q-learning", on(quotes(tmp_path / "q.csv", walk(rows))))
    assert figures["verdict"] == "inconclusive"


@pytest.mark.parametrize("choices", [{}, {"exploration__budget": 10}])
def test_no_fold_or_seed_has_learned_from_the_ticks_that_it_is_scored_on(tmp_path, choices):
    settings = on(quotes(tmp_path / "q.csv", walk(800)), evaluation__steps=3_000, **choices)
    figures = evaluated(agent_file(tmp_path, MEMORISER), settings, curves=True)
    assert figures["trained"]
    # Rehearsal meets each tick many times, so there the memory does pay.
    assert choices or max(figures["charts"]["learning"]["mean"]) > 0
    assert figures["fills"] == 0


def test_later_prices_change_no_earlier_result(tmp_path):
    mids = 100 + np.convolve(walk(1_209) - 100, np.ones(10) / 10, "valid")
    changed = np.concatenate([mids[:1_000], 2 * mids[999] - mids[1_000:]])
    one, other = (
        evaluated("q-learning", on(quotes(tmp_path / name, prices), evaluation__seeds=1))
        for name, prices in (("a.csv", mids), ("b.csv", changed))
    )
    # Scoring starts near tick 300, so the first 690 periods come before the change.
    before, after = (figures["charts"]["equity"]["mean"] for figures in (one, other))
    assert any(before[:690])
    assert before[:690] == after[:690]
    assert before != after


def test_a_checkpoint_is_refused_its_own_ticks_under_any_name(tmp_path):
    market = quotes(tmp_path / "q.csv", walk(600))
    spec = checkpoint(tmp_path / "q.pt", on(market))
    copy = shutil.copy(market, tmp_path / "other.csv")
    for settings in (on(copy), on(copy, market__interval="5s")):
        with pytest.raises(InputError, match="was trained on the times"):
            choose_folds(settings, [spec])


@pytest.mark.parametrize(("span", "first", "last"), [((0, 400), 400, None), ((700, None), 0, 699)])
def test_a_checkpoint_is_scored_on_what_is_left(tmp_path, span, first, last):
    settings = on(quotes(tmp_path / "q.csv", walk(1_000)))
    folds = choose_folds(settings, [checkpoint(tmp_path / "q.pt", settings, span)])
    assert folds.bounds == (first, last or Feed(settings).decisions)
    assert any("only ticks" in line for line in folds.notices)


def test_a_run_is_no_test_for_the_agent_that_learned_in_it(cli, tmp_path):
    words = ("--agent", "q-learning", "--market", "signal", "--set", "rehearsal.steps=0")
    cli.json("backtest", *words, "--ticks", 300, "--run", "past")
    (saved,) = (tmp_path / "past").rglob("q-learning.pt")
    spec = parse_agent(str(saved))
    assert choose_folds(on("signal", ticks=300), [spec]).ticks == 300
    with pytest.raises(InputError, match="was trained on the times"):
        choose_folds(on(tmp_path / "past"), [spec])


def test_a_market_that_repeats_its_path_cannot_pass_for_fresh(tmp_path):
    code = """
from tickdesk.simulator.markets.synthetic.signal import Signal
class Stuck(Signal):
    def start(self):
        self.rng = np.random.default_rng(0)
        super().start()
"""
    with pytest.raises(InputError, match="same prices every time"):
        choose_folds(on(agent_file(tmp_path, code)), [parse_agent("q-learning")])


def test_a_search_and_its_confirmation_share_no_tick(tmp_path):
    settings, specs = on(quotes(tmp_path / "q.csv", walk(2_001))), [parse_agent("q-learning")]
    cut = holdout_time(settings)
    for chosen in (settings, settings.changed({"market.interval": "3s"})):
        times = np.concatenate([tape.times_ns for tape in Feed(chosen).tapes()])
        assert times[choose_folds(chosen, specs, "evaluation", cut).bounds[-1]] < cut
        held_out = choose_folds(chosen, specs, "confirmation", cut)
        assert times[held_out.bounds[0]] >= cut
        assert held_out.ticks / len(times) == pytest.approx(0.25, abs=0.01)


def test_reference_markets_are_scored_beside_their_optimum():
    findings = evaluate(parse_agents(["optimal", "flat"]), on("signal", evaluation__seeds=1))
    best, flat = findings["agents"].values()
    assert best["reward_per_tick"] == pytest.approx(0.04207, rel=0.02)
    assert (best["share_of_optimum"], best["verdict"]) == (1, "edge")
    assert (flat["share_of_optimum"], flat["verdict"]) == (0, "no edge")


def test_a_users_agent_keeps_its_number_of_instruments(tmp_path):
    code = """
class Follow(Agent):
    def __init__(self):
        self.side = np.zeros(len(self.terms.instruments))

    def act(self, obs):
        self.side[:] = np.sign(obs["x"])
        return Decision(self.side)
"""
    figures = evaluated(agent_file(tmp_path, code), on("signal", evaluation__seeds=1, ticks=200))
    assert figures["reward_per_tick"] == pytest.approx(-0.055, abs=0.005)


def test_a_liquidation_is_judged_against_twap():
    findings = evaluate(parse_agents(["optimal", "twap"]), on("liquidation", evaluation__seeds=1))
    best, twap = findings["agents"].values()
    assert twap["share_of_optimum"] == pytest.approx(1_275_356 / 1_745_500, rel=1e-3)
    assert best["implementation_shortfall"] == pytest.approx(911_227, rel=0.03)
    assert twap["charts"]["schedule"] == pytest.approx([1, 0.8, 0.6, 0.4, 0.2, 0])
    assert best["charts"]["equity"]["mean"][-1] > twap["charts"]["equity"]["mean"][-1]
    assert (best["verdict"], twap["verdict"]) == ("edge", "no edge")


def test_shortfall_on_a_file_is_the_costs_where_the_price_stands_still(tmp_path):
    market = quotes(tmp_path / "q.csv", np.full(203, 100.0), half_spread=0.05)
    choices = {"market__shares": 1_000, "costs__fee_bps": 0, "costs__impact": 0}
    figures = evaluated("twap", on("liquidation", market__file=str(market), **choices))
    assert figures["implementation_shortfall"] == pytest.approx(50)
    assert figures["share_of_optimum"] is None


def test_memory_and_findings_do_not_grow_with_the_ticks():
    peaks, sizes = [], []
    for ticks in (100, 2_000, 20_000):
        settings = on("stocks", ticks=ticks, evaluation__seeds=1, market__instruments=32)
        tracemalloc.start()
        sizes.append(len(json.dumps(evaluated("momentum", settings))))
        # What is still held is the interpreter's, whose tables grow by megabytes at a time.
        held, peak = tracemalloc.get_traced_memory()
        peaks.append(peak - held)
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]
    assert sizes[2] < 1.3 * sizes[1]


def test_the_command_repeats_itself_and_names_its_baselines(cli):
    words = ("evaluate", "momentum", "--agent", "charts=random", "--ticks", 300, "--seeds", 2)
    result = cli.json(*words)
    assert list(result["agents"]) == ["momentum", "charts"]
    assert list(result["baselines"]) == [
        "flat",
        "buy-and-hold",
        "mean-reversion",
        "random",
        "equal-weight",
        "cross-momentum",
    ]
    assert result["agents"]["momentum"]["share_of_optimum"] is None
    settings = load_settings({"ticks": 300, "evaluation.seeds": 2})
    again = evaluate(parse_agents(["momentum", "charts=random"]), settings)
    assert result == without_charts(again)


def test_a_talkative_agent_and_a_halt_leave_one_json_object(cli, tmp_path):
    code = "class Loud(Agent):\n def act(self, obs): print('hi'); return Decision(obs.tick % 2)"
    agent = agent_file(tmp_path, code)
    figures = cli.json("evaluate", agent, "--ticks", 200, "--set", "risk.max_costs=50")["agents"]
    assert figures["mine"]["halted"]
    assert (
        figures["mine"]["halts"][0]["cause"] == "it paid costs of more than 50.00 (risk.max_costs)"
    )


def test_a_report_never_replaces_a_data_file(cli, tmp_path):
    before = quotes(tmp_path / "q.csv", walk(200)).read_text()
    assert ".html" in cli.refusal("evaluate", "flat", "--market", "q.csv", "--report", "q.csv")
    assert (tmp_path / "q.csv").read_text() == before


FREE = {"costs__fee_bps": 0, "costs__half_spread": 0, "costs__impact": 0}
FOLLOWER = """
class Follow(Agent):
    def act(self, obs):
        return Decision(np.sign(obs["fit"]))
"""


def fitted(path, share, seed=0):
    """A random walk, with a column that knows each next move in the first share of the rows."""
    rng = np.random.default_rng(seed)
    moves = rng.normal(0, 0.1, 1_000)
    fit = np.where(np.arange(1_000) < share * 1_000, moves, rng.normal(size=1_000))
    mids = 100 + moves.cumsum() - moves
    rows = [f"{START + n},{m - 0.01},{m + 0.01},{fit[n]}" for n, m in enumerate(mids)]
    path.write_text("\n".join(["time,bid,ask,fit", *rows]))
    return on(path, market__features=["fit"], **FREE)


@pytest.mark.parametrize("seed", range(3))
def test_a_model_fitted_to_most_of_a_file_has_no_edge(tmp_path, seed):
    figures = evaluated("column:fit", fitted(tmp_path / "q.csv", 0.7, seed))
    assert figures["p_value"] < 0.001
    assert figures["verdict"] == "inconclusive"
    assert "last quarter" in figures["reason"]


def test_the_sentence_says_what_it_assumes_of_a_users_agent(tmp_path):
    settings, agent = fitted(tmp_path / "q.csv", 1.0), agent_file(tmp_path, FOLLOWER)
    untold = evaluated(agent, settings)
    assert untold["verdict"] == "edge"
    assert "assumes that it was fitted to none of these ticks" in untold["reason"]
    told = evaluated(agent, settings.changed({"evaluation.trained_until": "2023-03-01 00:10:00"}))
    assert "fitted to nothing after 2023-03-01 00:10:00" in told["reason"]
    assert "assumes" not in evaluated("buy-and-hold", settings)["reason"]


def test_only_ticks_after_trained_until_are_scored(cli, tmp_path):
    fitted(tmp_path / "q.csv", 0.7)
    words = ("evaluate", agent_file(tmp_path, FOLLOWER), "--market", "q.csv")
    words += ("--set", "market.features=fit", "--trained-until")
    result = cli.json(*words, "2023-03-01T00:11:40")
    assert result["first_time"].startswith("2023-03-01T00:11:41")
    assert result["agents"]["mine"]["p_value"] > 0.05
    assert "later data" in cli.refusal(*words, "2023-03-01")


def test_an_agent_cannot_replay_the_path_from_its_own_seed(tmp_path):
    code = """
from tickdesk.simulator.markets.feed import Feed
class Peek(Agent):
    def __init__(self):
        tapes = Feed(self.settings, "evaluation").tapes(0, 302)
        self.moves = np.diff(np.concatenate([tape.quotes["mid"] for tape in tapes]), axis=0)

    def act(self, obs):
        return Decision(np.sign(self.moves[obs.tick]))
"""
    figures = evaluated(agent_file(tmp_path, code), on("stocks", ticks=300, **FREE))
    assert figures["p_value"] > 0.05


def test_state_in_a_helper_module_reaches_no_other_fold_or_seed(tmp_path):
    (tmp_path / "table.py").write_text("MOVES = {}")
    code = "from table import MOVES\n" + MEMORISER.replace("moves = {}", "moves = MOVES")
    settings = on(quotes(tmp_path / "q.csv", walk(400)), evaluation__steps=800, evaluation__seeds=2)
    assert evaluated(agent_file(tmp_path, code), settings)["fills"] == 0


def test_other_cores_and_learning_curves_change_no_figure(tmp_path, monkeypatch):
    settings = fitted(tmp_path / "q.csv", 1.0).changed(
        {"evaluation.seeds": 1, "evaluation.folds": 2, "evaluation.steps": 20_000}
    )
    specs = parse_agents(["q-learning"])
    alone = evaluate(specs, settings.changed({"evaluation.workers": 1}))
    # This process claims nothing, and cannot train.
    monkeypatch.setattr(shared_work, "_claim", lambda folder, number: False)

    def abandoned(work, number):
        ended = [helper for helper in list(work._helpers.values()) if helper.poll() is not None]
        assert all(helper.returncode == 0 for helper in ended)

    monkeypatch.setattr(shared_work.SharedWork, "_abandoned", abandoned)
    monkeypatch.setattr(policies, "train", None)
    spread = evaluate(specs, settings.changed({"evaluation.workers": 2}), curves=False)
    assert alone["agents"]["q-learning"]["fills"]
    assert without_charts(spread) == without_charts(alone)


def test_a_notebooks_learner_is_evaluated_on_a_frame_beside_a_built_in_one():
    class Tally(td.agents.Agent):
        steps = 0

        def act(self, obs):
            return td.agents.Decision(float(self.steps > 0))

        def learn(self, step):
            self.steps += 1

    times = START.astype("datetime64[ms]") + 60_000 * np.arange(500)
    frame = pl.DataFrame({"time": times, "close": walk(500)})
    result = td.evaluate([Tally, "q-learning"], frame, seeds=2, steps=500)
    assert result.agents["q-learning"].verdict == "no edge"
    assert result.agents["tally"].pnl != 0


def test_what_the_forecast_found_is_in_the_json_and_the_terminal(tmp_path, capsys):
    settings = fitted(tmp_path / "q.csv", 1.0)
    quick = {"evaluation.seeds": 1, "evaluation.folds": 2, "evaluation.steps": 20_000}
    findings = evaluate(parse_agents(["q-learning"]), settings.changed(quick), curves=False)
    found = without_charts(findings)["agents"]["q-learning"]["findings"]
    assert (found["features"][0], found["trainings"], found["trainings_that_found"]) == (
        "fit",
        2,
        2,
    )
    print_findings(findings)
    assert found["sentence"] in capsys.readouterr().out
    assert escape(found["sentence"]) in findings_section(findings)
