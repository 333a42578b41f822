"""The queue models on a real hour of E-mini futures, against another simulator and real orders."""

import sys

import numpy as np
import polars as pl
import pytest
from conftest import ROOT
from toys import trade

sys.path.append(str(ROOT))

from benchmarks.queues import score


@pytest.fixture
def hour(shared):
    return shared / "order-flow" / "cme-es"


def test_joining_the_best_gives_hftbacktests_fills_one_for_one(hour):
    choices = {"market.name": str(hour / "top_and_trades.csv.gz"), "market.latency_ms": 0}
    choices |= {"market.start": "2023-12-25T23:00:02Z", "risk.max_position": 5, "risk.lot_size": 1}
    choices |= {"costs.fee_bps": 0, "risk.max_loss": 1e9}
    ours = trade(["join-best"], choices)[1]["join-best"]
    theirs = pl.read_csv(hour / "fills_hftbacktest_risk_averse.csv")
    ours = ours[ours["time_ns"] <= np.datetime64("2023-12-25T23:59:59", "ns").astype(int)]
    sides = np.where(ours["quantity"] > 0, "buy", "sell")
    assert list(zip(ours["time_ns"], sides, ours["price"], strict=True)) == theirs.rows()
    assert len(ours) == 376


def test_the_cautious_queue_is_never_too_early_for_a_real_order(hour):
    assert score(hour, "cautious") == {"true": 2_200, "too early": 0, "false": 61}
