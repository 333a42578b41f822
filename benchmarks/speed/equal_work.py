"""The built-in learners, held to the work that the peers do."""

from benchmarks.speed.work import EQUAL_WORK, Work
from tickdesk.agents.learners.dqn import DQN
from tickdesk.agents.learners.ppo import PPO
from tickdesk.agents.learners.sac import SAC
from tickdesk.agents.parts.neural import ReplayLearner
from tickdesk.agents.runner import Runner


def hold_to_equal_work(runner: Runner, work: Work) -> None:
    """Change a runner that has not begun to train."""
    agent, runner.rehearsal.markets = runner.agent, work.markets
    if isinstance(agent, PPO):
        agent.rollout_ticks, agent.epochs = work.rollout_ticks, work.epochs
        agent.rollout_samples = work.markets * work.rollout_ticks
    else:
        assert isinstance(agent, ReplayLearner)
        agent.samples_per_update = work.markets


class EqualPPO(PPO):
    rehearsal_markets = EQUAL_WORK["ppo"].markets
    rollout_ticks = EQUAL_WORK["ppo"].rollout_ticks
    rollout_samples = EQUAL_WORK["ppo"].markets * rollout_ticks
    epochs = EQUAL_WORK["ppo"].epochs


class EqualDQN(DQN):
    rehearsal_markets = EQUAL_WORK["dqn"].markets

    def __init__(self) -> None:
        super().__init__()
        self.samples_per_update = EQUAL_WORK["dqn"].markets


class EqualSAC(SAC):
    rehearsal_markets = EQUAL_WORK["sac"].markets

    def __init__(self) -> None:
        super().__init__()
        self.samples_per_update = EQUAL_WORK["sac"].markets
