"""A market maker: it rests a bid and an ask, and leans both away from its inventory.

tickdesk backtest --market market-making --agent examples/maker.py:Maker --agent join-best
"""

import numpy as np

from tickdesk.agents import Agent, Decision, Limit, Observation


class Maker(Agent):
    # Each order, as a fraction of the largest position.
    size = 0.2
    # How far a full position moves both quotes, in half spreads.
    lean = 1.0

    def act(self, obs: Observation) -> Decision:
        # When long, it quotes lower: its ask fills sooner, and its bid later.
        shift = -self.lean * obs.position * (obs.ask - obs.bid) / 2
        # A decision states all the orders that should rest. One that is unchanged keeps its place.
        return Decision(
            bid=Limit(price=np.minimum(obs.bid + shift, obs.mid), size=self.size),
            ask=Limit(price=np.maximum(obs.ask + shift, obs.mid), size=self.size),
        )
