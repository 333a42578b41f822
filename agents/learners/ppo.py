"""PPO: several passes over a rollout with GAE, under a clipped objective."""

import torch
from torch import Tensor

from ..parts.network import descend
from ..parts.neural import Recipe
from ..parts.on_policy import PolicyLearner, Rollout

CLIP = 0.2


def clipped_objective(ratio: Tensor, advantage: Tensor, clip: float = CLIP) -> Tensor:
    """Return the objective per sample. ratio is the new policy's chance over the old one's."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


class PPO(PolicyLearner):
    rehearsal_steps = 4_000_000
    training_steps = 10_000_000
    epochs = 2
    with_counterfactuals = Recipe(hidden=(32,), batch=4_096, rate=0.015, halving=60)
    textbook = Recipe(
        hidden=(32, 32), batch=1_024, rate=0.004, halving=1_000, actor_pace=0.5, cooling=600
    )

    def update(self, rollout: Rollout) -> None:
        # Instruments are independent, so neighbouring samples are already well mixed.
        parts = rollout.split(self.recipe.batch)
        for _ in range(self.epochs):
            for place in self.rng.permutation(len(parts)):
                self._improve(parts[place])

    def _improve(self, part: Rollout) -> None:
        log_chance, entropy, values = self.judge(part, *self.online)
        log_ratio = (log_chance - part.log_chance).clamp(max=10.0)
        gain = clipped_objective(log_ratio.exp(), part.advantage)
        descend(self.losses(gain, entropy, values, part), *self.moves)
        self.note(kl=log_ratio.detach().square().mean() / 2)
