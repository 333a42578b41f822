"""Kills a desk's processes and its broker at random moments, and checks the ledger each time.

    python benchmarks/chaos.py [--kills 200] [--seed 0]

After every kill the audit must pass, and every fill journaled before it must still be there.
A lockstep run must also end with the fills and accounts of a backtest that nothing disturbed.
"""

import argparse
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tickdesk.agents import Agent, Decision, Limit, Observation
from tickdesk.simulator.journal.audit import audit

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from desk_harness import Desk, Mosquitto, Process, fills

KILLS_A_RUN = 20
BUDGET = 5.0


class Explorer(Agent):
    """Trades on every tick from its random state, and explores until its budget has run out."""

    def act(self, obs: Observation) -> Decision:
        greedy, noise = self.rng.uniform(-0.02, 0.02, (2, len(obs.rows)))
        return Decision(target=greedy + noise, greedy=greedy)


class Maker(Agent):
    """Rests a ladder on each side. The greedy one lacks the best bid, so the budget is in play."""

    def act(self, obs: Observation) -> Decision:
        steps = 0.01 * self.rng.integers(0, 3, (len(obs.rows), 2)).cumsum(axis=1)
        bids, ask = obs.bid[:, None] - steps, Limit(obs.ask[:, None] + steps, 0.05)
        greedy = Decision(bid=Limit(bids[:, 1], 0.05), ask=ask)
        return Decision(bid=Limit(bids, 0.05), ask=ask, greedy=greedy)


def disturb(
    folder: Path, agents: list[str], kills: int, seed: int, clock: str, broker: Mosquitto | None
) -> Counter[str]:
    """Run one desk under fire, and return how often each process was killed."""
    rng = random.Random(seed)
    shared = ["--seed", seed, "--set", f"exploration.budget={BUDGET}"]
    shared += ["--set", "market.instruments=2", *(f"--agent={agent}" for agent in agents)]
    own = ["--clock", clock, "--set", "desk.checkpoint_seconds=1.5"]
    own += ["--set", "desk.max_restarts=1000", "--set", "desk.ticks_per_second=50"]
    names = ["broker", "market", "execution", *(agent.partition("=")[0] for agent in agents)]
    # Each in turn, and execution twice, in an order of chance.
    turns = [*names, "execution"]
    victims = [name for _ in range(kills) for name in rng.sample(turns, len(turns))][:kills]
    with Desk(folder, *shared, *own, *(["--broker", broker.url] if broker else [])) as desk:
        desk.wait_ticks(1)
        before = []
        for victim in victims:
            time.sleep(rng.uniform(0, 0.5))
            if victim == "broker" and broker:
                broker.kill()
                time.sleep(rng.uniform(0, 0.5))
                broker.start()
            else:
                desk.until(lambda victim=victim: kill(desk, victim))
            before = check(desk.run, before)
            # The other kills land while the desk is still recovering.
            if rng.random() < 0.7:
                desk.wait_ticks(desk.ticks + 5)
        desk.wait_ticks(desk.ticks + 20)
        result = desk.stop()
    check(desk.run, before)
    if clock == "lockstep":
        words = ("backtest", *shared, "--ticks", result["ticks"], "--run", "calm", "--json")
        with Process(folder, *words) as calm:
            undisturbed = calm.wait()
        assert fills(desk.run) == fills(folder / "calm"), "the fills differ"
        for name, account in undisturbed["agents"].items():
            assert result["agents"][name] | {"refused": 0} == account | {"refused": 0}, name
    print(f"{clock}, {kills} kills: {result['ticks']:,} ticks, {len(fills(desk.run)):,} fills")
    return Counter(victims)


def kill(desk: Desk, name: str) -> bool:
    """Return False where the listed process is dead already, so that every kill counted is one."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(desk.pid(name))
        if process.ppid() == desk.process.pid and process.status() != psutil.STATUS_ZOMBIE:
            process.kill()
            return True
    return False


def check(run: Path, before: list[tuple]) -> list[tuple]:
    result, now = audit(run), fills(run)
    assert result["ok"], result["difference"]
    assert set(before) <= set(now), "a fill was lost"
    assert len({fill[:4] for fill in now}) == len(now), "a fill was doubled"
    assert all(account["exploration_spent"] <= BUDGET for account in result["agents"].values())
    return now


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    chosen = parser.parse_args()
    # Kept if a check fails.
    root, killed = Path(tempfile.mkdtemp(prefix="chaos-")), Counter()
    with Process(root, "train", "q-learning", "--steps", 100_000, "--out", "frozen.pt") as training:
        training.wait()
    here = Path(__file__).resolve()
    agents = ["momentum", f"explorer={here}:Explorer", f"maker={here}:Maker"]
    for number, done in enumerate(range(0, chosen.kills, KILLS_A_RUN)):
        folder = root / str(number)
        folder.mkdir()
        clock = "live" if number % 5 == 4 else "lockstep"
        third = "q-learning" if clock == "live" else f"frozen={root / 'frozen.pt'}"
        with ExitStack() as stack:
            broker = stack.enter_context(Mosquitto(folder, find)) if number % 2 else None
            print(f"{folder}: {'Mosquitto' if broker else 'embedded'}", end=", ", flush=True)
            kills, seed = min(KILLS_A_RUN, chosen.kills - done), 1_000 * chosen.seed + number
            killed += disturb(folder, [*agents, third], kills, seed, clock, broker)
    shutil.rmtree(root)
    print(f"All {killed.total()} kills passed: {dict(killed)}")


def find(name: str) -> str:
    return shutil.which(name) or f"/usr/sbin/{name}"


if __name__ == "__main__":
    main()
