"""No result comes from ticks that an agent learned from, and a checkpoint keeps its terms."""

import random
import shutil
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
from toys import hire

import tickdesk as td
from tickdesk.agents.checkpoint import read_checkpoint
from tickdesk.agents.registry import parse_agent
from tickdesk.agents.runner import Runner
from tickdesk.cli.trading import run_settings
from tickdesk.research.choices import research_settings
from tickdesk.simulator.markets.feed import Feed

MEMORY = """
from tickdesk.agents import Agent, Decision

class Memory(Agent):
    training_steps = 1_000

    def __init__(self): self.moves = {}
    def act(self, obs): return Decision(self.moves.get(obs.mid[0], 1.0))
    def learn(self, s): self.moves[s.obs.mid[0]] = 1.0 if s.next_obs.mid[0] > s.obs.mid[0] else -1.0
    def save_state(self): return self.moves
    def load_state(self, state): self.moves = state
"""
IN_SAMPLE = {"evaluation.in_sample": True}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    close = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 300).cumsum())
    days = np.datetime64("2020-01-01") + np.arange(300)
    bars = {"date": days, "open": np.append(100, close[:-1]), "close": close, "x": close.round()}
    pl.DataFrame(bars).write_csv("walk.csv")
    (tmp_path / "memory.py").write_text(MEMORY)


def memory(**keywords):
    td.train("memory.py", "walk.csv", out="m.pt", **keywords)
    return "memory.py@m.pt"


def first_fill(result, account):
    return result.fills.filter(account=account)["tick"].min()


def test_a_checkpoint_is_refused_on_what_it_learned_unless_a_setting_asks():
    agent = memory()
    shutil.copy("walk.csv", "renamed.csv")
    for market in (None, "renamed.csv"):
        with pytest.raises(td.InputError, match=r"learned from all.*evaluation.in_sample"):
            td.backtest(agent, market)
    with pytest.raises(td.InputError, match="learned from all"):
        run_settings(None, {"agents": [agent]})
    assert td.backtest(agent, settings=IN_SAMPLE).accounts["return"][0] > 1


def test_it_trades_only_what_follows_in_a_backtest_on_the_desk_and_after_a_restart(cli):
    agents = [memory(ticks=200), "buy-and-hold"]
    result = td.backtest(agents, "walk.csv")
    assert (first_fill(result, "m"), first_fill(result, "buy-and-hold")) == (201, 0)
    assert "only ticks 201 to 299" in repr(result)
    desk = cli.json("replay", "walk.csv", "--agent", agents[0], "--port", 0, "--ticks", 210)
    td.backtest(agents, "walk.csv", run="run", ticks=210)
    assert desk["agents"]["m"]["pnl"] == td.open_run("run").accounts["pnl"][0]
    assert td.backtest(run="run", ticks=299).summary == result.summary


def test_a_runs_checkpoint_does_not_meet_its_synthetic_path_again():
    td.backtest("memory.py", "signal", run="run", ticks=30)
    agent = "memory.py@run/agents/memory.pt"
    with pytest.raises(td.InputError, match="another --seed"):
        td.backtest(agent, ticks=20)
    assert first_fill(td.backtest(agent, ticks=20, seed=1), "memory") == 0
    with pytest.raises(td.InputError, match="another --seed"):
        td.backtest(td.train("memory.py", from_run="run"), ticks=20)


@pytest.mark.parametrize(
    "until",
    ["2020-01-31", date(2020, 1, 31), datetime(2020, 2, 1, tzinfo=UTC), 1_580_515_200 * 10**9],
)
def test_trained_until_holds_as_an_attribute(until):
    class Fitted(td.Agent):
        trained_until = until

        def act(self, obs):
            return td.Decision(1.0)

    # Tick 30 is the close of the 31st of January, seen at the midnight that ends it.
    assert first_fill(td.backtest(Fitted, "walk.csv"), "fitted") == 31


def test_trained_until_is_in_the_zone_that_the_files_times_show():
    times = [f"2020-01-02T{hour}:00:00" for hour in range(10, 20)]
    zoned = pl.Series(times).str.to_datetime().dt.replace_time_zone("America/New_York")
    frame = pl.DataFrame({"time": zoned, "bid": 99.0, "ask": 101.0})
    result = td.backtest("buy-and-hold", frame, trained_until="2020-01-02T14:30")
    assert first_fill(result, "buy-and-hold") == 5


def test_trained_until_holds_as_an_option(cli):
    words = ["backtest", "--market", "walk.csv", "--agent", "buy-and-hold", "--trained-until"]
    assert cli.json(*words, "2020-01-31", "--run", "run")
    assert first_fill(td.open_run("run"), "buy-and-hold") == 31
    assert td.evaluate("flat", "walk.csv", trained_until="2020-01-31").summary["first_tick"] == 31
    for until, cause in (("2030-01-01", "learned from all"), ("1/2/20", "year first")):
        with pytest.raises(td.InputError, match=cause):
            td.backtest("flat", "walk.csv", trained_until=until)


def test_a_checkpoint_brings_its_costs_and_limits_unless_the_user_sets_them(caplog):
    terms = {"costs.fee_bps": 10, "risk.long_only": True}
    td.train("memory.py", "signal", settings=terms, out="a.pt")
    td.train("memory.py", "signal", settings={"risk.long_only": True}, out="b.pt")
    one, both = ["memory.py@a.pt"], ["memory.py@a.pt", "memory.py@b.pt"]
    for settings in (research_settings({"agents": one}), run_settings(None, {"agents": one})):
        assert (settings.costs.fee_bps, settings.risk.long_only) == (10, True)
    with pytest.raises(td.InputError, match=r"costs.fee_bps = 10.*b.pt"):
        research_settings({"agents": both})
    assert research_settings({"agents": both, "costs.fee_bps": 2}).costs.fee_bps == 2
    research_settings({"agents": one, "market.name": "no-edge"})
    assert "a.pt was trained with costs.fee_bps=10" in caplog.text


@pytest.mark.parametrize(("chosen", "rate"), [(None, 3), (0.1, 0.1), (1.0, 1.0)])
def test_a_checkpoint_yields_to_the_users_learning_rate_and_keeps_its_shape(chosen, rate, tmp_path):
    hire("q-learning", learning__rate=3, learning__menu=[0, 1]).save(tmp_path / "q.pt")
    choices = {"agents": ["q.pt"], "learning.menu": [-1, 0, 1]}
    settings = research_settings(choices | ({"learning.rate": chosen} if chosen else {}))
    agent = Runner(parse_agent("q.pt"), Feed(settings).terms, settings).agent
    assert (agent.settings.learning.rate, agent.terms.menu) == (rate, [0, 1])


def test_other_features_name_the_setting_that_differs():
    agent = memory(settings={"market.features": "x"}, ticks=100)
    with pytest.raises(
        td.InputError, match=r"only the checkpoint has x.*market.features=x"
    ) as error:
        td.backtest(agent, "walk.csv")
    assert "--market" not in str(error.value)


def restore_older_journal():
    td.backtest("memory.py", "walk.csv", run="run", ticks=100)
    shutil.copy("run/journal.sqlite", "older.sqlite")
    td.backtest(run="run", ticks=200)
    shutil.copy("older.sqlite", "run/journal.sqlite")


def test_an_older_journal_beside_newer_checkpoints_is_refused(tmp_path):
    restore_older_journal()
    with pytest.raises(td.InputError, match=r"tick 199, but the journal ends at tick 100"):
        td.backtest(run="run", ticks=200)
    with pytest.raises(td.InputError, match="already learned"):
        run_settings(tmp_path / "run", {"ticks": 200})
    shutil.rmtree("run/agents")
    assert td.backtest(run="run", ticks=200).ticks == 200


def test_after_a_power_cut_an_agent_is_flat_on_the_ticks_that_come_again(tmp_path, monkeypatch):
    with monkeypatch.context() as cut:
        keep = Runner.keep
        cut.setattr(Runner, "keep", lambda runner, midway: keep(runner, midway=True))
        restore_older_journal()
    td.backtest(run="run", ticks=150)
    assert read_checkpoint(tmp_path / "run/agents/memory.pt").place.decided == 149
    held = td.backtest(run="run", ticks=250).positions.filter(pl.col("position") != 0)["tick"]
    assert held.filter(held > 100).min() == 200


@pytest.mark.parametrize(
    ("draw", "seeds"),
    [(lambda: 1.0, 1), (lambda: np.random.rand(), 3), (lambda: random.random(), 3)],
)
def test_an_agent_that_draws_from_a_global_generator_is_scored_on_every_seed(draw, seeds):
    class Drawing(td.Agent):
        def act(self, obs):
            return td.Decision(draw())

    result = td.evaluate(Drawing, "walk.csv", seeds=3).summary["agents"]["drawing"]
    assert len(result["seeds"]) == seeds
