"""A3C: workers take A2C's gradient on their own copies, and push it to shared weights.

Each worker has its own markets. None waits for another, and acting goes on meanwhile, so a
gradient may be stale when it lands and no two runs are the same.
"""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import torch

from ..parts.network import apply_gradients, gradients_of
from ..parts.on_policy import Rollout
from .a2c import A2C, RECIPES


class A3C(A2C):
    repeatable = False
    # At A2C's high rate for counterfactuals, stale gradients keep the policy from settling.
    recipes = RECIPES | {"counterfactual": replace(RECIPES["counterfactual"], rate=0.01)}

    def __init__(self) -> None:
        super().__init__()
        self._workers = self.settings.learning.workers
        self._threads = ThreadPoolExecutor(self._workers, "a3c")
        self._jobs: list[Future[None]] = []
        self._shared_weights = threading.Lock()

    @property
    def rate(self) -> float:
        # Each worker takes a step for each rollout, and all but the first on stale weights.
        return super().rate / (2 * self._workers)

    def update(self, rollout: Rollout) -> None:
        self._finish_jobs()
        samples = torch.arange(len(rollout.mask))
        for worker in range(min(self._workers, len(samples))):
            own = Rollout(*(field[..., samples[worker :: self._workers]] for field in rollout))
            self._jobs.append(self._threads.submit(self._work, own))

    def save_state(self) -> dict[str, Any]:
        self._finish_jobs()
        return super().save_state()

    def _finish_jobs(self) -> None:
        while self._jobs:
            self._jobs.pop().result()

    def _work(self, rollout: Rollout) -> None:
        with self._shared_weights:
            copies = [online.over(online.flat.clone(), trained=True) for online in self.online]
        gradients = gradients_of(self.loss(rollout, *copies), copies)
        with self._shared_weights:
            apply_gradients(gradients, *self.rates)
