"""Chooses a learner's action space and its source of targets."""

import numpy as np

from .quote_sources import CounterfactualFills, PricedQuotes
from .quotes import TwoSided, Urgency
from .sources import Counterfactual, Lingering, Sampled
from .spaces import Interval, Menu
from .states import Encoder

QUOTING = {"two-sided": (TwoSided, CounterfactualFills), "urgency": (Urgency, PricedQuotes)}


def choose_source(
    encoder: Encoder, continuous: bool, one_step: bool, rng: np.random.Generator
) -> Sampled:
    """Return the source, which holds the space."""
    layout = encoder.layout
    if layout.orders == "taking":
        space = (Interval if continuous else Menu)(encoder, one_step)
        source = Lingering if "average_position" in layout.derived else Counterfactual
    else:
        quotes, source = QUOTING[encoder.task.quoting]
        space = quotes(encoder, crosses=layout.orders == "both")
    return (source if layout.counterfactuals else Sampled)(space, rng)
