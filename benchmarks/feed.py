"""CPU and memory of a live feed, from the socket to packed ticks, on a mock of Binance.

    python benchmarks/feed.py DATA --minutes 60 --speed 20

DATA is the folder that holds `feeds`. The recording is played round and round on one connection,
with its numbers running on. The frames are those of that many minutes at twenty times its rate.
"""

import argparse
import asyncio
import multiprocessing
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import uvloop

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from mock_exchanges import MockBinance

from tickdesk.services.bus.client import race
from tickdesk.services.feeds.present import Present
from tickdesk.simulator.core.tape import CLOSED
from tickdesk.simulator.journal.packing import deflate, pack_tick
from tickdesk.simulator.settings import load_settings

RATE = 20
BATCH = 200
NUMBERED = re.compile(rb'(?<="[Uut]":)\d+')


class EndlessBinance(MockBinance):
    """Writes ready-made WebSocket frames, so that the mock takes little of the machine."""

    def prepare(self, minutes: float) -> None:
        self.recorded_seconds = minutes * 60 * RATE
        self.batches = []
        for start in range(0, len(self.frames), BATCH):
            frames = self.frames[start : start + BATCH]
            data = b"".join(_framed(text.encode()) for _, text in frames)
            numbers = np.array([int(number) for number in NUMBERED.findall(data)])
            template = NUMBERED.sub(b"%d", data.replace(b"%", b"%%"))
            self.batches.append((frames[-1][0], template, numbers))

    async def _play(self, request: Any, client: Any, subscribed: object) -> None:
        changes = [text for _, text in self.frames if "depthUpdate" in text]
        first, last = NUMBERED.findall((changes[0] + changes[-1]).encode())[::3]
        book_step, trade_step = (
            int(last) - int(first) + 1,
            sum("@trade" in t for _, t in self.frames),
        )
        began, lap_seconds = time.monotonic(), self.frames[-1][0]
        for lap in range(int(self.recorded_seconds / lap_seconds) + 1):
            for seconds, template, numbers in self.batches:
                if (seconds := seconds + lap * lap_seconds) > self.recorded_seconds:
                    break
                await asyncio.sleep(began + seconds / self.speed - time.monotonic())
                while request.transport.get_write_buffer_size() > 1 << 20:
                    await asyncio.sleep(0.01)
                of_book = numbers >= int(first)
                shifted = numbers + lap * np.where(of_book, book_step, trade_step)
                self._last_id = int(shifted[of_book].min(initial=self._last_id + 10**6))
                request.transport.write(template % tuple(shifted.tolist()))
        await client.send_str('{"e":"serverShutdown"}')
        self.refusals.extend([429] * 1_000)


def _framed(text: bytes) -> bytes:
    if len(text) < 126:
        return bytes([0x81, len(text)]) + text
    if len(text) < 1 << 16:
        return bytes([0x81, 126]) + len(text).to_bytes(2) + text
    return bytes([0x81, 127]) + len(text).to_bytes(8) + text


def serve(options: argparse.Namespace, answer: Any) -> None:
    mock = EndlessBinance(options.data, options.speed)
    mock.prepare(options.minutes)
    with mock:
        answer.send(mock.url)
        answer.recv()


def memory_mb() -> float:
    return psutil.Process().memory_info().rss / 1e6


async def measure(options: argparse.Namespace, url: str, run: Path) -> None:
    settings = load_settings({"market.name": MockBinance.market, "market.url": url})
    present = Present(settings, run, 0)

    ended = asyncio.Event()

    async def take_ticks() -> None:
        """Only the mock's shutdown closes the instrument, so by then every tick has been made."""
        *_, tick = await present.open()
        while tick.quotes["status"][0] != CLOSED:
            for tick in await present.next_ticks(tick):  # noqa: B020
                deflate(pack_tick(tick))
        ended.set()
        await asyncio.Event().wait()

    async def watch() -> None:
        began, cpu, shown = time.monotonic(), time.process_time(), 0
        print("   events  seconds  CPU seconds  memory MB")
        figures = present.figures()
        while not ended.is_set():
            figures = present.figures()
            if figures["events"] >= shown:
                shown += options.minutes * 60 * RATE * 143 // 12
                elapsed, used = time.monotonic() - began, time.process_time() - cpu
                print(f"{figures['events']:9} {elapsed:8.0f} {used:12.1f} {memory_mb():10.0f}")
            await asyncio.sleep(0.2)
        share = (time.process_time() - cpu) / (options.minutes * 60 * RATE)
        size = sum(path.stat().st_size for path in (run / "feed").glob("*.csv*"))
        print(f"{figures['events']:,} events in {time.monotonic() - began:.0f} s.")
        print(f"Gaps: {figures['gaps']}, of which the mock's shutdown at the end is one.")
        print(f"CPU: {share * 1e3:.2f} ms a recorded second, {share * RATE:.1%} at {RATE} times.")
        print(f"Memory {memory_mb():.0f} MB, log {size / 1e6:.0f} MB.")

    await race(present.run(), take_ticks(), watch())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--speed", type=float, default=RATE, help="Times the recorded rate")
    options = parser.parse_args()
    ours, theirs = multiprocessing.Pipe()
    mock = multiprocessing.get_context("fork").Process(
        target=serve, args=(options, theirs), daemon=True
    )
    mock.start()
    with tempfile.TemporaryDirectory() as run:
        uvloop.run(measure(options, ours.recv(), Path(run)))
    ours.send(None)


if __name__ == "__main__":
    main()
