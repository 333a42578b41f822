import numpy as np
import pytest
from browsing import browser, desktop, phone, swipe, wait_until  # noqa: F401
from test_evaluate import on
from test_evaluate_portfolios import universe, weekdays

import tickdesk as td
from tickdesk.agents.registry import parse_agents
from tickdesk.research.evaluation import evaluate, findings_of_run
from tickdesk.research.evaluation.tables import halt_lines, results_table
from tickdesk.research.report import write_report
from tickdesk.research.report.agent_figures import agent_figures
from tickdesk.research.report.figures import Charts
from tickdesk.simulator.journal.database import Journal
from tickdesk.simulator.settings import load_settings

# ruff: noqa: F811
MARKUP = "<img src=x onerror=alert(1)><b>&"
A4_PIXELS = 718


def drawn(page, path):
    """Return the page once every chart is there, having seen no error and no request."""
    troubles = []
    page.context.set_offline(True)
    page.on("pageerror", troubles.append)
    page.on("dialog", troubles.append)
    page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    page.on("request", lambda request: request.url != path.as_uri() and troubles.append(request))
    page.goto(path.as_uri())
    wait_until(page, lambda: troubles or page.locator("body[data-drawn]").count())
    assert not troubles
    assert all(chart.locator(".trace, .hm").count() for chart in page.locator(".chart").all())
    return page


def section(page, title):
    return page.locator("section", has=page.locator(f"h2:text-is('{title}')"))


@pytest.fixture(scope="module")
def portfolio(tmp_path_factory):
    """A report on daily bars of three stocks, in which a learner walks forward."""
    folder = tmp_path_factory.mktemp("portfolio")
    settings = on(universe(folder / "u.csv", 0.0), evaluation__seeds=1, risk__max_loss=500)
    settings = settings.changed({"evaluation.baselines": ["buy-and-hold"]})
    findings = evaluate(parse_agents(["momentum", "q-learning"]), settings)
    write_report(folder / "page.html", findings)
    return folder / "page.html", findings


def test_the_page_draws_every_chart_offline_and_shows_markup_as_text(desktop, tmp_path):
    feature = "</script><b>x"
    signal = np.repeat(np.random.default_rng(0).normal(size=300), 10)
    mids = 100 + 0.1 * np.append(0, signal[:-1]).cumsum()
    start = np.datetime64("2023-03-01T00:00:00")
    rows = [f"{start + n},{m - 0.01},{m + 0.01},{signal[n]}" for n, m in enumerate(mids)]
    market = tmp_path / f"{MARKUP}.csv"
    market.write_text("\n".join([f"time,bid,ask,{feature}", *rows]))
    choices = {"market.name": str(market), "market.features": [feature], "evaluation.seeds": 2}
    choices |= {"evaluation.steps": 30_000, "evaluation.folds": 2}
    choices |= {"learning.features": [feature], "market.interval": "tick"}
    findings = evaluate(parse_agents(["q-learning", "flat"]), load_settings(choices))
    write_report(tmp_path / "page.html", findings)

    page = drawn(desktop, tmp_path / "page.html")
    assert page.inner_text("h1") == f"q-learning, flat on {MARKUP}.csv"
    assert page.locator(".verdict").all_inner_texts() == ["edge", "no edge"]
    titles = {title.partition(":")[0] for title in page.locator(".charts h2").all_inner_texts()}
    assert titles == {
        *("Equity", "Drawdown", "Costs", "Exposure", "Learning"),
        *("Position over price", "Policy"),
    }
    policy = section(page, "Policy: q-learning")
    assert "for the first seed and the last fold" in policy.inner_text()
    assert {"100% long", "100% short"} <= set(policy.locator("text").all_text_contents())
    assert feature in page.locator(".xtitle").all_text_contents()
    assert page.locator("main img, main b").count() == 0
    ending = page.evaluate("document.querySelector('.chart').data[2].y.at(-1)")
    assert ending == pytest.approx(findings["agents"]["q-learning"]["pnl"])


def test_the_policy_map_finds_the_feature_that_matters():
    choices = {"market.name": "signal", "evaluation.baselines": [], "evaluation.seeds": 1}
    findings = evaluate(parse_agents(["optimal"]), load_settings(choices))
    policy = findings["agents"]["optimal"]["charts"]["policy"]
    assert policy["feature"] == "x"
    assert (policy["target"][0][0], policy["target"][-1][-1]) == (-1, 1)


def test_a_runs_page_has_the_runs_own_figures(desktop, cli, tmp_path):
    agents = ("--agent", "momentum", "--agent", "random")
    summary = cli.json("backtest", *agents, "--ticks", 2_500, "--run", "past")["agents"]
    for name, figures in findings_of_run(tmp_path / "past")["agents"].items():
        for key in ("pnl", "return", "gross_pnl", "spread", "fees", "fills", "max_drawdown"):
            assert figures[key] == pytest.approx(summary[name][key])
    assert cli.run("report", "past", "run.html").returncode == 0
    page = drawn(desktop, tmp_path / "run.html")
    assert f"{summary['random']['pnl']:,.0f}" in page.inner_text("table")
    assert page.locator(".verdict").count() == 0
    assert "no run" in cli.refusal("report", "nowhere", "run.html")


def test_folds_and_halts_are_dated_in_tables_and_marked_on_the_chart(desktop, portfolio):
    page, findings = drawn(desktop, portfolio[0]), portfolio[1]
    days = weekdays(800).astype("datetime64[D]").astype(str)
    rows = section(page, "Trained and scored").locator("tbody tr").all_inner_texts()
    assert rows[2].split("\t") == [
        "Fold 3",
        f"{days[0]} to {days[599]}",
        f"{days[599]} to {days[799]}",
    ]
    equity = section(page, "Equity")
    assert equity.locator(".shape-label-text").all_text_contents() == ["fold 1", "fold 2", "fold 3"]

    (halt,) = findings["baselines"]["buy-and-hold"]["halts"]
    told = f"buy-and-hold was halted at {days[halt['tick']]}: it lost more than 500"
    assert told in section(page, "Halts").inner_text()
    assert "buy-and-hold (halted)" in section(page, "Results").inner_text()
    marks = equity.locator(".chart").evaluate(
        "c => c.data.filter(t => t.meta === 'halts').at(-1).x"
    )
    assert marks == [halt["tick"]]
    for title in (
        "Exposure: momentum",
        "P&L by instrument: momentum",
        "Returns by month: momentum",
    ):
        assert section(page, title).is_visible()


def test_a_zoomed_chart_keeps_dates_within_its_range(desktop, portfolio):
    chart = drawn(desktop, portfolio[0]).locator(".chart").first
    chart.scroll_into_view_if_needed()
    before, box = chart.locator(".xtick").all_text_contents(), chart.bounding_box()
    desktop.mouse.move(box["x"] + 0.40 * box["width"], box["y"] + 200)
    desktop.mouse.down()
    desktop.mouse.move(box["x"] + 0.44 * box["width"], box["y"] + 200, steps=3)
    desktop.mouse.up()

    def new_dates():
        dates = chart.locator(".xtick").all_text_contents()
        return len(dates) > 2 and dates != before and dates

    first, *_, last = map(np.datetime64, wait_until(desktop, new_dates))
    assert np.timedelta64(10, "D") < last - first < np.timedelta64(50, "D")


def test_paper_shows_the_end_of_the_equity_curve(desktop, portfolio):
    page = drawn(desktop, portfolio[0])
    # Printing lays the page out anew, and gives scripts no time to redraw.
    charts = page.locator(".chart")
    stop_redrawing = "all => all.map(c => removeEventListener('resize', c._responsiveChartHandler))"
    charts.evaluate_all(stop_redrawing)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_PIXELS, "height": 1_000})
    right = "all => Math.max(...all.map(one => one.getBoundingClientRect().right))"
    assert (
        0.8 * A4_PIXELS
        < section(page, "Equity").locator(".js-line").evaluate_all(right)
        < A4_PIXELS
    )
    assert page.locator("td, .js-line").evaluate_all(right) < A4_PIXELS


@pytest.mark.parametrize("title", ["Results", "Costs and activity"])
def test_on_a_phone_a_swipe_scrolls_and_tables_keep_their_names(phone, portfolio, title):
    page = drawn(phone, portfolio[0])
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert swipe(page, page.locator(".chart").first) > 50
    table = section(page, title).locator(".scroll")
    cells = table.locator("tbody tr").first.locator("td")
    edges = "all => all.map(one => one.getBoundingClientRect()).map(box => [box.left, box.right])"
    for scrolled in (0, 130, 9_999):
        table.evaluate(f"table => table.scrollTo({scrolled}, 0)")
        (left, name_ends), *numbers = cells.evaluate_all(edges)
        box = table.bounding_box()
        assert left == pytest.approx(box["x"], abs=1)
        for edge in (name_ends, box["x"] + box["width"]):
            assert not any(start + 2 < edge < end - 2 for start, end in numbers)


def test_a_lifted_halt_stays_and_its_ticks_are_no_choices(tmp_path):
    run = tmp_path / "past"
    for ticks, command in ((100, "halt"), (400, "resume"), (500, None)):
        td.backtest(["buy-and-hold"], "signal", run=run, ticks=ticks)
        with Journal(run) as journal:
            if command:
                journal.ask(command, "buy-and-hold")
    findings = findings_of_run(run)
    assert list(halt_lines(findings)) == [
        "buy-and-hold was halted at tick 100: `tickdesk halt` was run. That was lifted at tick 400."
    ]
    assert Charts(findings).equity().traces[-1]["x"] == [100, 400]
    policy = findings["agents"]["buy-and-hold"]["charts"]["policy"]
    assert {cell for row in policy["target"] for cell in row} == {None, 1.0}


def test_expired_ticks_keep_their_numbers(tmp_path):
    keep = {"journal.keep_ticks": 1_000}
    td.backtest(["momentum"], "signal", run=tmp_path / "past", ticks=4_000, settings=keep)
    ticks = Charts(findings_of_run(tmp_path / "past")).equity().traces[0]["x"]
    assert (ticks[0], ticks[-1]) == (3_000, 4_000)


@pytest.mark.parametrize("market", ["signal", "liquidation"])
def test_the_learning_curve_ends_where_the_greedy_policy_does(market):
    settings = on(market, ticks=200, evaluation__seeds=1, evaluation__baselines=["optimal"])
    findings = evaluate(
        parse_agents(["q-learning"]), settings.changed({"evaluation.steps": 200_000})
    )
    learner = findings["agents"]["q-learning"]
    curve, charts = learner["charts"]["learning"], Charts(findings)
    assert curve["mean"][-1] == pytest.approx(learner["reward_per_tick"], rel=0.15)
    assert max(curve["mean"]) <= curve["optimum"] + 0.01 * abs(curve["optimum"])
    assert charts.learning().traces[-1]["name"] == "optimal"
    titles = [figure.title for figure in agent_figures(charts, "q-learning")]
    assert titles[-2:] == ["Policy: q-learning", "Policy: the optimum"]


def test_a_liquidations_table_has_the_total_that_its_verdict_rests_on():
    findings = evaluate(
        parse_agents(["optimal"]), on("liquidation", ticks=500, evaluation__seeds=1)
    )
    headings, rows = results_table(findings)
    best, twap = (float(row[headings.index("Both together")].replace(",", "")) for row in rows)
    said = findings["agents"]["optimal"]["reason"].split()[2]
    assert twap - best == pytest.approx(float(said.replace(",", "")), abs=2)


def test_a_makers_report_shows_its_fills_markouts_and_other_assumptions(desktop, tmp_path):
    findings = evaluate(parse_agents(["join-best"]), on("stocks", ticks=200, evaluation__seeds=1))
    write_report(tmp_path / "page.html", findings)
    page, maker = drawn(desktop, tmp_path / "page.html"), findings["agents"]["join-best"]
    assert f"{maker['maker_fills']:,.0f}" in section(page, "Resting orders").inner_text()
    shown = section(page, "Markouts: join-best").locator(".chart").evaluate("c => c.data[0].y")
    assert shown[-1] == pytest.approx(maker["markout_100_bps"])
    assert "Probabilistic queue" in section(page, "If resting orders fill otherwise").inner_text()


def test_a_report_replaces_a_report_and_nothing_else(cli):
    (page := cli.folder / "index.html").write_text("<p>mine</p>")
    words = ["evaluate", "flat", "--ticks", 20, "--seeds", 1, "--report"]
    assert "did not write it" in cli.refusal(*words, page)
    assert page.read_text() == "<p>mine</p>"
    assert cli.json(*words, "a.html") == cli.json(*words, "a.html")
