"""A new exchange needs one file in services/feeds/exchanges/, and nothing else."""

from mock_exchanges import MockExchange
from test_feed_faults import capture

from tickdesk.services.feeds import exchanges
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings

ADAPTER = """
from ..adapter import Adapter
from ..events import Quote


class Acme(Adapter):
    stream_url = "ws://127.0.0.1:9"
    symbol_pattern, example = "[A-Z]+", "BTCUSDT"

    def stream_path(self):
        return "/quotes"

    def parse(self, frame):
        self.tick_sizes["BTCUSDT"] = 0.5
        return [Quote("BTCUSDT", float(frame), 3.0, float(frame) + 1, 4.0)]

    def depth(self, symbol):
        return None
"""


class MockAcme(MockExchange):
    stream_path = "/quotes"

    def rewind(self):
        pass

    def played(self, frame):
        return []

    async def greet(self, client, subscribed):
        subscribed.set()


def test_an_exchange_is_added_in_one_file(tmp_path, monkeypatch):
    (tmp_path / "acme.py").write_text(ADAPTER)
    monkeypatch.setattr(exchanges, "__path__", [*exchanges.__path__, str(tmp_path)])
    with MockAcme([(n / 100, str(100 + n % 2)) for n in range(1_000)], speed=1) as mock:
        capture(tmp_path / "log", "acme:BTCUSDT", mock.url, lambda seen: seen["events"] > 100)
    feed = Feed(load_settings({"market.name": str(tmp_path / "log"), "market.interval": "100ms"}))
    assert list(feed.terms.instruments) == ["BTCUSDT"]
    assert {float(tick.quotes["mid"][0]) for tick in feed.ticks()} <= {100.5, 101.5}
    # The fee of a crypto exchange that vendors.toml does not list.
    assert feed.terms.fee_bps == 10
