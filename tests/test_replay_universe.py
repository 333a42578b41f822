"""Instruments that list, pause and end; spans and sessions; and that none shows the future."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from recorded import FREE, clock, daily, feed_of, hold, tape_of, weekdays, write

from tickdesk.simulator.core.account import Account
from tickdesk.simulator.core.order import Order
from tickdesk.simulator.core.tape import CLOSED, ENDED, OPEN, UNLISTED
from tickdesk.simulator.support.errors import InputError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "prices.csv"


def universe(path, **closes):
    """None is a day without a row. Each bar opens at its close."""
    rows = [
        (day, symbol, close, close)
        for symbol, own in closes.items()
        for day, close in zip(weekdays(len(own), "2024-01-04"), own, strict=True)
        if close
    ]
    return write(path, "date,symbol,open,close", rows)


def test_an_instrument_lists_pauses_and_ends(path):
    universe(path, A=[10] * 13, B=[None, 50, 50, None, 45, 40])
    tape, feed = tape_of(path), feed_of(path)
    listed = [OPEN, OPEN, CLOSED, OPEN, OPEN]
    assert tape.quotes["status"][:, 1].tolist() == [UNLISTED, *listed, *[CLOSED] * 4, *[ENDED] * 3]
    assert not tape.features[0, 1].any() and tape.quotes["mid"][0, 1] == 0
    assert feed.terms.capital == 10_000
    assert any("B has ended" in line and "40" in line for line in feed.market.notices)
    summary = hold(path)
    assert (summary["pnl"], summary["exposure"]) == (-1000, 1000)


def test_a_holder_bears_the_gap_after_a_long_pause(path):
    universe(path, A=[10] * 40, B=[50, 50, *[None] * 30, 30, *[30] * 7])
    assert hold(path)["pnl"] == -2000


def test_a_late_listing_has_the_features_that_it_would_have_alone(tmp_path):
    closes = [None] * 5 + [50, 51, 49, 52, 53]
    alone = tape_of(universe(tmp_path / "b.csv", B=closes))
    beside = tape_of(universe(tmp_path / "ab.csv", A=[10] * 10, B=closes))
    assert (alone.features[:, 0] == beside.features[5:, 1]).all()


ROW = st.none() | st.tuples(
    st.sampled_from([90, 100, 104]), st.sampled_from([0, 0, 1]), st.sampled_from([1, 1, 1, 2, 0.1])
)
ROW_OF_A = (100, 0, 1)
PAST = st.lists(st.tuples(ROW, ROW), min_size=2, max_size=4)
FUTURE = st.lists(st.tuples(ROW, ROW), max_size=8)


@settings(max_examples=50, phases=[Phase.generate])
@given(PAST, FUTURE, FUTURE, st.sampled_from(["dividend,split", "adj close"]))
def test_later_rows_listings_and_splits_change_no_earlier_observation(
    tmp_path_factory, past, one, other, columns
):
    seen, past = [], [(None, None)] * 3 + past
    for future in (one, other):
        rows, days = [], weekdays(len(past + future))
        for index, symbol in enumerate("ABC"):
            own = [
                (day, (ROW_OF_A, *both)[index])
                for day, both in zip(days, past + future, strict=True)
            ]
            own = [(day, *row) for day, row in own if row]
            # All are listed some day, so that the observations have one shape.
            own.append(("2024-03-01", 100, 0, 1))
            dates, worth, paid, splits = zip(*own, strict=True)
            closes = np.array(worth) / np.cumprod(splits)
            paid = np.array(paid) / np.cumprod(splits)
            steps = np.array(splits) / (1 - paid * splits / np.append(1e9, closes[:-1]))
            adjusted = closes * steps.cumprod() / steps.prod()
            extras = zip(adjusted) if columns == "adj close" else zip(paid, splits, strict=True)
            rows += [
                (d, symbol, c, c, *more) for d, c, more in zip(dates, closes, extras, strict=True)
            ]
        path = write(
            tmp_path_factory.mktemp("u") / "u.csv", f"date,symbol,open,close,{columns}", rows
        )
        feed = feed_of(path)
        ticks = list(feed.ticks(0, len(past)))
        account, shown = Account(feed.terms, ticks[0]), []
        for tick, following in zip(ticks, [*ticks[1:], None], strict=True):
            obs = account.observe(tick)
            quotes = np.array(obs.quotes.tolist()).ravel()
            shown += [
                obs.time_ns,
                obs.equity,
                *obs.rows.ravel(),
                *quotes,
                *obs.rules["max_position"],
            ]
            if following:
                account.settle(tick, following, Order(np.ones(3)))
        seen.append(shown)
    assert seen[0] == pytest.approx(seen[1], rel=1e-5, abs=1e-6)


def test_rows_before_the_start_warm_the_features(path):
    daily(path, "open,close", [(100 + n, 100.5 + n) for n in range(20)])
    # 15 January is a Monday, and its bar is the sixth.
    late, everything = tape_of(path, start="2024-01-15"), tape_of(path)
    assert clock(late.times_ns, "D")[:2] == ["2024-01-15", "2024-01-16"]
    assert (late.features == everything.features[4:]).all()
    assert tape_of(path, start="2024-01-15", warm_up=False).features[0, 0, 0] == 0
    # Each bar is traded in one of two spans that meet.
    assert hold(path, end="2024-01-15")["pnl"] == 100 * (104.5 - 101)
    assert hold(path, start="2024-01-15")["pnl"] == 100 * (119.5 - 105)


def test_a_date_begins_in_the_files_zone(path):
    daily(path, "open,close", [(100 + n, 100.5 + n) for n in range(10)])
    assert hold(path, end="2024-01-12", timezone="America/New_York")["pnl"] == 250


def two_days(path, kind, hours=range(8, 18)):
    """The price rises by 1 an hour, and by 10 more each night."""
    rows = [
        (f"{day} {hour:02}:{minute:02}", 100 + 20 * number + hour)
        for number, day in enumerate(weekdays(2))
        for hour in hours
        for minute in range(0, 60, 10)
    ]
    header = {"bars": "open,close", "quotes": "bid,ask", "trades": "price,size"}[kind]
    return write(path, f"time,{header}", [(when, price, price) for when, price in rows])


@pytest.mark.parametrize("kind", ["bars", "quotes", "trades"])
def test_a_session_is_in_the_files_zone(path, kind):
    times = clock(
        tape_of(two_days(path, kind), session="10:00-12:00", timezone="Asia/Tokyo").times_ns
    )
    assert times[0] == f"2024-01-08T01:{10 * (kind == 'bars'):02}"
    assert all("01:00" <= time[-5:] <= "03:00" for time in times)


def test_a_zone_is_known_from_the_offsets_written(path):
    write(path, "time,close", [(f"2024-07-01 {hour:02}:00:00-04:00", 5) for hour in range(8, 18)])
    assert clock(tape_of(path, session="09:30-16:00").times_ns)[0] == "2024-07-01T15:00"


@pytest.mark.parametrize("session", [None, "10:00-16:00", "10:00-23:00"])
@pytest.mark.parametrize("kind", ["bars", "quotes", "trades"])
def test_flat_at_close_earns_nothing_overnight(path, kind, session):
    two_days(path, kind, range(10, 16))
    assert hold(path, session=session)["pnl"] == 2500
    summary = hold(path, choices=FREE | {"risk.flat_at_close": True}, session=session)
    assert (summary["pnl"], summary["exposure"]) == (1000, 0)


@pytest.mark.parametrize(
    ("choices", "cause"),
    [({"market.session": "9 to 4"}, "09:30-16:00"), ({"risk.flat_at_close": True}, "whole day")],
)
def test_senseless_sessions_are_refused(path, choices, cause):
    with pytest.raises(InputError, match=cause):
        feed_of(daily(path, "close", [5, 5, 5]), choices)
