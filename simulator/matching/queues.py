"""Queue models: how far an order moves up when the size shown at its price changes.

To add one, write its kernel, give it a branch in `reshow`, and name it in `QueueModel`.
"""

import math
from typing import Any, get_args

from ..settings.trading import QueueModel
from ..support.kernels import kernel

MODELS = get_args(QueueModel)
CAUTIOUS, PROBABILISTIC = range(len(MODELS))
POWER = 2


@kernel
def _after_cancellations(ahead: float, behind: float, cancelled: float) -> float:
    """Cancellations are likelier to come from the longer part of the queue."""
    from_behind = behind**POWER / (behind**POWER + ahead**POWER)
    return ahead - (1 - from_behind) * cancelled + min(behind - from_behind * cancelled, 0.0)


@kernel
def reshow(model: int, order: Any, size: float) -> None:
    """The order's price now shows this size. The cautious queue only caps what is ahead at that."""
    ahead, cancelled = order["ahead"], order["level"] - order["traded"] - size
    if model == PROBABILISTIC and cancelled > 0 and 0 < ahead < math.inf:
        ahead = _after_cancellations(ahead, order["level"] - ahead, cancelled)
    order["ahead"] = max(min(ahead, size), 0.0)
    order["level"], order["traded"] = size, 0.0
