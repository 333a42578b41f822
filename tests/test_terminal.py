"""What a person reads: tables, and the messages that say what to do next."""

import shlex

import pytest
from conftest import ROOT
from desk_harness import Desk, Process
from hypothesis import given
from hypothesis import strategies as st

from tickdesk.cli import output
from tickdesk.simulator.support.tables import table_text

SHAPELESS = """
from tickdesk.agents import Agent, Decision
class Shapeless(Agent):
    def act(self, obs): return Decision([1, 1, 1])
"""


@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=12), st.integers(45, 120))
def test_a_table_fits_the_terminal_and_breaks_no_number(figures, width):
    headings = ["Account", *(f"Column {number}" for number in range(len(figures)))]
    rows = [["q-learning", *figures]]
    text = table_text(headings, rows, width)
    assert max(map(len, text.splitlines())) <= width
    whole = table_text(headings, rows, float("inf")).splitlines()[-1].split()[1:]
    lines = [line.split()[1:] for line in text.splitlines() if line.startswith("q-learning")]
    assert [cell for line in lines for cell in line] == whole


def test_money_in_a_large_currency_is_not_shown_as_nothing():
    assert table_text(["", "a", "b"], [["x", 0.00149, -1e-12]], 80).split()[-2:] == [
        "0.0015",
        "0.00",
    ]


def test_progress_in_a_pipe_is_a_line_now_and_then(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(output.time, "monotonic", lambda: now)
    show = output.progress_lines("Work")
    for now in range(30):
        show(now / 100)
    assert capsys.readouterr().err.splitlines() == ["Work: 4%", "Work: 11%", "Work: 24%"]


def test_a_checkpoint_brings_its_market_and_never_code(cli):
    train = ["train", "q-learning", "--steps", 20_000, "--out"]
    cli.json(*train, "a.pt", "--market", "signal", "--set", "market.linear=0.25")
    brief = ["--seeds", 1, "--ticks", 100]
    assert cli.json("evaluate", "a.pt", *brief)["market"] == "signal"
    assert cli.json("evaluate", "a.pt", *brief, "--market", "no-edge")["market"] == "no-edge"
    assert cli.json("evaluate", "--set", 'agents=["a.pt"]', *brief)["market"] == "signal"
    assert cli.json("train", "a.pt", "--steps", 5_000)["steps"]
    account = cli.json("backtest", "--agent", "a.pt", "--agent", "buy-and-hold", "--ticks", 5)
    # Eight instruments, one unit of each.
    assert account["agents"]["buy-and-hold"]["spread"] == pytest.approx(8 * 0.25)

    (market := cli.folder / "market.py").write_text((ROOT / "examples" / "market.py").read_text())
    cli.json(*train, "b.pt", "--market", "market.py")
    market.write_text("open('ran', 'w')")
    assert "--market market.py" in cli.refusal("evaluate", "b.pt")
    assert not (cli.folder / "ran").exists()


def test_backtest_takes_agents_as_evaluate_does(cli):
    accounts = cli.json("backtest", "flat", "momentum", "--agent", "random", "--ticks", 2)["agents"]
    assert list(accounts) == ["flat", "momentum", "random"]
    (cli.folder / "prices.csv").write_text("date,close\n2024-01-02,10\n")
    assert "give it as the market" in cli.refusal("backtest", "prices.csv")


def test_a_stopped_desk_says_how_to_go_on_and_its_guest_what_to_mend(cli, tmp_path):
    (tmp_path / "shapeless.py").write_text(SHAPELESS)
    assert "len(obs.position)" in cli.refusal("evaluate", "shapeless.py", "--ticks", 50)
    assert "shapeless.py" in cli.refusal("join", "shapeless")
    with Desk(tmp_path, "--agent", "flat", run="runs/my run") as desk:
        desk.wait_ticks(1)
        assert "NAME=flat" in cli.refusal("join", "flat")
        with Process(tmp_path, "join", "shapeless.py") as guest:
            guest.until(lambda: "len(obs.position)" in guest.stderr)
        assert "{" not in guest.stderr
        ticks = desk.stop()["ticks"]
    assert cli.json("status")["ticks"] == ticks
    for said in (desk.stderr, cli.run("resume").stderr):
        _, *words = shlex.split(said.split("`")[-2])
        ticks += 3
        assert cli.json(*words, "--port", 0, "--ticks", ticks)["ticks"] == ticks


def test_a_liquidation_is_told_by_the_order(cli):
    words = ["evaluate", "optimal", "--market", "liquidation", "--seeds", 1, "--ticks", 500]
    twap = cli.json(*words)["baselines"]["twap"]
    # κ/2 · 0.95² · (0.8² + 0.6² + 0.4² + 0.2²) · 10¹², for 8 instruments and 100 orders each.
    assert (twap["parent_orders"], twap["risk_an_order"]) == (800, pytest.approx(1_083_000))
    assert "optimal holds, trade by trade: 100%, 54%, 29%, 15%, 6%, 0%" in cli.run(*words).stdout


def test_an_agent_that_cannot_be_saved_is_named(cli):
    (cli.folder / "odd.py").write_text(SHAPELESS + "    def save_state(self): return {'x': {1}}\n")
    done = cli.run("backtest", "--agent", "odd.py", "--agent", "flat", "--ticks", 2, "--run", "run")
    assert done.returncode == 0
    assert "Agent odd cannot save. A checkpoint cannot hold a set" in done.stderr
