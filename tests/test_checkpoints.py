import json
import subprocess
import sys

import numpy as np
import pytest
from pytest import approx
from toys import hire, toy

from tickdesk.agents import load
from tickdesk.agents.built_in import LEARNERS
from tickdesk.agents.loop import play
from tickdesk.research.training import train
from tickdesk.simulator import InputError
from tickdesk.simulator.core.account import Limits
from tickdesk.simulator.core.venue import Venue
from tickdesk.simulator.markets.feed import Feed

TRAIN_ALL = """
import hashlib, json, sys
from pathlib import Path
from tickdesk.agents.built_in import LEARNERS
from tickdesk.agents.registry import parse_agent
from tickdesk.agents.runner import Runner
from tickdesk.agents.loop import play
from tickdesk.research.training import train
from tickdesk.simulator.core.account import Limits
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings
from tickdesk.simulator.core.venue import Venue

def digests(name, seed):
    settings = load_settings({"seed": seed})
    feed = Feed(settings)
    runner = Runner(parse_agent(name), feed.terms, settings)
    train(runner, steps=40_000)
    ticks = feed.ticks(0, 100)
    venue = Venue(feed.terms, Limits(), next(ticks))
    trades = b"".join(outcomes[name].tobytes() for outcomes in play(venue, [runner], ticks))
    weights = repr(runner.agent.save_state()).encode()
    return [hashlib.sha256(data).hexdigest() for data in (weights, trades)]

import numpy
numpy.set_printoptions(threshold=sys.maxsize, floatmode="unique")
print(json.dumps({n: digests(n, int(sys.argv[1])) for n in sorted(LEARNERS.keys() - {"a3c"})}))
"""


def python(code, *words, **environment):
    command = [sys.executable, "-c", code, *map(str, words)]
    return json.loads(subprocess.check_output(command, env=environment or None))


def test_the_same_seed_gives_the_same_weights_and_trades_in_any_process():
    first = python(TRAIN_ALL, 7, PYTHONHASHSEED="1", OMP_NUM_THREADS="1")
    assert python(TRAIN_ALL, 7, PYTHONHASHSEED="2", OMP_NUM_THREADS="1") == first
    other = python(TRAIN_ALL, 8, PYTHONHASHSEED="1", OMP_NUM_THREADS="1")
    assert all(set(other[name]).isdisjoint(first[name]) for name in first)


@pytest.mark.parametrize("agent", LEARNERS)
def test_a_loaded_agent_predicts_what_it_did_and_what_it_trades(agent, tmp_path):
    runner = hire(agent, "stocks")
    train(runner, steps=100_000)
    runner.save(tmp_path / "saved.pt")
    loaded, frozen = load(tmp_path / "saved.pt"), hire(str(tmp_path / "saved.pt"), "stocks")
    ticks = Feed(frozen.settings).ticks(0, 100)
    venue = Venue(frozen.terms, Limits(), next(ticks))
    rows = venue.open("saved").observe(venue.tick).rows
    for outcomes in play(venue, [frozen], ticks):
        assert (loaded.predict(rows) == runner.agent.predict(rows)).all()
        assert outcomes["saved"]["target"] == approx(loaded.predict(rows), abs=2e-6)
        rows = venue.accounts["saved"].observe(venue.tick).rows
    assert frozen.agent.updates == runner.agent.updates > 0


def test_scaling_travels_with_the_model(tmp_path):
    runner = hire("dqn", toy("Level"))
    train(runner, steps=100_000)
    runner.save(tmp_path / "dqn.pt")
    code = """
import json, sys, numpy
from tickdesk.agents import load
agent, rows = load(sys.argv[1]), numpy.float32([[104, 0]])
scaled = numpy.empty((1, 1), "f4")
def both():
    target = agent.predict(rows).item()
    agent.encoder.scaler.apply(rows.T.copy(), scaled)
    return target, scaled.item()
print(json.dumps([both() for _ in range(1000)]))
"""
    before = runner.agent.predict([[104, 0]]).item()
    assert before == 1
    assert python(code, tmp_path / "dqn.pt") == [[before, approx(2.0)]] * 1_000


def test_schedules_go_on_from_a_checkpoint(tmp_path):
    schedule = {"exploration__epsilon_end": 0.1, "exploration__anneal_steps": 10_000}
    runner = hire("q-learning", rehearsal__steps=0, **schedule)
    train(runner, steps=5_008)
    runner.save(tmp_path / "q.pt")
    resumed = hire(str(tmp_path / "q.pt"), learning__keep_learning=True, **schedule).agent
    assert (resumed.steps, resumed.epsilon) == (5_000, approx(0.55))
    assert (resumed.table == runner.agent.table).all()
    assert resumed.rng.random() == runner.agent.rng.random()


@pytest.fixture
def saved(tmp_path):
    hire("q-learning").save(tmp_path / "q.pt")
    return tmp_path / "q.pt"


def rewrite(path, **changes):
    arrays = dict(np.load(path))
    document = json.loads(arrays["document"].tobytes()) | changes
    with path.open("wb") as file:
        np.savez(file, **arrays | {"document": np.frombuffer(json.dumps(document).encode(), "u1")})


def test_other_features_are_refused_by_name(saved):
    with pytest.raises(InputError, match="only the market has deep"):
        hire(str(saved), "hidden-liquidity")


def test_a_newer_format_is_refused(saved):
    rewrite(saved, format=3)
    with pytest.raises(InputError, match=r"format 3.*Upgrade"):
        load(saved)


def test_a_checkpoint_cannot_choose_code_to_run(saved, tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    rewrite(saved, agent=f"{tmp_path / 'own.py'}:Own")
    with pytest.raises(InputError, match="Name the code too"):
        load(saved)
    assert not (tmp_path / "ran").exists()


def test_damage_is_refused_or_harmless_and_the_file_is_left_alone(saved):
    whole, rng, refused = saved.read_bytes(), np.random.default_rng(0), 0
    expected = repr(load(saved).save_state())
    for place in rng.integers(len(whole), size=60):
        flipped = whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]
        for damaged in (whole[:place], flipped):
            saved.write_bytes(damaged)
            try:
                assert repr(load(saved).save_state()) == expected
            except InputError:
                refused += 1
            assert saved.read_bytes() == damaged
    assert refused > 90


def test_an_interrupted_training_is_saved_beside_the_checkpoint_it_would_replace(cli, saved):
    (cli.folder / "slow.py").write_text(
        "import os, signal\n"
        "from tickdesk.agents import Agent, Decision\n"
        "class Slow(Agent):\n"
        "    def act(self, obs): return Decision(0)\n"
        "    def learn(self, step): os.kill(os.getpid(), signal.SIGINT)\n"
    )
    before = saved.read_bytes()
    done = cli.run("train", "slow.py", "--out", saved)
    assert done.returncode == 130
    assert "Traceback" not in done.stderr
    assert saved.read_bytes() == before
    assert saved.with_name("q-interrupted.pt").exists()


def test_a_training_replaces_a_checkpoint_and_nothing_else(cli):
    (prices := cli.folder / "prices.csv").write_text("date,close\n")
    words = ["train", "q-learning", "--steps", 5_000, "--out"]
    assert "did not write it" in cli.refusal(*words, prices)
    assert prices.read_text() == "date,close\n"
    assert cli.json(*words, "a.pt")["steps"] == cli.json(*words, "a.pt")["steps"]
