import numpy as np
import pytest

from tickdesk.agents.registry import parse_agents
from tickdesk.research.evaluation import evaluate
from tickdesk.research.evaluation.finished_run import findings_of_run
from tickdesk.research.report import write_report
from tickdesk.simulator.settings import load_settings

MARKUP = "<img src=x onerror=alert(1)><b>&"


@pytest.fixture(scope="module")
def browser(program):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


def drawn(browser, path):
    """Return the page once every chart is there, having seen no error and no request."""
    page, troubles = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", troubles.append)
    page.on("dialog", troubles.append)
    page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    page.on("request", lambda request: request.url != path.as_uri() and troubles.append(request))
    page.goto(path.as_uri(), timeout=120_000)
    for chart in page.locator(".chart").all():
        chart.locator(".trace, .hm").first.wait_for(state="attached")
    assert not troubles
    return page


def test_the_page_draws_every_chart_offline_and_shows_markup_as_text(browser, tmp_path):
    feature = "</script><b>x"
    signal = np.repeat(np.random.default_rng(0).normal(size=300), 10)
    mids = 100 + 0.1 * np.append(0, signal[:-1]).cumsum()
    start = np.datetime64("2023-03-01T00:00:00")
    rows = [f"{start + n},{m - 0.01},{m + 0.01},{signal[n]}" for n, m in enumerate(mids)]
    market = tmp_path / f"{MARKUP}.csv"
    market.write_text("\n".join([f"time,bid,ask,{feature}", *rows]))
    choices = {"market.name": str(market), "market.features": [feature], "evaluation.seeds": 2}
    choices |= {"learning.features": [feature], "market.interval": "tick"}
    findings = evaluate(parse_agents(["q-learning", "flat"]), load_settings(choices))
    write_report(tmp_path / "page.html", findings)

    page = drawn(browser, tmp_path / "page.html")
    assert page.inner_text("h1") == f"q-learning, flat on {MARKUP}.csv"
    assert page.locator(".verdict").all_inner_texts() == ["edge", "no edge"]
    titles = {title.partition(":")[0] for title in page.locator(".charts h2").all_inner_texts()}
    assert titles == {"Equity", "Drawdown", "Costs", "Position over price", "Policy", "Learning"}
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


def test_a_runs_page_has_the_runs_own_figures(browser, cli, tmp_path):
    agents = ("--agent", "momentum", "--agent", "random")
    summary = cli.json("backtest", *agents, "--ticks", 2_500, "--run", "past")["agents"]
    for name, figures in findings_of_run(tmp_path / "past")["agents"].items():
        for key in ("pnl", "gross_pnl", "spread", "fees", "impact", "fills", "max_drawdown"):
            assert figures[key] == pytest.approx(summary[name][key])
    assert cli.run("report", "past", "run.html").returncode == 0
    page = drawn(browser, tmp_path / "run.html")
    assert f"{summary['random']['pnl']:,.0f}" in page.inner_text("table")
    assert page.locator(".verdict").count() == 0
    assert "no run" in cli.refusal("report", "nowhere", "run.html")


def test_a_report_replaces_a_report_and_nothing_else(cli):
    (page := cli.folder / "index.html").write_text("<p>mine</p>")
    words = ["evaluate", "flat", "--ticks", 20, "--seeds", 1, "--report"]
    assert "did not write it" in cli.refusal(*words, page)
    assert page.read_text() == "<p>mine</p>"
    assert cli.json(*words, "a.html") == cli.json(*words, "a.html")
