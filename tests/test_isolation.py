"""An account's result is what it would be alone, whatever the other agents' code does."""

import json
import os
import random
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from desk_harness import wait_for
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import hire

from tickdesk.agents.checkpoint import read_checkpoint
from tickdesk.agents.code import files_of
from tickdesk.research.backtest import Backtest
from tickdesk.research.training import train
from tickdesk.simulator import InputError
from tickdesk.simulator.journal.control import read_status
from tickdesk.simulator.journal.folder import has_journal
from tickdesk.simulator.settings import load_settings

AGENT = """\
import importlib, os, random, sys, warnings
import numpy as np
from tickdesk.agents import Agent, Decision
{top}

class Mine(Agent):
    seen = []

    def act(self, obs):
{act}
{more}
"""
# Each is (the top of the file, the body of act). All have a helper module named params.
HABITS = {
    "helper": ("import params", "params.n += 1; return Decision(np.sin(params.n))"),
    "late": ("", "import params; params.n += 2; return Decision(np.sin(params.n))"),
    "by-name": ("", "p = importlib.import_module('params'); p.n += 3; return Decision(p.n % 2)"),
    "package": (
        "sys.path.insert(0, os.path.dirname(__file__) + '/../lib')\nfrom kit import counts",
        "counts.n += 1; return Decision(np.cos(counts.n))",
    ),
    "attribute": ("", "self.seen.append(1); return Decision(np.sin(len(self.seen)))"),
    "numpy": ("", "return Decision(np.tanh(np.random.randn()))"),
    "reseeds": ("np.random.seed(3)", "random.seed(obs.tick); return Decision(np.random.rand())"),
    "random": ("", "return Decision(random.random())"),
    "torch": ("import torch", "return Decision(torch.rand(1).item())"),
    "no-grad": (
        "import torch",
        "torch.set_grad_enabled(False); torch.set_default_dtype(torch.float64)\n"
        "torch.manual_seed(1); return Decision(0)",
    ),
    "strict": ("", "np.seterr(all='raise'); warnings.simplefilter('error'); return Decision(1)"),
    "sloppy": ("warnings.simplefilter('ignore')", "return Decision(np.tanh(np.ones(1)[0] / 0))"),
    "environ": (
        "",
        "n = os.environ['N'] = os.environ.get('N', '') + 'x'; return Decision(len(n) % 3 / 2)",
    ),
    "chdir": ("", "os.chdir(os.path.dirname(__file__)); return Decision(0.5)"),
    "lost": (
        "import tempfile",
        "with tempfile.TemporaryDirectory() as place: os.chdir(place)\nreturn Decision(0.5)",
    ),
    "cwd": ("", "return Decision(1 - os.path.exists('params.py'))"),
    "terms": (
        "",
        "for terms in (self.terms, obs.terms):\n"
        "    terms.max_position.sort(); terms.menu.reverse(); terms.permanent[0] = 1.0\n"
        "self.settings.agents.clear(); obs.rows[:] = 0; obs.mid[:] = 0; return Decision(0)",
    ),
    "settings": ("", "return Decision(len(self.settings.agents) > 0)"),
    "mute": ("", "sys.stdout = None; return Decision(0)"),
    "exits": ("", "return sys.exit() if obs.tick == 3 else Decision(1)"),
}


def write(folder, act="return Decision(1)", top="", more=""):
    folder.mkdir(exist_ok=True)
    body = {"act": textwrap.indent(act, " " * 8), "more": textwrap.indent(more, " " * 4)}
    (folder / "mine.py").write_text(AGENT.format(top=top, **body))
    return folder / "mine.py"


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    root = tmp_path_factory.mktemp("agents")
    (root / "lib" / "kit").mkdir(parents=True)
    (root / "lib" / "kit" / "counts.py").write_text("n = 0")
    files = {name: write(root / name, act, top) for name, (top, act) in HABITS.items()}
    for number, file in enumerate(files.values()):
        file.with_name("params.py").write_text(f"n = {number}")
    return files | {name: name for name in ("momentum", "random", "dqn") if name not in files}


def accounts(texts):
    choices = {"agents": ["flat", *texts], "ticks": 12, "market.instruments": 2}
    choices |= {"rehearsal.steps": 2_048, "learning.batch": 16}
    return Backtest(load_settings(choices), None, print).trade(lambda *_: None)["agents"]


@settings(max_examples=40)
@given(st.lists(st.sampled_from([*HABITS, "momentum", "dqn"]), min_size=2, max_size=6))
def test_no_agents_presence_changes_anothers_fills(agents, names):
    texts = [f"a{number}={agents[name]}" for number, name in enumerate(names)]
    together = accounts(texts)
    for number, text in enumerate(texts):
        assert together[f"a{number}"] == accounts([text])[f"a{number}"], names[number]


def test_all_habits_at_once_and_twice_over_leave_each_other_and_the_host_alone(agents):
    def host():
        return os.getcwd(), dict(os.environ), sys.path[:], random.getstate(), np.geterr()

    import torch

    before, drawn = host(), np.random.get_state()[1].copy()
    together = accounts([f"{name}{n}={agents[name]}" for n in (1, 2) for name in agents])
    assert host() == before
    assert (np.random.get_state()[1] == drawn).all()
    assert torch.is_grad_enabled()
    assert "params" not in sys.modules
    for name, agent in agents.items():
        assert together[f"{name}2"] == accounts([f"{name}2={agent}"])[f"{name}2"], name
        assert together[f"{name}2"]["refused"] == ({"raised": 1} if name == "exits" else {}), name


def test_an_agent_gets_its_neighbour_though_the_host_has_a_module_of_that_name(
    tmp_path, monkeypatch
):
    (tmp_path / "size.py").write_text("TARGET = 0")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "size", __import__("size"))
    agent = write(tmp_path / "own", "return Decision(size.TARGET)", "import size")
    agent.with_name("size.py").write_text("TARGET = 1")
    assert accounts([str(agent)])["mine"]["fills"]
    assert sys.modules["size"].TARGET == 0
    assert sorted(files_of(str(agent))) == [agent, agent.with_name("size.py")]


def test_an_installed_agent_is_loaded_anew_for_each_account(tmp_path, monkeypatch):
    site = write(tmp_path / "site-packages", HABITS["attribute"][1]).parent
    (info := site / "theirs-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[tickdesk.agents]\ncounting = mine:Mine\n")
    monkeypatch.syspath_prepend(site)
    both = accounts(["a=counting", "b=counting"])
    assert both["a"] == both["b"] == accounts(["counting"])["counting"]


def test_the_desk_gives_what_the_backtest_gives(agents, cli):
    words = ["--ticks", 12, *(f"--agent={n}={agents[n]}" for n in ("numpy", "late", "chdir"))]
    desk = cli.json("up", "--clock", "lockstep", "--port", 0, *words)["agents"]
    alone = cli.json("backtest", "--run", "run", *words)["agents"]
    assert {name: desk[name]["pnl"] for name in desk} == {n: alone[n]["pnl"] for n in alone}
    assert read_status(cli.folder / "run")["ticks"] == 12
    assert (cli.folder / "run" / "agents" / "chdir.pt").exists()


@pytest.mark.parametrize(
    "method", ["top", "__init__", "learn", "save_state", "load_state", "metrics"]
)
def test_exit_anywhere_is_the_agents_failure(tmp_path, method):
    more = f"def learn(self, step): pass\ndef {method}(self, *_): sys.exit(0)"
    agent = write(tmp_path, top="sys.exit(0)" * (method == "top"), more=more)
    with pytest.raises(InputError, match=r"mine.*called exit\(\).*mine.py, line"):
        runner = hire(str(agent))
        train(runner, steps=100)
        runner.metrics()
        runner.save(tmp_path / "mine.pt")
        hire(f"{agent}@{tmp_path / 'mine.pt'}")


def test_json_holds_nothing_that_an_agent_prints(cli):
    act = "print('a'); os.write(1, b'b'); os.system('echo c'); sys.stdout.close()\n"
    agent = write(cli.folder, act + "return Decision(1)", "print('loading')")
    done = cli.run("backtest", "--agent", agent, "--ticks", 3, "--json")
    assert json.loads(done.stdout)["agents"]["mine"]["refused"] == {}
    assert "loading" in done.stderr


def test_a_closed_pipe_refuses_no_order_and_a_hangup_saves_the_agents(cli):
    agent, run = write(cli.folder, "print(obs.tick); return Decision(1)"), cli.folder / "run"
    words = ["backtest", "--agent", agent, "--agent", "flat", "--ticks", "99999999", "--run", run]
    reader, writer = os.pipe()
    os.close(reader)
    with subprocess.Popen([*cli.command, *words], stdout=writer, stderr=writer) as process:
        os.close(writer)
        try:
            wait_for(lambda: has_journal(run) and read_status(run)["ticks"] > 10)
        finally:
            process.send_signal(signal.SIGHUP)
    status = read_status(run)
    assert status["agents"]["mine"]["refused"] == {}
    assert read_checkpoint(run / "agents" / "mine.pt").place.decided == status["ticks"] - 1
