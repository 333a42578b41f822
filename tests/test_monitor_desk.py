"""The live page in a real browser, on a real desk that is stopped, resumed, finished and shown."""

import re
import signal
import subprocess

from browsing import browser, desktop, wait_until  # noqa: F401
from conftest import Cli
from desk_harness import Desk, Process, free_port
from playwright.sync_api import expect
from test_monitor_page import traces

MARKUP = "<img src=x onerror=alert(1)>"
MARKET = f"""
from tickdesk.simulator.markets.synthetic.stocks import Stocks

class Odd(Stocks):
    def start(self):
        super().start()
        self.instruments[1] = {MARKUP!r}
"""


def test_the_page_follows_a_run_through_its_whole_life(desktop, cli):  # noqa: F811
    page, port, errors, requests = desktop, free_port(), [], []
    page.on("console", lambda line: line.type in ("error", "warning") and errors.append(line.text))
    page.on("pageerror", errors.append)
    page.on("request", lambda request: requests.append(request.url))
    (cli.folder / "odd.py").write_text(MARKET)
    agents = ("--agent", "q-learning", "--agent", "random", "--set", "rehearsal.steps=20000")
    with Desk(cli.folder, "up", "--market", "odd.py", *agents, "--port", port) as desk:
        desk.wait_ticks(1)
        page.goto(desk.url)
        expect(page.locator("#status")).to_have_text("Live")
        for chart in ("equity", "prices", "learning", "budgets"):
            line = page.locator(f"#{chart} .js-line").first
            expect(line).not_to_have_attribute("d", line.get_attribute("d"))
        expect(page.locator("#costs .bars .point")).to_have_count(6)

        # Names from users' files stay text.
        page.get_by_label("Instrument").select_option(label=MARKUP)
        expect(page.locator(".of").last).to_have_text(MARKUP)
        assert page.locator("img").count() == 0

        command = [*Cli.command, "join", "newcomer=momentum", "--run", desk.run]
        with subprocess.Popen(command, cwd=cli.folder) as joined:
            try:
                row = page.locator("#accounts tr", has_text="newcomer")
                expect(row).to_contain_text("trading")
                wait_until(page, lambda: "newcomer" in traces(page, "equity"))
            finally:
                joined.terminate()
        expect(row).to_contain_text("stopped")
        assert desk.url in cli.run("show", desk.run).stdout
        assert errors == []
        assert all(url.startswith(desk.url) for url in requests)
        stopped_at = desk.stop()["ticks"]
    expect(page.locator("#status")).to_have_text("Stopped")
    expect(page.locator("#tick")).to_have_text(f"{stopped_at:,}")

    with Desk(cli.folder, "up", "--ticks", stopped_at + 50, "--port", port) as desk:
        result = desk.wait()
    total = f"{sum(account['pnl'] for account in result['agents'].values()):+,.2f}"

    def shows_the_whole_run():
        expect(page.locator("#status")).to_have_text("Finished")
        expect(page.locator("#total")).to_have_text(total)
        wait_until(page, lambda: traces(page, "equity")["random"]["x"][-1] == result["ticks"])
        assert traces(page, "equity")["random"]["y"][0] == 0
        assert traces(page, "learning")["q-learning"]["x"][0] < stopped_at

    shows_the_whole_run()
    with Process(cli.folder, "show", desk.run, "--port", port) as show:
        url = show.until(lambda: re.search(r"http://\S+", show.stderr))[0]
        page.goto(url)
        shows_the_whole_run()
        show.stop(signal.SIGINT)
