"""A Stable-Baselines3 policy, trained on `make_env` and then run on the desk.

pip install stable-baselines3
python examples/sb3.py
tickdesk up --market signal --agent examples/sb3.py:TrainedPolicy

On a file, name the day on which training ends. Only the ticks after it are then scored:

python examples/sb3.py 200000 sp500 2012-12-31
tickdesk evaluate examples/sb3.py:TrainedPolicy --market sp500
"""

import sys
from datetime import UTC, datetime

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from tickdesk.agents import Agent, Decision, Observation
from tickdesk.simulator import make_env

MODEL = "sb3-policy.zip"
# Environment i follows the desk's path for this seed plus i: keep clear of the seeds you test on.
TRAINING_SEED = 1_000_000


class TrainedPolicy(Agent):
    def __init__(self) -> None:
        self.model = PPO.load(MODEL, device="cpu")
        # tickdesk did not see this training, so it must be told what the policy has seen.
        self.trained_until = getattr(self.model, "trained_until", None)

    def act(self, obs: Observation) -> Decision:
        # obs.rows holds, for each instrument, the very row that the environment gives.
        actions, _ = self.model.predict(obs.rows, deterministic=True)
        return Decision(target=np.array(self.terms.menu)[actions])


def train(steps: str = "200000", market: str = "signal", until: str | None = None) -> None:
    settings = {"market.end": until} if until else {}
    envs = make_vec_env(lambda: make_env(market, discrete=True, settings=settings), n_envs=32)
    # Only rewards are scaled, so the policy needs no normaliser beside it.
    envs = VecNormalize(envs, norm_obs=False, gamma=0.9)
    model = PPO(
        "MlpPolicy",
        envs,
        n_steps=64,
        batch_size=512,
        n_epochs=4,
        gamma=0.9,
        learning_rate=2e-3,
        seed=TRAINING_SEED,
        device="cpu",
    )
    # It is saved with the model. With no day named, the policy has seen the whole of a file.
    model.trained_until = until or datetime.now(UTC).isoformat()
    model.learn(int(steps)).save(MODEL)
    print(f"Wrote {MODEL}")


if __name__ == "__main__":
    train(*sys.argv[1:])
