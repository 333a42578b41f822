"""REINFORCE: A2C's gradient with Monte Carlo returns, less a learned baseline if one is set.

Trading never ends, so a return is cut at the end of a long rollout. The baseline, where there is
one, stands in for the rest.
"""

from dataclasses import replace

from .a2c import A2C, RECIPES


class Reinforce(A2C):
    # Its gradients are noisier than a critic's, so its rate falls sooner.
    recipes = RECIPES | {"counterfactual": replace(RECIPES["counterfactual"], halving=80)}
    rehearsal_markets = 512
    rollout_ticks = 32
    gae_lambda = 1.0
    # Few, because a random action inside a Monte Carlo return is credited to the policy.
    rehearsal_epsilon = 1 / 100

    def has_critic(self) -> bool:
        return self.settings.learning.baseline
