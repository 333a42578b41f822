"""Exchanges on the loopback that play recorded frames, and fail when they are told to."""

import asyncio
import gzip
import json
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from datetime import datetime
from functools import cache

from aiohttp import web


@cache
def binance_frames(shared):
    """Return (nanoseconds, text) for each line of both recordings, the REST snapshot included."""
    lines = []
    for path in sorted((shared / "feeds/binance-spot").glob("*.gz")):
        lines += gzip.decompress(path.read_bytes()).decode().splitlines()
    return [(int(line[:19]), line[20:]) for line in lines]


def kraken_frames(shared, name="book_frames"):
    return (shared / f"feeds/kraken-v2/{name}.jsonl").read_text().splitlines()


class MockExchange:
    """Plays `frames`, each (seconds, text), at `speed` times their pace.

    A new connection goes on where the last one ended. After the last frame it disconnects, as
    Binance does daily, and starts again. Put HTTP statuses in `refusals`, and in `faults` either
    "drop", "silence", "quiet" (no data, but still alive), or a function that gets each frame
    until it returns another list of frames than [frame].
    """

    def __init__(self, frames, speed):
        self.frames, self.speed = frames, speed
        self.faults, self.refusals = deque(), deque()
        self.sent, self.pongs, self.laps = 0, 0, 0
        self.heard, self.requests, self.connected_at = [], [], []
        self._place, self._is_silent = 0, False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.rewind()

    def __enter__(self):
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join(30)

    async def _serve(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, shutdown_timeout=0.05, handler_cancellation=True)
        await runner.setup()
        await web.SockSite(runner, self._listener).start()
        await asyncio.to_thread(self._stopping.wait)
        await runner.cleanup()

    async def _handle(self, request):
        self.requests.append((time.monotonic(), request.method, request.path))
        if self.refusals:
            return web.Response(status=self.refusals.popleft(), headers={"Retry-After": "2"})
        if request.path != self.stream_path:
            return self.answer_rest(request)
        client = web.WebSocketResponse(autoping=False, compress=False)
        await client.prepare(request)
        self.connected_at.append(time.monotonic())
        self._is_silent, subscribed = False, asyncio.Event()
        playing = asyncio.create_task(self._play(request, client, subscribed))
        try:
            await self.greet(client, subscribed)
            async for message in client:
                if message.type == web.WSMsgType.PONG:
                    self.pongs += 1
                elif message.type == web.WSMsgType.TEXT:
                    self.heard.append(message.json())
                    if not self._is_silent:
                        await self.answer(client, message.json(), subscribed)
        finally:
            playing.cancel()
        return client

    async def _play(self, request, client, subscribed):
        await subscribed.wait()
        with suppress(ConnectionError):
            await client.ping(b"there?")
            began = time.monotonic() - self.frames[self._place][0] / self.speed
            while self._place < len(self.frames):
                seconds, frame = self.frames[self._place]
                wait = began + seconds / self.speed - time.monotonic()
                if wait > 0 or self._place % 100 == 0:
                    await asyncio.sleep(wait)
                fault, texts = self.faults[0] if self.faults else None, [frame]
                if isinstance(fault, str):
                    self._is_silent = self.faults.popleft() == "silence"
                    return request.transport.abort() if fault == "drop" else await self.idle(client)
                if fault and (texts := fault(frame)) != [frame]:
                    self.faults.popleft()
                self._place += 1
                for text in (*texts, *self.played(frame)):
                    await client.send_str(text)
                    self.sent += 1
            self._place, self.laps = 0, self.laps + 1
            self.rewind()
            await client.close()

    async def idle(self, client):
        while not self._is_silent:
            await self.beat(client)
            await asyncio.sleep(0.2)

    async def beat(self, client):
        pass

    def answer_rest(self, request):
        return web.Response(status=404)


class MockBinance(MockExchange):
    market, stream_path = "binance:BTCUSDT", "/stream"

    def __init__(self, shared, speed=1.0, symbols=("BTCUSDT",)):
        """A second symbol is played the same frames."""
        self._folder, self._symbols = shared / "feeds/binance-spot", symbols
        self.market = f"binance:{','.join(symbols)}"
        lines = binance_frames(shared)
        frames = [((at - lines[0][0]) / 1e9, text) for at, text in lines if '"stream"' in text]
        super().__init__(frames, speed)

    def rewind(self):
        snapshot = json.loads((self._folder / "rest_depth.json").read_text())
        self._last_id = snapshot["lastUpdateId"]
        self._bids, self._asks = dict(snapshot["bids"]), dict(snapshot["asks"])

    def played(self, frame):
        if "depthUpdate" in frame and (change := json.loads(frame)["data"])["u"] > self._last_id:
            self._last_id = change["u"]
            self._bids.update(change["b"])
            self._asks.update(change["a"])
        return [frame.replace("BTCUSDT", symbol) for symbol in self._symbols[1:]]

    async def greet(self, client, subscribed):
        subscribed.set()

    async def answer(self, client, message, subscribed):
        await client.send_json({"result": ["btcusdt@trade"], "id": message["id"]})

    def answer_rest(self, request):
        if request.path == "/api/v3/exchangeInfo":
            info = json.loads((self._folder / "rest_exchangeInfo.json").read_text())
            if set(json.loads(request.query["symbols"])) - {s["symbol"] for s in info["symbols"]}:
                return web.json_response({"code": -1121, "msg": "Invalid symbol."}, status=400)
            return web.json_response(info)
        book = {"lastUpdateId": self._last_id}
        for name, side, sign in (("bids", self._bids, -1), ("asks", self._asks, 1)):
            levels = [level for level in side.items() if float(level[1])]
            book[name] = sorted(levels, key=lambda level, s=sign: s * float(level[0]))[:1000]
        return web.json_response(book)


class MockKraken(MockExchange):
    """The recording has no trades, so whatever leaves a best level is sent as one, late."""

    market, stream_path = "kraken:BTC/USD", "/v2"

    def __init__(self, shared, speed=1.0):
        self._snapshot, *updates = kraken_frames(shared)
        self._status = kraken_frames(shared, "handshake_2026")[0]
        self.errors = deque()  # with which to refuse subscriptions
        self._trades = 0
        stamps = [json.loads(frame)["data"][0]["timestamp"] for frame in updates]
        seconds = [datetime.fromisoformat(stamp).timestamp() for stamp in stamps]
        super().__init__(list(zip(seconds, updates, strict=True)), speed)

    def rewind(self):
        self._book, self._checksum = {"bids": {}, "asks": {}}, 0
        self.played(self._snapshot)

    def played(self, frame):
        change, trades = json.loads(frame, parse_float=str)["data"][0], []
        for name, aggressor, sign in (("bids", "sell", -1), ("asks", "buy", 1)):
            side = self._book[name]
            best, before = next(iter(side.items()), (None, 0))
            side.update((level["price"], level["qty"]) for level in change[name])
            if (size := round(float(before) - float(side.get(best, 0)), 8)) > 0:
                self._trades += 1
                trade = {"symbol": "BTC/USD", "side": aggressor, "price": float(best), "qty": size}
                trades.append(trade | {"trade_id": self._trades, "timestamp": change["timestamp"]})
            levels = [level for level in side.items() if float(level[1])]
            self._book[name] = dict(sorted(levels, key=lambda one, s=sign: s * float(one[0]))[:10])
        self._checksum = change["checksum"]
        return [json.dumps({"channel": "trade", "type": "update", "data": [t]}) for t in trades]

    async def greet(self, client, subscribed):
        await client.send_str(self._status)

    async def beat(self, client):
        await client.send_json({"channel": "heartbeat"})

    async def answer(self, client, message, subscribed):
        params = message["params"]
        unknown = [symbol for symbol in params.get("symbol", ()) if symbol != "BTC/USD"]
        if unknown or self.errors:
            error = f"Currency pair not supported {unknown[0]}" if unknown else self.errors.pop()
            self._is_silent = True
            return await client.send_json({"method": "subscribe", "success": False, "error": error})
        await client.send_json({"method": "subscribe", "success": True, "result": params})
        if params["channel"] == "instrument":
            pairs = [{"symbol": "BTC/USD", "status": "online", "price_increment": 0.1}]
            data = {"assets": [], "pairs": pairs}
            await client.send_json({"channel": "instrument", "type": "snapshot", "data": data})
        elif params["channel"] == "book":
            bids, asks = (
                ",".join(f'{{"price":{price},"qty":{size}}}' for price, size in side.items())
                for side in self._book.values()
            )
            await client.send_str(
                '{"channel":"book","type":"snapshot","data":[{"symbol":"BTC/USD",'
                f'"bids":[{bids}],"asks":[{asks}],"checksum":{self._checksum}}}]}}'
            )
        else:
            subscribed.set()
