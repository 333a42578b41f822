"""The built-in learners, held to the work that the peers do."""

from typing import Any

from tickdesk.agents.runner import Runner

from .work import Work


def hold_to_equal_work(runner: Runner, work: Work) -> None:
    """Change a runner that has not begun to train."""
    agent: Any = runner.agent
    runner.rehearsal.markets = work.markets
    if agent.on_policy:
        agent.rollout_ticks, agent.epochs = work.rollout_ticks, work.epochs
        agent.rollout_samples = work.markets * work.rollout_ticks
    else:
        agent.samples_per_update = work.markets
