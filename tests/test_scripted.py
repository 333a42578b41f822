"""A whole tape in compiled code gives what the tick loop gives."""

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from toys import toy, trade

from tickdesk.agents.loop import play, play_tape
from tickdesk.agents.registry import parse_agent
from tickdesk.agents.runner import Runner
from tickdesk.simulator.core.account import Limits
from tickdesk.simulator.core.tape import join
from tickdesk.simulator.core.venue import Venue
from tickdesk.simulator.journal.database import Journal
from tickdesk.simulator.journal.recorder import Recorder, start_journal
from tickdesk.simulator.journal.tables import COLUMNS, read_table
from tickdesk.simulator.journal.transcript import Transcript
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings
from tickdesk.simulator.support.randomness import for_agents

RULES = ["buy-and-hold", "equal-weight", "momentum", "random", "cross-momentum", "column:return_5"]
MAKERS = ["join-best", "avellaneda-stoikov"]
MARKETS = [
    ({"market.name": "stocks", "risk.max_loss": 100}, [*RULES, "join-best"]),
    ({"market.name": toy("Universe"), "costs.borrow_bps": 300}, RULES),
    ({"market.name": toy("Universe"), "risk.max_leverage": 0.5, "risk.lot_size": 1}, RULES),
    ({"market.name": toy("Universe"), "risk.max_leverage": 0.5}, [*MAKERS, "momentum"]),
    ({"market.name": "stocks", "risk.max_loss": 20, "matching.queue": "probabilistic"}, MAKERS),
    ({"market.name": "market-making"}, MAKERS),
    ({"market.name": "liquidation", "market.side": "both"}, ["twap", "at-once", "post-and-wait"]),
]


def hired(agents, chosen, feed):
    return [Runner(parse_agent(agent), feed.terms, for_agents(chosen)) for agent in agents]


def by_tapes(agents, choices, cuts):
    chosen = load_settings(choices)
    feed = Feed(chosen)
    tape = join(list(feed.tapes(0, feed.decisions + 1)))
    venue = Venue(feed.terms, Limits.of(chosen, feed.terms), next(tape.ticks(0)))
    runners, transcript = hired(agents, chosen, feed), Transcript(feed.terms)
    bounds = sorted({1, *cuts, len(tape)})
    for start, stop in zip(bounds, bounds[1:], strict=False):  # noqa: RUF007
        play_tape(venue, runners, tape[start:stop], transcript)
    return venue, transcript


def assert_same_fills(agents, choices, cuts):
    slow, fills = trade(agents, choices)
    fast, transcript = by_tapes(agents, choices, cuts)
    assert fast.summary() == slow.summary()
    for name, own in fills.items():
        table = transcript.table("fills").filter(pl.col("account") == name)
        for field in ("tick", "quantity", "price", "fee", "impact"):
            assert np.array_equal(table[field], own[field])
    assert sum(map(len, fills.values())) > 20


@settings(max_examples=30)
@given(st.sampled_from(MARKETS), st.integers(0, 99), st.sets(st.integers(2, 80), max_size=3))
def test_the_compiled_path_gives_the_fills_of_the_tick_loop(market, seed, cuts):
    assert_same_fills(market[1], market[0] | {"seed": seed, "ticks": 80}, cuts)


def test_a_transcript_has_the_tables_of_a_journal(tmp_path):
    choices, agents = {"market.name": toy("Universe"), "ticks": 60}, ["momentum", "join-best"]
    chosen = load_settings(choices)
    feed = Feed(chosen)
    start_journal(tmp_path, chosen, feed.terms, next(feed.ticks()))
    _, transcript = by_tapes(agents, choices, [7])
    with Journal(tmp_path) as journal:
        venue = Recorder(journal, chosen)
        list(play(venue, hired(agents, chosen, feed), feed.ticks(1, 61)))
        venue.commit()
        for table in COLUMNS:
            assert len(transcript.table(table)) > 50
            assert_frame_equal(transcript.table(table), read_table(journal, table))
