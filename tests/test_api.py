"""The Python API, as a notebook uses it."""

import json
import re
import signal
import subprocess
import sys

import nbformat
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from conftest import ROOT
from nbclient import NotebookClient
from polars.testing import assert_frame_equal

import tickdesk as td
from tickdesk.simulator import make_quotes

FREE = {"costs.fee_bps": 0, "costs.half_spread": 0, "costs.impact": 0}


@pytest.fixture
def frame():
    hint, noise = np.random.default_rng(0).standard_normal((2, 1_200))
    close = 100 * np.exp(np.cumsum(0.004 * np.roll(hint, 1) + 0.01 * noise))
    days = pd.date_range("2020-01-01", periods=len(close))
    return pd.DataFrame(
        {"open": np.append(100, close[:-1]), "close": close, "hint": hint}, index=days
    )


class Fade(td.Agent):
    def act(self, obs):
        return td.Decision(-np.sign(obs["hint"]))


def test_a_frame_gives_what_its_file_gives_through_the_command(frame, cli):
    frame.to_csv(cli.folder / "prices.csv", index_label="date")
    result = td.backtest(["momentum", Fade], frame, settings={"costs.fee_bps": 1})
    words = ["--market", "prices.csv", "--agent", "momentum", "--set", "costs.fee_bps=1"]
    printed = cli.json("backtest", *words)["agents"]["momentum"]
    assert result.accounts.columns == ["account", *printed]
    assert result.accounts["account"].to_list() == ["momentum", "fade"]
    assert result.accounts["pnl"][0] == pytest.approx(printed["pnl"])
    assert result.accounts["pnl"][1] < 0
    assert result.accounts.write_csv().startswith("account,pnl,")
    polars = pl.read_csv(cli.folder / "prices.csv")
    again = td.backtest(Fade, polars, settings={"costs": {"fee_bps": np.int64(1)}})
    assert again.accounts["pnl"][0] == pytest.approx(result.accounts["pnl"][1])


def test_tables_add_up_and_are_those_of_a_run(frame, tmp_path):
    agents = {"rule": "momentum", "mine": Fade}
    result = td.backtest(agents, frame, ticks=300)
    td.backtest(agents, frame, ticks=100, run=tmp_path / "run")
    early = td.open_run(tmp_path / "run")
    td.backtest(agents, frame, ticks=300, run=tmp_path / "run")
    stored = td.open_run(tmp_path / "run")
    assert early.equity["tick"].max() == 100 > early.fills["tick"].max()
    for table in ("accounts", "equity", "positions", "fills"):
        assert_frame_equal(getattr(result, table), getattr(stored, table), abs_tol=1e-6)
    last = result.equity.filter(tick=300)["equity"]
    assert last.to_list() == pytest.approx(result.accounts["equity"].to_list())
    held = result.positions.filter(tick=300, account="mine")["position"].item()
    assert result.fills.filter(account="mine")["quantity"].sum() == pytest.approx(held)
    for number, one in enumerate((result, stored)):
        assert "rule, mine on" in one.report(tmp_path / f"{number}.html").read_text()


@pytest.mark.parametrize("name", ["signal", "position", "My signal"])
def test_a_column_is_an_agent(frame, name, tmp_path):
    class Follow(td.Agent):
        def act(self, obs):
            return td.Decision(np.sign(obs["hint"]))

    frame[name] = np.sign(frame["hint"])
    accounts = td.backtest([f"column:{name}", Follow], frame).accounts
    assert accounts["account"][0] == name.replace(" ", "-")
    assert accounts["pnl"][0] == pytest.approx(accounts["pnl"][1])
    frame.to_csv(tmp_path / "prices.csv", index_label="date")
    on_file = td.backtest(f"column:{name}", tmp_path / "prices.csv").accounts
    assert on_file["pnl"][0] == pytest.approx(accounts["pnl"][0])


def test_a_trained_agent_is_saved_predicts_and_gets_a_verdict_on_later_rows(frame, tmp_path):
    agent = td.train("dqn", frame[:700], steps=200_000)
    assert agent.findings["features"][0] == "hint"
    assert agent.findings["sentence"] in repr(agent)
    rows = np.zeros((2, len(agent.features)))
    rows[:, agent.features.index("hint")] = -2, 2
    assert np.sign(agent.predict(rows)).tolist() == [-1, 1]
    loaded = td.load(agent.save(tmp_path / "dqn.pt"))
    assert (loaded.predict(pd.DataFrame(rows, columns=agent.features)) == agent.predict(rows)).all()
    result = td.evaluate([agent, "momentum"], frame[700:])
    assert result.agents["dqn"].verdict == "edge" != result.agents["momentum"].verdict
    assert result.agents["dqn"].fills == result.accounts["fills"][0] > 0
    assert [line.name for line in result.plot().data] == result.accounts["account"].to_list()
    assert "dqn: EDGE" in repr(result)
    assert "dqn, momentum on" in result.report(tmp_path / "dqn.html").read_text()
    json.dumps(result.summary)


def test_a_market_class_and_a_learning_class_work_from_memory(tmp_path):
    class Rising(td.Market):
        features = ("one",)

        def start(self):
            self.made = 0

        def advance(self, ticks):
            mid = 1e4 + self.made + np.arange(ticks)[:, None] + np.zeros(self.count)
            self.made += ticks
            return self.tape(make_quotes(mid, variance=1.0), np.ones((*mid.shape, 1)))

    class Trend(td.Agent):
        move = 0.0

        def act(self, obs):
            return td.Decision(np.sign(self.move))

        def learn(self, step):
            self.move += (step.next_obs.mid - step.obs.mid).sum()

        def save_state(self):
            return {"move": self.move}

        def load_state(self, state):
            self.move = state["move"]

    agent = td.train(Trend, Rising, steps=100)
    result = td.backtest(agent, ticks=50)
    assert result.accounts["gross_pnl"][0] == pytest.approx(8 * 50)
    loaded = td.load(agent.save(tmp_path / "trend.pt"), Trend)
    assert td.backtest(loaded, Rising, ticks=50).summary == result.summary


def test_a_notebooks_class_remembers_nothing_across_accounts_folds_or_seeds(frame):
    moves, calls = {}, []

    class Counting(td.Agent):
        seen = []  # noqa: RUF012

        def act(self, obs):
            self.seen.append(1)
            calls.append(1)
            return td.Decision(np.sin(len(self.seen)))

    class Memory(td.Agent):
        training_steps = 3_000

        def act(self, obs):
            return td.Decision(np.sign(moves.get(obs.mid[0], 0)))

        def learn(self, step):
            moves[step.obs.mid[0]] = step.next_obs.mid[0] - step.obs.mid[0]

    alone = td.backtest(Counting, frame, ticks=50).accounts["pnl"][0]
    both = td.backtest({"a": Counting, "b": Counting}, frame, ticks=50).accounts["pnl"]
    assert both.to_list() == [alone, alone]
    assert (Counting.seen, len(calls)) == ([], 50)
    assert td.evaluate(Memory, frame, settings=FREE).agents["memory"].fills == 0
    assert moves == {}


def test_a_users_network_trains_and_its_checkpoint_never_chooses_it(cli):
    built = []

    class Small(torch.nn.Sequential):
        def __init__(self, inputs, outputs):
            built.append((inputs, outputs))
            layers = torch.nn.Linear(inputs, 17), torch.nn.Tanh(), torch.nn.Linear(17, outputs)
            super().__init__(*layers)

    def trained():
        return td.train("dqn", "signal", settings={"learning.network": Small}, steps=200_000)

    agent, rows = trained(), np.random.default_rng(0).normal(size=(50, 20))
    rows = rows[:, : len(agent.features)]
    assert (trained().predict(rows) == agent.predict(rows)).all()
    assert td.backtest(agent, ticks=2_000).accounts["pnl"][0] > 0
    assert built[0][0] <= len(agent.features)
    agent.save(cli.folder / "dqn.pt")
    assert "Set learning.network" in cli.refusal("backtest", "--agent", "dqn.pt")


def test_a_users_reward_changes_what_is_learned_and_not_the_ledger():
    def perverse(outcome):
        return -outcome["pnl"]

    usual, odd = (
        td.train("q-learning", "signal", settings=settings, steps=300_000)
        for settings in ({}, {"learning.reward": perverse})
    )
    pnl = td.backtest({"usual": usual, "odd": odd}, ticks=1_000).accounts["pnl"]
    assert pnl[0] > 0 > pnl[1]


def test_results_show_as_tables_and_users_text_stays_text(frame):
    result = td.backtest("momentum", frame.assign(symbol="<b>X"))
    assert re.search(r"momentum +-?[\d,.]+ +-?[\d.]+% +-?[\d.]+%", repr(result))
    assert "<td>momentum</td>" in result._repr_html_()
    assert "&lt;b&gt;X" in result._repr_html_()
    assert td.inspect(frame).rows == len(frame)


def test_an_interrupted_run_is_saved_before_the_interrupt_goes_on(tmp_path):
    class Impatient(td.Agent):
        def act(self, obs):
            if obs.tick == 5:
                signal.raise_signal(signal.SIGINT)
            return td.Decision(0)

    with pytest.raises(KeyboardInterrupt):
        td.backtest(Impatient, run=tmp_path / "run", ticks=10**7)
    assert (tmp_path / "run" / "agents" / "impatient.pt").exists()
    assert td.open_run(tmp_path / "run").fills.is_empty()
    assert td.backtest("flat", ticks=3).fills.is_empty()


def test_a_long_plot_is_thinned_and_keeps_its_extremes():
    result = td.backtest("momentum", ticks=9_000)
    (line,), equity = result.plot().data, result.equity["equity"]
    assert len(line.y) <= 2_002
    assert (min(line.y), max(line.y), line.y[-1]) == (equity.min(), equity.max(), equity[-1])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: td.backtest(Fade()), "not an instance"),
        (lambda: td.backtest(dict), "not the class dict"),
        (lambda: td.backtest([]), "at least one agent"),
        (lambda: td.backtest([Fade, Fade]), "Two agents are named fade"),
        (lambda: td.backtest(Fade), "no feature 'hint'"),
        (lambda: td.backtest(pd.DataFrame({"close": [1]}), "flat"), "not a DataFrame"),
        (lambda: td.backtest("flat", np.ones(9)), "not a ndarray"),
        (lambda: td.backtest("flat", Fade), "not the class Fade"),
        (lambda: td.backtest("flat", pd.DataFrame()), "no rows"),
        (lambda: td.backtest("flat", settings=["a=1"]), "dictionary"),
        (lambda: td.backtest("flat", settings={"fee_bps": 1}), "Try costs.fee_bps"),
        (lambda: td.backtest("flat", ticks=0), "ticks cannot be 0"),
        (lambda: td.backtest("column:nope"), "nope"),
        (lambda: td.train("dqn", steps=-1), "steps cannot be -1"),
        (lambda: td.train("flat"), "nothing to train"),
        (lambda: td.train("q-learning", "signal", steps=9_000).predict([[1]]), "takes rows of"),
        (lambda: td.evaluate(None), "at least one agent"),
        (lambda: td.evaluate("flat", report="page.csv"), "html"),
        (lambda: td.open_run("nowhere"), "nowhere"),
        (lambda: td.load("dqn"), "no checkpoint"),
    ],
)
def test_bad_input_raises_input_error(call, cause):
    with pytest.raises(td.InputError, match=cause):
        call()


def test_importing_the_package_loads_no_library():
    code = "import sys, tickdesk; assert not {'numpy', 'polars', 'pydantic'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert all(getattr(td, name).__name__ == name for name in td.__all__)


def test_the_example_notebook_gives_a_verdict_and_a_plot_in_under_twenty_lines(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "research.ipynb", as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert sum(len(cell.source.splitlines()) for cell in cells) < 20
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("data", {}) for cell in cells for output in cell.outputs]
    assert any(re.search("EDGE|INCONCLUSIVE", data.get("text/html", "")) for data in shown)
    assert "application/vnd.plotly.v1+json" in shown[-1]
