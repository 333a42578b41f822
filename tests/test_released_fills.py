"""Every market gives every fixed rule the fills that 0.1.0 gave it.

The fixture holds, for each account, the count of its fills and three sums over them.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from toys import trade

RELEASED = json.loads((Path(__file__).parent / "fixtures" / "fills-0.1.0.json").read_text())


@pytest.mark.parametrize("name", RELEASED)
def test_fills_are_those_of_the_first_release(name):
    choices = RELEASED[name]["settings"]
    _, fills = trade(choices["agents"], choices)
    assert {account for account in fills if len(fills[account])} == set(RELEASED[name]["fills"])
    for account, released in RELEASED[name]["fills"].items():
        own = fills[account]
        weighted = own["quantity"] * (1 + own["tick"] + own["instrument"])
        sums = map(np.sum, (weighted, own["price"], own["spread"] + own["fee"] + own["impact"]))
        assert [len(own), *sums] == pytest.approx(released, rel=1e-9, abs=1e-7), account
