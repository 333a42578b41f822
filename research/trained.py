"""An agent that has been trained, as the API hands it out."""

import os
import shutil
import tempfile
import weakref
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ..agents.checkpoint import is_checkpoint
from ..agents.runner import Runner
from ..simulator.support.durable import check_writable, replace_file
from ..simulator.support.errors import InputError
from ..simulator.support.kernels import Floats
from .showing import Shown, Table, line_chart
from .training import Training

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class TrainedAgent(Shown):
    """It stands for its checkpoint: each account that it is given starts from the same state.

    findings says what it found in a file's past. training is None if it was loaded.
    """

    def __init__(self, runner: Runner, training: Training | None, notices: list[str]) -> None:
        self.name, self.training, self.notices = runner.name, training, notices
        self.features: tuple[str, ...] = runner.terms.features
        self.metrics: dict[str, float] = runner.metrics()
        self.findings: dict[str, Any] | None = runner.findings()
        folder, owner = tempfile.mkdtemp(prefix="tickdesk-agent-"), os.getpid()
        weakref.finalize(self, lambda: os.getpid() == owner and shutil.rmtree(folder, True))
        self._checkpoint = Path(folder, f"{self.name}.pt")
        self.spec = replace(runner.spec, checkpoint=self._checkpoint)
        runner.save(self._checkpoint)
        runner.freeze()
        self._runner = runner

    @property
    def curve(self) -> pl.DataFrame:
        """steps, seconds and reward: the mean for a tick and instrument, exploration included."""
        schema = {"steps": pl.Int64, "seconds": pl.Float64, "reward": pl.Float64}
        return pl.DataFrame(self.training.curve if self.training else [], schema, orient="row")

    def predict(self, rows: Any) -> Floats:
        """Return greedy targets [n] for rows [n, features], or for a frame with those columns."""
        try:
            if hasattr(rows, "columns"):
                rows = rows[list(self.features)].to_numpy()
            rows = np.array(rows, np.float32, ndmin=2)
        except (KeyError, ValueError, TypeError, pl.exceptions.PolarsError):
            rows = np.empty(0)
        if rows.shape[1:] != (len(self.features),):
            raise InputError(
                f"{self.name} takes rows of {len(self.features)} numbers, as make_env gives them: "
                f"{', '.join(self.features)}."
            )
        return self._runner.call("predict", self._runner.agent.predict, rows)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write its checkpoint, which the commands take too."""
        check_writable(path := Path(path), is_checkpoint)
        with replace_file(path) as file:
            file.write(self._checkpoint.read_bytes())
        return path

    def plot(self) -> "Figure":
        """Return a plotly figure of its learning curve."""
        curve = self.curve.with_columns(account=pl.lit(self.name))
        return line_chart(curve, "steps", "reward", "Reward a tick, while exploring")

    def _parts(self) -> list[str | Table]:
        parts: list[str | Table] = [f"{self.name}, trained on {self._runner.terms.market}."]
        if self.findings:
            parts.append(self.findings["sentence"])
        if training := self.training:
            parts.append(f"It took {training.steps:,} steps in {training.seconds:.1f} s.")
            parts += training.warnings
        return parts
