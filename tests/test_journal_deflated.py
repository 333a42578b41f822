"""A desk journals its ticks and orders deflated, and a backtest as they are."""

import os

import pytest
from desk_harness import query
from monitor_bench import Bench

from tickdesk.services.monitor.reader import Reader, connect_read_only
from tickdesk.simulator.core.order import Order
from tickdesk.simulator.journal.audit import audit
from tickdesk.simulator.journal.database import Journal
from tickdesk.simulator.journal.packing import deflate, pack_tick
from tickdesk.simulator.support.errors import InputError

TICKS = 300


def traded(run, deflating):
    agents = {"a": lambda obs, rng: Order(rng.uniform(-1, 1, len(obs.rows)).round())}
    with Bench(run, agents, {"risk.max_loss": 1e9}) as bench:
        settle = bench.venue.settle
        bench.venue.settle = lambda tick: settle(
            tick, deflate(pack_tick(tick)) if deflating(tick.number) else None
        )
        bench.trade(TICKS)
    return run


def contents(run):
    with Journal(run) as journal:
        rows = [(pack_tick(tick), orders) for tick, orders, _ in journal.rows(0, TICKS + 1)]
        reader = Reader(lambda: connect_read_only(run), journal.fact("run"))
    with reader.opened():
        drawn = [(reader.time(tick), reader.mid(tick, 7)) for tick in range(TICKS + 1)]
    return rows, drawn, audit(run)


def test_rows_of_both_kinds_read_alike_in_one_journal(tmp_path):
    plain = traded(tmp_path / "plain", lambda number: False)
    mixed = traded(tmp_path / "mixed", lambda number: number % 3)
    assert contents(mixed) == contents(plain)
    assert audit(mixed)["ok"]
    sizes = [os.path.getsize(run / "journal.sqlite") for run in (mixed, plain)]
    assert sizes[0] < 0.8 * sizes[1]


@pytest.mark.parametrize("number", [2, 3])
def test_a_row_whose_flag_is_wrong_is_reported_as_damage(tmp_path, number):
    run = traded(tmp_path / "run", lambda number: number % 3)
    query(run, f"UPDATE ticks SET deflated = NOT deflated WHERE number = {number}")
    with pytest.raises(InputError, match="is damaged"):
        audit(run)
