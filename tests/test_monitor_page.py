"""The live page in a real browser, on a real desk."""

import subprocess

import pytest
from conftest import Cli
from desk_harness import Desk
from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)>"
MARKET = f"""
from tickdesk.simulator.markets.synthetic.stocks import Stocks

class Odd(Stocks):
    def start(self):
        super().start()
        self.instruments[1] = {MARKUP!r}
"""
PATIENCE_MS = 180_000


def curves(page, chart):
    return page.evaluate("id => document.getElementById(id).data.map(c => [c.name, c.y])", chart)


def wait_until(page, condition):
    # wait_for_function would need eval, which the page's content security policy forbids.
    for _ in range(PATIENCE_MS // 200):
        if condition():
            return
        page.wait_for_timeout(200)
    pytest.fail("the page never came to this")


@pytest.fixture
def page(program):
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        yield browser.new_page(viewport={"width": 1440, "height": 900})
        browser.close()


def test_the_page_follows_a_desk_from_start_to_stop(page, cli):
    errors, requests = [], []
    page.on("console", lambda line: line.type in ("error", "warning") and errors.append(line.text))
    page.on("pageerror", errors.append)
    page.on("request", lambda request: requests.append(request.url))
    (cli.folder / "odd.py").write_text(MARKET)
    cli.json("new-agent", "newcomer")
    agents = ("--agent", "q-learning", "--agent", "random", "--set", "rehearsal.steps=50000")
    with Desk(cli.folder, "up", "--market", "odd.py", *agents) as desk:
        desk.wait_ticks(1)
        page.goto(desk.url)
        expect(page.locator("#status")).to_have_text("Live")
        for chart in ("equity", "prices", "learning", "budgets"):
            wait_until(page, lambda chart=chart: curves(page, chart))
            line = page.locator(f"#{chart} .js-line").first
            expect(line).not_to_have_attribute("d", line.get_attribute("d"))
        expect(page.locator("#costs .bars .point")).to_have_count(6)
        expect(page.locator("#prices .point").first).to_be_attached()

        # Names from users' files stay text, and an agent cannot take such a name at all.
        page.get_by_role("button", name=MARKUP, exact=True).click()
        wait_until(page, lambda: requests[-1].endswith("instrument=1"))
        assert page.locator("img").count() == 0
        assert "cannot name an account" in cli.refusal("join", "<b>x=flat", "--run", desk.run)

        command = [*Cli.command, "join", "newcomer.py", "--run", desk.run]
        with subprocess.Popen(command, cwd=cli.folder) as joined:
            try:
                row = page.locator("#accounts tr", has_text="newcomer")
                expect(row).to_contain_text("trading")
                wait_until(page, lambda: "newcomer" in dict(curves(page, "equity")))
            finally:
                joined.terminate()
        expect(row).to_contain_text("stopped")

        assert cli.run("halt", desk.run).returncode == 0
        expect(row).to_contain_text("halted")

        before = dict(curves(page, "equity"))["random"]
        page.reload()
        expect(row).to_be_visible()
        assert dict(curves(page, "equity"))["random"][: len(before) - 1] == before[:-1]
        assert errors == []
        assert all(url.startswith(desk.url) for url in requests)

        desk.stop()
        expect(page.locator("#notice")).to_contain_text("The desk has stopped")
        expect(row).to_be_visible()
