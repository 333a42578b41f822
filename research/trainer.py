"""Sets up one training from what a user chose. The command and the API share it."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..agents.contract import Agent
from ..agents.inheritance import CONTINUED, TERMS_OF_TRADE
from ..agents.registry import parse_agent
from ..agents.runner import Runner
from ..simulator.journal.database import Journal
from ..simulator.markets.feed import Feed
from ..simulator.settings import by_dotted_key
from ..simulator.support.isolation import taking_turns
from ..simulator.support.randomness import for_agents
from . import training
from .choices import research_settings


class Trainer:
    """The choices name one agent. Given a source run, it learns from that journal alone."""

    def __init__(self, choices: Mapping[str, Any], source: Path | None, threads: int = 1) -> None:
        self._source = source
        choices = {**choices, "learning.keep_learning": True}
        if source:
            with Journal(source) as journal:
                terms, theirs = journal.terms, journal.settings
            traded = by_dotted_key(theirs.model_dump(mode="json", include=set(TERMS_OF_TRADE)))
            chosen = {key: value for key, value in choices.items() if not key.startswith("market.")}
            settings = research_settings(traded | chosen, CONTINUED)
            self.notices, path_seed = [terms.describe()], for_agents(theirs).seed
        else:
            settings = research_settings(choices, CONTINUED)
            feed = Feed(settings)
            terms, path_seed = feed.terms, settings.seed
            self.notices = [*feed.market.notices, terms.describe()]
        spec = parse_agent(settings.agents[0])
        self.runner = Runner(spec, terms, settings)
        self.runner.path_seed = path_seed
        if torch := sys.modules.get("torch"):
            self.runner.call("start", torch.set_num_threads, threads)

    def train(
        self,
        steps: int | None,
        seconds: float | None,
        report: Callable[[training.Training, float], None] | None = None,
    ) -> training.Training:
        runner, ticks = self.runner, self.runner.settings.ticks
        with taking_turns():
            # A forecast's rehearsal is too short to repay a warm-up, unless it is on the clock.
            if seconds or not runner.rehearsal.planner:
                training.warm_up(runner.spec, runner.settings)
            result = training.train(
                runner,
                steps=steps,
                seconds=seconds,
                span=(0, ticks and ticks + 1),
                lessons=training.lessons_of(self._source) if self._source else None,
                report=report,
            )
        if type(runner.agent).save_state is Agent.save_state:
            result.warnings.append(
                f"{runner.name} has no save_state(), so its checkpoint holds nothing of what it "
                "learned. Define save_state() and load_state()."
            )
        return result
