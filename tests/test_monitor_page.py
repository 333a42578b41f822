"""The live page in a real browser, on real journals."""

import re

import pytest
from browsing import browser, desktop, phone, swipe, wait_until  # noqa: F401
from desk_harness import query
from monitor_bench import Bench, Monitor, at_random, holding, quoting, raising
from playwright.sync_api import expect

from tickdesk.services.bus.messages import Heartbeat
from tickdesk.services.monitor import board
from tickdesk.services.monitor.series import REASONS
from tickdesk.services.monitor.stored import stored_state

# Fixtures are imported by name.
# ruff: noqa: F811

PAIR = {"a": at_random, "b": holding}
CROWD = {f"agent-{number}": at_random for number in range(1, 21)}
# Worse than any real background tab: no frame is drawn, and no timer fires.
INTO_BACKGROUND = """() => {
    Object.defineProperty(document, "hidden", { value: true, configurable: true });
    window.asleep = { setTimeout, requestAnimationFrame };
    window.setTimeout = window.requestAnimationFrame = () => 0;
}"""
INTO_FOREGROUND = """() => {
    delete document.hidden;
    Object.assign(window, window.asleep);
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def traces(page, chart):
    drawn = page.evaluate("id => document.getElementById(id).data ?? []", chart)
    return {trace["name"]: trace for trace in drawn}


def fill_ticks(page):
    return traces(page, "prices").get("fills", {}).get("x")


def axis(page, chart):
    return page.locator(f"#{chart} .xtick text").all_text_contents()


def column(page, key):
    return page.locator(f"#accounts .{key}")


def opened(page, monitor):
    page.goto(monitor.url)
    expect(page.locator("#prices .js-line").first).to_be_attached()
    return page


@pytest.fixture(autouse=True)
def no_script_errors(request):
    errors = []
    for device in {"desktop", "phone"} & set(request.fixturenames):
        request.getfixturevalue(device).on("pageerror", errors.append)
    yield
    assert errors == []


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    run = tmp_path_factory.mktemp("crowd")
    with Bench(run, CROWD, {"market.instruments": 30, "ticks": 40}) as bench:
        bench.trade(40)
    with Monitor(stored_state(run)) as monitor:
        yield monitor


@pytest.fixture
def live(tmp_path, monkeypatch):
    """A bench, and a monitor that has heard it trade. Heartbeats come only when sent."""
    monkeypatch.setattr(board, "SILENT_SECONDS", 1e9)
    with Bench(tmp_path / "run", dict(PAIR)) as bench, Monitor() as monitor:
        for _ in range(2):
            monitor.hear(bench.trade(20).heartbeat(progress=0.4))
        yield bench, monitor


def test_a_files_dates_label_axes_and_hovers_and_outlast_a_zoom(desktop, tmp_path):
    settings = {"market.name": "sp500", "risk.max_loss": 2_000, "risk.max_position": 8}
    with Bench(tmp_path, {"holder": holding}, settings) as bench:
        bench.trade(1_000)
    with Monitor(stored_state(tmp_path)) as monitor:
        page = opened(desktop, monitor)
        # The file's 1,001st row.
        expect(page.locator("#time")).to_have_text("2002-12-26")
        whole = axis(page, "equity")
        assert {label[:4] for label in whole} == {"1999", "2000", "2001", "2002"}
        halt = r"holder was halted on 2001-\d\d-\d\d \(tick \d+\): it lost more than 2,000"
        expect(page.locator("#notes")).to_have_text(re.compile(halt))
        assert "halt" in traces(page, "equity")

        box = page.locator("#equity .nsewdrag").bounding_box()
        y = box["y"] + box["height"] / 2
        page.mouse.move(box["x"] + 20, y)
        page.mouse.down()
        page.mouse.move(box["x"] + 40, y, steps=3)
        page.mouse.up()
        for chart in ("equity", "prices"):
            wait_until(page, lambda c=chart: {label[:6] for label in axis(page, c)} == {"1999-0"})
            assert len(axis(page, chart)) >= 3
        page.mouse.move(box["x"] + 5, y, steps=3)
        expect(page.locator("#equity .hoverlayer")).to_contain_text(re.compile(r"1999-0\d-\d\d"))
        page.get_by_role("button", name="Whole run").click()
        expect(page.locator("#fills tr").last).to_contain_text("1999-01-05bought")
        page.get_by_role("button", name="Latest").click()
        wait_until(page, lambda: axis(page, "equity") == whole)
        expect(page.locator("#prices .xtick").first).to_contain_text("2002")


def test_twenty_agents_and_thirty_instruments_can_each_be_reached(desktop, crowd):
    page = opened(desktop, crowd)
    expect(page.locator("#status")).to_have_text("Finished")
    expect(page.locator("#legend button")).to_have_text(list(CROWD))
    assert len({trace["line"]["color"] for trace in traces(page, "equity").values()}) == 20
    page.get_by_label("Instrument").select_option("SIM30")
    page.get_by_label("Whose fills").select_option("agent-20")
    statement = "SELECT price FROM fills WHERE instrument = 29 AND account = 19 ORDER BY tick"
    prices = [price for (price,) in query(crowd.state.board.desk.folder, statement)]
    wait_until(page, lambda: traces(page, "prices").get("fills", {}).get("y") == prices)
    assert min(traces(page, "prices")["fills"]["marker"]["size"]) >= 7
    expect(page.locator("#fills tr")).to_have_count(len(prices))

    page.locator("#legend button", has_text="agent-13").click()
    wait_until(page, lambda: not traces(page, "equity")["agent-13"]["visible"])
    for descending in (True, False):
        page.get_by_role("button", name="P&L", exact=True).click()
        pnls = [float(text.replace(",", "")) for text in column(page, "pnl").all_inner_texts()]
        assert pnls == sorted(pnls, reverse=descending)


def test_on_a_phone_a_swipe_scrolls_names_stay_and_no_number_is_cut(phone, crowd):
    page = opened(phone, crowd)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    for chart in ("equity", "prices", "costs"):
        assert swipe(page, page.locator(f"#{chart}"), up=100) > 20
    table, name = page.locator(".scroll").first, column(page, "name").first
    cut = """table => {
        const cells = [...table.querySelectorAll("tbody td:not(:first-child) span")];
        const edges = [table, table.querySelector("td")].map(e => e.getBoundingClientRect().right);
        const split = ({ left, right }) => edges.some(edge => left < edge && edge < right);
        return cells.filter(cell => split(cell.getBoundingClientRect())).length;
    }"""
    assert table.evaluate(cut) == 0
    left = name.bounding_box()["x"]
    swipe(page, table, right=-150, up=0)
    wait_until(page, lambda: table.evaluate("t => t.scrollLeft") > 100 and not table.evaluate(cut))
    assert name.bounding_box()["x"] == left
    assert page.locator("dd").evaluate_all("all => all.every(d => d.scrollWidth <= d.clientWidth)")

    assert page.get_by_label("Zoom in").bounding_box()["height"] > 30
    page.get_by_label("Zoom in").tap()
    wait_until(page, lambda: len(traces(page, "prices")["mid"]["x"]) == 17)


def test_a_maker_shows_its_orders_its_markouts_and_why_each_fill_came(desktop, tmp_path):
    with Bench(tmp_path, {"maker": quoting}, {"market.instruments": 1}) as bench:
        bench.trade(60)
        while not (resting := bench.venue.accounts["maker"].summary()["resting_orders"]):
            bench.trade(1)
    with Monitor(stored_state(tmp_path)) as monitor:
        page = opened(desktop, monitor)
        expect(column(page, "resting_orders")).to_have_text(str(resting))
        expect(page.locator("#resting tr")).to_have_count(resting)
        assert "resting" in traces(page, "prices")
        reasons = query(
            tmp_path, "SELECT reason FROM fills ORDER BY tick DESC, place DESC LIMIT 100"
        )
        shown = page.locator("#fills td:last-child").all_inner_texts()
        assert shown == [REASONS[reason] for (reason,) in reasons] != []
        expect(page.locator("#markouts .js-line")).to_be_attached()


def test_a_portfolio_shows_its_equity_leverage_and_carry(desktop, tmp_path):
    rows = [f"2024-01-{day:02},{100 + day},{int(day == 10)}" for day in range(2, 30)]
    (file := tmp_path / "one.csv").write_text("\n".join(["date,close,dividend", *rows]))
    with Bench(tmp_path / "run", {"holder": holding}, {"market.name": str(file)}) as bench:
        figures = bench.trade(100).venue.accounts["holder"].summary()
    assert figures["carry"] > 0
    with Monitor(stored_state(bench.run)) as monitor:
        page = opened(desktop, monitor)
        expect(column(page, "equity")).to_have_text(f"{figures['equity']:,.2f}")
        expect(column(page, "carry")).to_have_text(f"{figures['carry']:+,.2f}")
        expect(column(page, "leverage")).to_have_text(f"{figures['leverage']:.2f}×")
        leverage = traces(page, "leverage")["holder"]["y"]
        assert (leverage[0], leverage[-1]) == (0, pytest.approx(figures["leverage"], abs=1e-4))


def test_being_offline_is_not_a_stop(desktop, live):
    bench, monitor = live
    page = opened(desktop, monitor)
    expect(page.locator("#status")).to_have_text("Live")
    expect(page.locator("#tick")).to_have_text("40 · 40%")
    page.context.set_offline(True)
    expect(page.locator("#notice")).to_contain_text("Cannot reach the desk")
    assert "stopped" not in page.inner_text("body").lower()
    monitor.hear(bench.trade(10).heartbeat(progress=0.5))
    page.context.set_offline(False)
    expect(page.locator("#status")).to_have_text("Live")
    expect(page.locator("#tick")).to_have_text("50 · 50%")
    expect(page.locator("#notice")).to_be_hidden()


def test_a_background_tab_ends_on_the_result(desktop, live, monkeypatch):
    bench, monitor = live
    page = opened(desktop, monitor)
    page.evaluate(INTO_BACKGROUND)
    for _ in range(2):
        page.wait_for_event("requestfinished")
    monitor.hear(bench.trade(300).heartbeat("finished"))
    monitor.stop()
    page.evaluate(INTO_FOREGROUND)
    result = sum(account.standing.pnl for account in bench.venue.accounts.values())
    assert page.inner_text("#total") == f"{result:+,.2f}"
    assert page.inner_text("#status") == "Finished"
    assert traces(page, "equity")["a"]["x"][-1] == 340


def test_buttons_work_after_the_server_has_gone(desktop, live):
    bench, monitor = live
    monitor.hear(Heartbeat(pulse={"learner": {"loss": 1.0, "entropy": 2.0}}), "a")
    monitor.hear(bench.trade(1).heartbeat())
    page = opened(desktop, monitor)
    with page.expect_request_finished(lambda request: request.url.endswith("instrument=7")):
        monitor.hear(bench.trade(1).heartbeat("stopped"))
    monitor.stop()
    expect(page.locator("#notice")).to_contain_text(f"tickdesk show {bench.run}")
    expect(page.locator("#status")).to_have_text("Stopped")
    page.get_by_label("Instrument").select_option("SIM8")
    assert traces(page, "prices")["mid"]["y"][-1] == bench.venue.tick.quotes["mid"][7]
    page.get_by_label("Whose fills").select_option("b")
    assert fill_ticks(page) == [0]
    page.get_by_role("button", name="entropy").click()
    assert traces(page, "learning")["a"]["y"][-1] == 2.0


def test_trouble_is_red_and_a_selection_outlasts_a_refresh(desktop, live):
    bench, monitor = live
    page = opened(desktop, monitor)
    column(page, "pnl").first.locator("span").select_text()
    selected = page.evaluate("getSelection().toString()")
    bench.agents["b"] = raising
    for name in PAIR:
        monitor.hear(Heartbeat(state="trading"), name)
    monitor.hear(bench.trade(100).heartbeat())
    expect(column(page, "state")).to_have_text(["trading", "failing"])
    expect(column(page, "state").last.locator("span")).to_have_class("bad")
    expect(page.locator("#notes")).to_contain_text("b's code raised an error on 100 ticks")
    assert page.evaluate("getSelection().toString()") == selected != ""
    page.evaluate("getSelection().removeAllRanges()")
    expect(column(page, "pnl").first).to_have_text(
        f"{bench.venue.accounts['a'].standing.pnl:+,.2f}"
    )

    bench.venue.halt()
    monitor.hear(bench.trade(5).heartbeat())
    expect(page.locator("#status")).to_have_text("Halted")
    expect(page.locator("#notes")).to_contain_text("a was halted at tick 140")


def test_a_new_run_forgets_old_choices_and_a_liquidation_shows_its_shortfall(desktop, live):
    earlier, monitor = live
    page = opened(desktop, monitor)
    page.get_by_label("Instrument").select_option("SIM8")
    page.get_by_label("Whose fills").select_option("b")
    page.get_by_label("Zoom in").click()
    settings = {"market.name": "liquidation", "market.instruments": 1}
    with Bench(earlier.run.with_name("next"), {"c": holding}, settings) as bench:
        monitor.hear(bench.trade(150).heartbeat())
        shortfall = bench.venue.accounts["c"].summary()["implementation_shortfall"]
        expect(column(page, "implementation_shortfall")).to_have_text(f"{shortfall:,.2f}")
        wait_until(page, lambda: traces(page, "prices").get("mid", {}).get("x") == [*range(151)])
        assert fill_ticks(page)
