"""Chooses a learner's action space and its source of targets."""

import numpy as np

from .quote_sources import CounterfactualFills, PricedQuotes
from .quotes import TwoSided, Urgency
from .sources import Counterfactual, Lingering, Sampled
from .spaces import Interval, Menu
from .states import Encoder


def choose_source(
    encoder: Encoder, continuous: bool, one_step: bool, rng: np.random.Generator
) -> Sampled:
    """Return the source, which holds the space."""
    layout, crosses = encoder.layout, encoder.layout.orders == "both"
    if layout.orders == "taking":
        space = (Interval if continuous else Menu)(encoder, one_step)
        source = Lingering if "average_position" in layout.derived else Counterfactual
    elif encoder.episodic:
        space, source = Urgency(encoder, crosses), PricedQuotes
    else:
        space, source = TwoSided(encoder, crosses), CounterfactualFills
    return (source if layout.counterfactuals else Sampled)(space, rng)
