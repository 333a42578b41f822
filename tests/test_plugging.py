"""new-agent, check-agent, and the other ways to bring code of your own."""

import json
import textwrap

import pytest

from tickdesk.agents.authoring import checker
from tickdesk.agents.authoring.template import write_agent
from tickdesk.agents.registry import parse_agent
from tickdesk.simulator import InputError
from tickdesk.simulator.settings import load_settings

HEAD = """\
import sys, time
import numpy as np
from tickdesk.agents import Agent, Decision, Limit

class Mine(Agent):
"""


def agent_file(folder, act, more=""):
    path = folder / "mine.py"
    body = f"def act(self, obs):\n{textwrap.indent(act, '    ')}\n{more}"
    path.write_text(HEAD + textwrap.indent(body, "    "))
    return path


def failures(agent, **choices):
    findings = checker.check_agent(parse_agent(str(agent)), load_settings(choices))
    return {finding.check: finding.detail for finding in findings if not finding.passed}


def test_a_new_agent_works_in_every_offline_command(cli):
    agent = cli.json("new-agent", "my-agent")["agent"]
    assert agent == "my-agent.py:MyAgent"
    assert len((cli.folder / "my-agent.py").read_text().splitlines()) < 40
    assert cli.json("check-agent", agent)["passed"]
    cli.json("train", agent, "--market", "signal", "--steps", 20_000, "--out", "mine.pt")
    trained = f"{agent}@mine.pt"
    result = cli.json("backtest", "--market", "signal", "--agent", trained, "--ticks", 2_000)
    assert result["agents"]["mine"]["pnl"] > 0
    verdict = cli.json("evaluate", trained, "--market", "signal", "--ticks", 300)
    assert verdict["agents"]["mine"]["reward_per_tick"] != 0


@pytest.mark.parametrize("market", ["no-edge", "mean-reverting", "liquidation", "sp500"])
def test_a_new_agent_keeps_the_contract_on_other_markets(tmp_path, market):
    assert failures(write_agent(str(tmp_path / "fresh")), **{"market.name": market}) == {}


@pytest.mark.parametrize(
    ("name", "class_name"),
    [("agent", "MyAgent"), ("9lives", "My9lives"), ("none", "MyNone"), ("a_b.py", "AB")],
)
def test_any_allowed_name_makes_a_class(tmp_path, name, class_name):
    reference = write_agent(str(tmp_path / "new folder" / name))
    assert parse_agent(reference).agent_class().__name__ == class_name


@pytest.mark.parametrize("name", ["", "<b>x", "two words", "market", "x" * 65, ".py"])
def test_other_names_are_refused(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="cannot name an agent"):
        write_agent(name)
    assert not list(tmp_path.iterdir())


def test_new_agent_overwrites_nothing(cli):
    (cli.folder / "mine.py").write_text("my work")
    assert "mine.py exists" in cli.refusal("new-agent", "mine")
    assert (cli.folder / "mine.py").read_text() == "my work"


COUNTING = "self.n = getattr(self, 'n', 0) + 1\nreturn Decision(1 / self.n)"
BROKEN = {
    "raises": ("return Decision(1 / (obs.tick - 7) / 7)", "", "runs", "(mine.py, line 7)"),
    "exits": ("sys.exit(0)", "", "runs", "SystemExit"),
    "bare array": ("return obs.position", "", "runs", "must return Decision"),
    "misspelt": ("return Decision(obs['imbalence'])", "", "runs", "It has: return_1"),
    "bad learn": ("return Decision(0)", "def learn(self, step): step.x", "runs", "to learn"),
    "too few": ("return Decision([0, 0])", "", "shapes", "2 values for 8"),
    "always eight": ("return Decision(np.zeros(8))", "", "shapes", "8 values for 1"),
    "nan": ("return Decision(np.nan if obs.tick == 150 else 0)", "", "finite", "tick 150 is nan"),
    "units": ("return Decision(0, greedy=100)", "", "range", "greedy at tick 0 is 100"),
    "weights": ("return Decision(weights=50)", "", "range", "weights at tick 0 is 50"),
    "few weights": ("return Decision(weights=[0, 0])", "", "shapes", "2 values for 8"),
    "nan price": ("return Decision(bid=Limit(np.nan, 1))", "", "finite", "Limit at tick 0"),
    "short limit": ("return Decision(0, ask=Limit(obs.ask, -1))", "", "limit sizes", "below 0"),
    "size in shares": ("return Decision(bid=Limit(obs.bid, 100))", "", "limit sizes", "of 100"),
    "swapped": ("return Decision(bid=Limit(obs.ask, 0.2))", "", "limit prices", "post-only"),
    "deep ladder": ("return Decision(bid=Limit(np.ones((8, 9)), 1))", "", "runs", "up to 8"),
    "moving limit": (
        "self.n = getattr(self, 'n', 0) + 1\nreturn Decision(bid=Limit(obs.bid, 1 / self.n))",
        "",
        "saved state",
        "tick 100",
    ),
    "forgetful": (COUNTING, "", "saved state", "different order at tick 100"),
    "unsavable": ("return Decision(0)", "def save_state(s): return {1: s}", "saved state", "Mine"),
    "metrics": ("return Decision(0)", "def metrics(s): return {'kl': np.inf}", "metrics", "kl"),
}


@pytest.mark.parametrize(("act", "more", "check", "words"), BROKEN.values(), ids=BROKEN)
def test_each_fault_fails_its_own_check_and_no_other(tmp_path, act, more, check, words):
    found = failures(agent_file(tmp_path, act, more))
    assert list(found) == [check]
    assert words in found[check]


def test_only_the_agents_own_generator_repeats(tmp_path):
    assert "repeatability" in failures(agent_file(tmp_path, "return Decision(time.time() % 1)"))
    assert "saved state" in failures(agent_file(tmp_path, "return Decision(np.random.rand())"))
    assert failures(agent_file(tmp_path, "return Decision(self.rng.random())")) == {}


def test_a_slow_agent_fails_on_the_live_clock_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(checker, "TRIAL_SECONDS", 0.01)
    slow = agent_file(tmp_path, "time.sleep(0.01)\nreturn Decision(0)")
    fast_desk = {"desk.ticks_per_second": 200}
    assert list(failures(slow, **fast_desk)) == ["speed"]
    assert failures(slow, **fast_desk, **{"desk.clock": "lockstep"}) == {}


def test_a_hang_is_cut_short_and_its_line_named(tmp_path, monkeypatch):
    monkeypatch.setattr(checker, "HANG_SECONDS", 1)
    found = failures(agent_file(tmp_path, "time.sleep(600)"))
    assert "no answer in 1 seconds (mine.py, line 7)" in found["runs"]


@pytest.mark.parametrize("agent", ["momentum", "random", "q-learning", "dqn", "ppo", "join-best"])
def test_built_in_agents_keep_the_contract(agent):
    assert failures(agent, **{"rehearsal.steps_per_tick": 0, "desk.clock": "lockstep"}) == {}


def test_a_failure_exits_1_with_its_remedy_and_prints_only_json(cli):
    agent_file(cli.folder, "print('thinking')\nreturn Decision(2)")
    done = cli.run("check-agent", "mine.py:Mine", "--json")
    assert done.returncode == 1
    (failed,) = [check for check in json.loads(done.stdout)["checks"] if not check["passed"]]
    assert "np.clip" in failed["remedy"]


def test_a_file_that_does_not_load_is_bad_input(cli):
    agent_file(cli.folder, "return (")
    assert "mine.py cannot be loaded" in cli.refusal("check-agent", "mine.py")


def test_an_installed_package_offers_an_agent(cli):
    site = cli.folder / "site"
    (info := site / "their_agents-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: their-agents\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[tickdesk.agents]\nhalf-long = mine:Mine\n")
    agent_file(site, "return Decision(0.5)")
    result = cli.json("backtest", "--agent", "half-long", "--ticks", 5, PYTHONPATH=str(site))
    assert result["agents"]["half-long"]["fills"] == 8
    assert "no agent 'half-long'" in cli.refusal("check-agent", "half-long")
