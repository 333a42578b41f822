"""Settings of the learners. None means the algorithm's own default."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from .section import WITH_COMMAS, Code, Names, Section

if TYPE_CHECKING:
    from ..core.terms import Terms

DEFAULT_BUDGET = 100.0
Target = Annotated[float, Field(ge=-1, le=1)]
Units = Annotated[int, Field(ge=1, le=1_024)]


class ExplorationSettings(Section):
    budget: float | None = Field(
        None, ge=0, description=f"Each account's allowance; {DEFAULT_BUDGET:g} on a desk"
    )
    renew: Literal["never", "daily"] = Field("never", description="`daily` renews at 00:00 UTC")
    method: Literal["epsilon-greedy", "entropy", "optimistic"] | None = Field(
        None, description="ε-greedy for value learners, entropy for policy learners"
    )
    epsilon_start: float = Field(1.0, ge=0, le=1, description="ε at the first step")
    epsilon_end: float = Field(0.05, ge=0, le=1, description="ε once annealed")
    anneal_steps: int = Field(200_000, ge=1, description="Steps over which ε falls linearly")
    entropy: float = Field(1.0, gt=0, le=1_000, description="Multiplies the entropy bonus")
    optimism: float = Field(2.0, ge=0, le=1_000, description="Initial value, in volatilities")
    hold_ticks: int = Field(20, ge=1, description="Mean life of exploration noise on the desk")


class RehearsalSettings(Section):
    steps: int | None = Field(None, ge=0, description="Steps before trading; 0 ends all rehearsal")
    steps_per_tick: int = Field(256, ge=0, le=65_536, description="Further steps a desk tick")
    passes: int = Field(30, ge=1, description="Rehearsals of each tick of a file, on average")


class LearningSettings(Section):
    counterfactuals: bool = Field(True, description="Learn every action from each tick")
    gamma: float = Field(0.98, ge=0, lt=1, description="Discount; 1 within a parent order")
    rate: float = Field(1.0, gt=0, le=1e6, description="Multiplies the learning rate")
    hidden: Annotated[list[Units], WITH_COMMAS] | None = Field(
        None, min_length=1, max_length=8, description="Units in each hidden layer"
    )
    batch: int | None = Field(None, ge=16, le=65_536, description="Samples in a gradient step")
    menu: Annotated[list[Target], WITH_COMMAS] | None = Field(
        None,
        min_length=2,
        max_length=101,
        description="Targets; continuous ones stay within its ends",
    )
    actions: Literal["targets", "steps"] = Field(
        "targets", description="`steps` is sell, hold or buy one place on the menu"
    )
    policy: Literal["discrete", "continuous"] = Field(
        "discrete", description="Softmax or Gaussian, for `reinforce`, `a2c`, `a3c` and `ppo`"
    )
    baseline: bool = Field(True, description="Whether `reinforce` subtracts a learned baseline")
    workers: int = Field(2, ge=1, le=64, description="Threads of `a3c`")
    features: Names | None = Field(
        None, min_length=1, max_length=3, description="What a table bins, or a quoting learner sees"
    )
    orders: Literal["taking", "resting", "both"] | None = Field(
        None, description="Whether a learner crosses the spread, rests limit orders, or chooses"
    )
    network: Code | None = Field(
        None, description="A `torch.nn.Module` class, built with `(inputs, outputs)`"
    )
    reward: Code | None = Field(
        None, description="A function from a step's outcome to its reward, for learning alone"
    )
    keep_learning: bool = Field(False, description="Whether a checkpoint goes on learning")
    overrides: Names = Field(
        [], description="Keys in which a checkpoint yields even to a default; filled from yours"
    )

    def order_kind(self, terms: "Terms") -> str:
        """Return `orders`, or its default on this market."""
        if terms.order_ticks and terms.has_trades:
            return self.orders or "both"
        return self.orders or ("resting" if terms.quote_menu else "taking")
