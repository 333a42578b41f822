"""Loaded into each process of a measured desk, through PYTHONPATH.

It writes down every order's latency, which the desk's histogram keeps too coarsely for a
percentile, and one message of each topic, for the loop that does no work.
"""

import os
import time
from collections import Counter
from pathlib import Path
from typing import Any

from tickdesk.services.bus.client import Bus
from tickdesk.services.metrics import Metrics

FOLDER = Path(os.environ["TICKDESK_PROBE"])
SAMPLED_MESSAGE = 30

orders = (FOLDER / "orders.txt").open("ab", buffering=0)
sent: Counter[str] = Counter()
real_note_order, real_send = Metrics.note_order, Bus.send


def note_order(self: Metrics, account: str, seconds: float) -> None:
    orders.write(b"%f %f\n" % (time.monotonic(), seconds))
    real_note_order(self, account, seconds)


def send(self: Bus, topic: str, message: Any) -> None:
    sent[topic] += 1
    if sent[topic] == SAMPLED_MESSAGE:
        payload = message if isinstance(message, bytes) else message.encode()
        (FOLDER / topic.replace("/", ".")).write_bytes(payload)
    real_send(self, topic, message)


Metrics.note_order, Bus.send = note_order, send
