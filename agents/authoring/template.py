"""The file that `tickdesk new-agent` writes."""

import keyword
import re
from pathlib import Path

from ...simulator.support.errors import InputError
from ...simulator.support.names import check_name

TEMPLATE = '''\
import numpy as np

from tickdesk.agents import Agent, Decision, Observation, Step


class {class_name}(Agent):
    """Forecasts the next price move from the features, and leans towards it.

    Only act() is required. self.terms.features names the columns of obs.rows.
    """

    def __init__(self) -> None:
        self.weights = np.zeros(len(self.terms.features))

    def act(self, obs: Observation) -> Decision:
        # obs.position, obs.mid and obs["feature"] hold one number per instrument.
        # A target is a fraction of the largest position, from -1 to 1.
        wanted = np.clip(10 * obs.rows @ self.weights, -1, 1)
        # Every trade pays spread, fees and impact, so go only part of the way.
        return Decision(target=obs.position + 0.2 * (wanted - obs.position))

    def learn(self, step: Step) -> None:
        rows = step.obs.rows
        volatility = np.sqrt(step.obs.quotes["variance"]) + 1e-12
        move = np.clip((step.next_obs.mid - step.obs.mid) / volatility, -5, 5)
        error = (move - rows @ self.weights) / (1 + (rows**2).sum(axis=1))
        self.weights += 0.02 * error @ rows / len(rows)

    def save_state(self) -> dict:
        return {{"weights": self.weights}}

    def load_state(self, state: dict) -> None:
        self.weights = state["weights"]
'''
IMPORTED = ("Agent", "Decision", "Observation", "Step")


def write_agent(name: str) -> str:
    """Write NAME.py, never over another file. Return the `file.py:Class` that names the agent."""
    path = Path(name.removesuffix(".py") + ".py")
    try:
        check_name(path.name.removesuffix(".py"))
    except InputError:
        raise InputError(
            f"{name!r} cannot name an agent. Use up to 64 letters, digits, dashes and underscores, "
            "such as my-agent, and not the name of one of the desk's services."
        ) from None
    class_name = "".join(word[0].upper() + word[1:] for word in re.findall(r"[^\W_]+", path.stem))
    if class_name[0].isdigit() or class_name in IMPORTED or keyword.iskeyword(class_name):
        class_name = f"My{class_name}"
    if path.exists():
        raise InputError(f"{path} exists, and was left as it is. Choose another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(TEMPLATE.format(class_name=class_name))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    return f"{path}:{class_name}"
