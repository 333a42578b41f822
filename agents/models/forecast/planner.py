"""The agent that a built-in learner becomes on recorded data.

It keeps two questions apart. What the price will do is for a forecast, which is believed only if
it has held out of sample. What to do about that, at these costs, is for the learner.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ....simulator.core.observation import Observation
from ....simulator.core.tape import OPEN, Tape, Tick
from ....simulator.core.terms import COST_FEATURES
from ....simulator.settings import Settings
from ....simulator.support.errors import InputError
from ....simulator.support.kernels import Floats, Records, kernel
from ...contract import Agent, Decision, Step
from ...scripted import Scriptable, Scripted
from ...seen import SeenTicks, fewest_ticks
from .doubt import Doubt
from .fitting import Fit, fit_forecast, nothing_found
from .inputs import Panel, RunningMeans
from .model import Forecast
from .plan import Plan, choose_unit, panel_of, volatilities

if TYPE_CHECKING:
    from ...parts.learner import Learner

# Believed moves hold no noise, so a learner needs only this share of its usual rehearsal.
PLANNING_SHARE = 0.25
# A desk looks again each time its history grows by this share. It looks often, so each look for a
# new edge gets a share of the false alarms. An edge that is already believed needs less.
GROWTH, EACH_LOOK, BELIEVED_ALREADY = 0.25, 0.25, 2.0
# Until an instrument has had so many ticks, its volatility is a poor yardstick.
SETTLING_TICKS = 20
LARGEST_MOVE = 20.0
COMPARED_SAMPLES = 65_536
SAVED_HISTORY_BYTES = 8 << 20


@dataclass(slots=True)
class _Acted:
    """A tick's quotes, how a plan's learner saw it, the move expected, and later the outcome."""

    plan: Plan
    quotes: Records
    obs: Observation
    expected: Floats
    outcome: Records | None = None


def asks_for_real_trades(settings: Settings) -> bool:
    """Say whether the user wants learning from paid trades, by a budget or by ending rehearsal."""
    return settings.exploration.budget is not None or settings.rehearsal.steps == 0


class Planner(Scriptable):
    """`plan` trades. `pupil` is the plan being rehearsed, which takes over once it is ready."""

    kind: ClassVar["type[Learner]"]

    @classmethod
    def around(cls, kind: type[Agent]) -> "type[Planner]":
        names = ("rehearsal_steps", "training_steps", "rehearsal_markets", "repeatable")
        members = {name: getattr(kind, name) for name in names}
        return type(kind.__name__, (cls,), members | {"kind": kind})

    def __init__(self) -> None:
        self.seen = SeenTicks(self.terms)
        share = 1 if self.settings.learning.reward else PLANNING_SHARE
        self.planning_steps = self.settings.rehearsal.steps or int(share * self.rehearsal_steps)
        self.plan = self.pupil = self._plan_for(nothing_found(), 1.0)
        self._features = self._candidates()
        self._means = RunningMeans(len(self.terms.instruments), len(self.terms.market_features))
        self._doubt = Doubt()
        self._acted: deque[_Acted] = deque(maxlen=3)
        self._next_look = fewest_ticks(self.terms)
        self._looking: Future[Fit] | None = None
        # Rehearsal already knows a recorded market's costs, so there is nothing to pay to find out.
        self._explores = self.terms.synthetic or asks_for_real_trades(self.settings)

    def act(self, obs: Observation) -> Decision:
        if obs.rehearsal:
            return self.pupil.learner.act(obs)
        plan, panel = self.plan, self._meet(obs.tick, obs.time_ns, obs.quotes[None], obs.rows[None])
        if not plan.trades:
            return Decision(0.0)
        outputs = plan.fit.forecast(panel)[0]
        plan.learner.learning = self.learning and self._explores
        seen = plan.observation(obs, outputs if self._doubt.trusts else 0 * outputs)
        if self.learning:
            self._acted.append(_Acted(plan, obs.quotes, seen, outputs[:, 0]))
        if self._stays_flat():
            return Decision(0.0)
        return plan.learner.act(seen)

    def learn(self, step: Step) -> None:
        if step.obs.rehearsal:
            self.pupil.learner.learn(step)
            self.pupil.rehearsed += len(step.outcome)
            return self._graduate()
        self.seen.add_step(step)
        acted = {one.obs.tick: one for one in self._acted if one.plan is self.plan}
        before, now, after = (acted.get(step.obs.tick + offset) for offset in (-1, 0, 1))
        if now and after:
            now.outcome = step.outcome
            # The learner gives a memo with each decision that it means to learn from.
            if step.decision.memo is not None:
                self.plan.learner.learn(replace(step, obs=now.obs, next_obs=after.obs))
        if before and before.outcome is not None and self.plan.fit.findings["found"]:
            fill, next_fill = before.outcome[None], step.outcome[None]
            usable = fill["lapsed"] == 0
            (moves,) = _moves(self.terms.rules, before.quotes[None], fill, next_fill, usable)
            self._doubt.weigh(before.expected, moves, self.plan.fit.forecast.dispersion)

    def script(self, tick: Tick) -> Scripted | None:
        if self.learning:
            return None
        if self._stays_flat():
            return Scripted.create(self.terms, self.settings, self.rng)

        def features(first_tick: int, quotes: Records, rows: Floats) -> Floats:
            panel = self._meet(first_tick, tick.time_ns, quotes, np.asarray(rows, np.float32))
            return self.plan.fit.forecast(panel)[..., 1:]

        self.plan.learner.learning = False
        return self.plan.learner.frozen(self.plan.row_factors, features)

    def review(self) -> Iterator[int]:
        return self.plan.learner.review()

    def predict(self, rows: ArrayLike) -> Floats:
        """Rows are taken for consecutive ticks of all instruments if they can be, else of one."""
        table, names = np.array(rows, np.float32, ndmin=2), self.terms.features
        if table.shape[1:] != (len(names),) or not np.isfinite(table).all():
            raise InputError(
                f"predict takes finite rows of {len(names)} features "
                f"({', '.join(names)}). It was given shape {table.shape}."
            )
        if self._stays_flat():
            return np.zeros(len(table))
        instruments = self.terms.instruments
        instruments = instruments[:1] if len(table) % len(instruments) else instruments
        ticks = table.reshape(-1, len(instruments), len(names))
        means = self._means.values[:, : len(instruments)]
        panel = Panel(ticks, np.ones(ticks.shape[:2], bool), instruments, means)
        outputs = self.plan.fit.forecast(panel) * self._doubt.trusts
        return self.plan.learner.predict(
            self.plan.rows(table, outputs.reshape(-1, outputs.shape[2]))
        )

    def metrics(self) -> dict[str, float]:
        explores = self._explores and not self._stays_flat()
        return self.plan.learner.metrics() | ({} if explores else {"epsilon": 0.0})

    def findings(self) -> dict[str, Any]:
        findings = self.plan.fit.findings
        sentence = findings["sentence"]
        if not self._doubt.trusts:
            findings = findings | {"found": False}
            sentence += " It has failed since, and is set aside."
        elif not self.plan.pays:
            sentence += " It is too small to pay the costs."
        return findings | {"sentence": sentence + " The learner stays flat." * self._stays_flat()}

    def study(self) -> None:
        """Fit a forecast to all the ticks seen, for training. Nothing is being traded meanwhile."""
        self._adopt(self._fit(self.seen.tape, self.settings.forecast.false_alarms))
        self.plan, self._doubt = self.pupil, Doubt()

    def keep_up(self, live: bool) -> None:
        """Refit when it is time. On the live clock a thread does it, so that no order waits."""
        if self._looking:
            if self._looking.done():
                looked, self._looking = self._looking, None
                self._adopt_while_trading(looked.result())
            return
        if self.seen.added < self._next_look:
            return
        self._next_look = self.seen.added + min(int(GROWTH * self.seen.added), len(self.seen)) + 1
        findings = self.pupil.fit.findings
        believes = findings["found"] and self._doubt.trusts
        # A checkpoint holds little or none of the history behind its forecast.
        if believes and 2 * len(self.seen) * len(self.terms.instruments) < findings["samples"]:
            return
        share = BELIEVED_ALREADY if believes else EACH_LOOK
        look = (self.seen.tape, share * self.settings.forecast.false_alarms)
        if live:
            thread = ThreadPoolExecutor(1, "forecast")
            self._looking = thread.submit(self._fit, *look)
            thread.shutdown(wait=False)
        else:
            self._adopt_while_trading(self._fit(*look))

    def steps_lacking(self) -> int:
        """Return how much longer the pupil must rehearse before it may trade."""
        return max(self.planning_steps - self.pupil.rehearsed, 0) * self.pupil.trades

    def save_state(self) -> dict[str, Any]:
        plan = self.plan
        return {
            "forecast": plan.fit.forecast.save_state(),
            "findings": plan.fit.findings,
            "learner": plan.learner.save_state(),
            "rehearsed": plan.rehearsed,
            "pays": plan.pays,
            "unit": plan.unit,
            "doubt": vars(self._doubt),
            "market": [self.terms.market, self.terms.instruments],
            "means": self._means.save_state(),
            "seen": self.seen.save_state(SAVED_HISTORY_BYTES),
            "ticks_to_look": self._next_look - self.seen.added if plan is self.pupil else 0,
        }

    def load_state(self, state: dict[str, Any]) -> None:
        fit = Fit(Forecast.from_state(state["forecast"]), state["findings"])
        self.plan = self.pupil = self._plan_for(fit, state.get("unit", 1.0))
        self.plan.learner.load_state(state["learner"])
        self.plan.rehearsed, self.plan.pays = state["rehearsed"], state["pays"]
        self._doubt = Doubt(**state["doubt"])
        if state["market"] == [self.terms.market, self.terms.instruments]:
            self._means.load_state(state["means"])
            self.seen.load_state(state["seen"])
            self._next_look = max(self.seen.added + state["ticks_to_look"], self._next_look)

    def _meet(self, first_tick: int, time_ns: int, quotes: Records, rows: Floats) -> Panel:
        """Take note of the ticks that come next, and return them as the forecast reads them."""
        is_open = quotes["status"] == OPEN
        if self.learning or self.plan.fit.forecast.reads_changes:
            self._means.meet(first_tick, time_ns, rows, is_open)
        return Panel(rows, is_open, self.terms.instruments, self._means.values)

    def _stays_flat(self) -> bool:
        return not (self.terms.order_ticks or (self.plan.trades and self._doubt.trusts))

    def _plan_for(self, fit: Fit, unit: float) -> Plan:
        return Plan(self.kind, fit, unit, self.terms, self.settings, self.rng)

    def _candidates(self) -> dict[int, str]:
        """Return the features that a forecast may read, by their places."""
        names = self.terms.market_features
        chosen = self.settings.learning.features or names
        if unknown := set(chosen) - {*names, *COST_FEATURES}:
            raise InputError(
                f"learning.features has {min(unknown)!r}. Choose among: {', '.join(names)}"
            )
        clock = "time_left" if self.terms.order_ticks else None
        return {place: name for place, name in enumerate(names) if name in chosen and name != clock}

    def _fit(self, seen: Tape, false_alarms: float) -> Fit:
        panel, met = panel_of(seen[:-2], self.terms), seen.fill_quotes
        settled = panel.is_open.cumsum(axis=0, dtype=np.int32) > SETTLING_TICKS
        filled = met["cost_scale"][1:-1] > 0
        moves = _moves(self.terms.rules, seen.quotes[:-2], met[1:-1], met[2:], settled & filled)
        return fit_forecast(panel, moves, self._features, false_alarms)

    def _adopt(self, fit: Fit) -> None:
        recent = self._recent()
        if not self.pupil.suits(fit, panel_of(recent, self.terms)):
            self.pupil = self._plan_for(fit, choose_unit(fit, recent, self.terms, self.settings))
        elif self.pupil is self.plan:
            self._pass_on_doubt(fit)
        self.pupil.take_on(fit, self.seen.tape)

    def _adopt_while_trading(self, fit: Fit) -> None:
        self._adopt(fit)
        self.pupil.check_costs()
        self._graduate()

    def _graduate(self) -> None:
        """Let the pupil trade, if it is ready."""
        if self.plan is not self.pupil and not self.steps_lacking():
            self._pass_on_doubt(self.pupil.fit)
            self.plan = self.pupil

    def _pass_on_doubt(self, successor: Fit) -> None:
        """Doubts about the forecast in use pass only to one that resembles it."""
        panel = panel_of(self._recent(), self.terms)
        old, new = (fit.forecast(panel)[..., 0] for fit in (self.plan.fit, successor))
        if np.vdot(old, new) <= np.linalg.norm(old) * np.linalg.norm(new) / 2:
            self._doubt = Doubt()

    def _recent(self) -> Tape:
        return self.seen.tape[-(COMPARED_SAMPLES // len(self.terms.instruments) + 1) :]


@kernel
def _moves(
    rules: Records, quotes: Records, fills: Records, next_fills: Records, usable: Floats
) -> Floats:
    """Return what a holder got from one fill to the next, in volatilities, or else NaN."""
    moves, sizes = np.full(quotes.shape, np.nan, np.float32), volatilities(rules, quotes)
    for t in range(len(quotes)):
        for i in range(len(rules)):
            quote, fill, after = quotes[t, i], fills[t, i], next_fills[t, i]
            if usable[t, i] and quote["status"] == OPEN and not quote["closing"]:
                gain = after["mid"] - fill["mid"] + fill["funding"] + after["dividend"]
                moves[t, i] = min(max(gain / sizes[t, i], -LARGEST_MOVE), LARGEST_MOVE)
    return moves
