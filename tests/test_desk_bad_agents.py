import asyncio
import socket
from contextlib import nullcontext
from pathlib import Path

import pytest
from desk_harness import Desk, Mosquitto, fills
from desk_wire import Wire

from tickdesk.services.bus import broker
from tickdesk.services.bus.messages import Round
from tickdesk.services.supervisor.child import LOG_BYTES
from tickdesk.simulator.journal.audit import audit

AGENTS = Path(__file__).with_name("desk_agents.py")
GOOD = ["--agent", "random", "--set", "market.instruments=2", "--set", "risk.max_loss=1e9"]


def undisturbed(cli, ticks, *words):
    summary = cli.json("backtest", *GOOD, *words, "--ticks", ticks, "--run", "calm")
    return summary["agents"], cli.folder / "calm"


def test_agents_that_raise_hang_crash_or_talk_nonsense_harm_only_themselves(cli, tmp_path):
    unsound, *others = [
        f"--agent={kind.lower()}={AGENTS}:{kind}" for kind in ("Unsound", "Hang", "Crash")
    ]
    # First, so that no sound agent spends its wait on compiling.
    expected, calm = undisturbed(cli, 50, unsound)
    limits = ["--set", "desk.wait_seconds=6", "--set", "desk.max_restarts=1"]
    with Desk(tmp_path, *GOOD, unsound, *others, *limits, "--clock=lockstep", "--ticks=50") as desk:
        desk.wait_ticks(20)
        (tmp_path / "wake").touch()
        accounts = desk.wait()["agents"]
    for name in ("random", "unsound"):
        assert fills(desk.run, name) == fills(calm, name) != []
    reasons = dict.fromkeys(("not_finite", "wrong_shape", "position_limit", "raised"), 10)
    assert expected["unsound"]["refused"] == reasons
    assert reasons.items() <= accounts["unsound"]["refused"].items()
    assert accounts["hang"]["refused"]["timeout"] == 1
    assert "hang gave no order for tick 3" in desk.stderr
    assert "half-finished (desk_agents.py, line" in desk.stderr
    assert "crash has died 2 times in a row" in desk.stderr
    assert sum(log.stat().st_size for log in desk.run.glob("logs/crash.*")) < 2.1 * LOG_BYTES


def test_a_backtest_of_one_agent_stops_where_it_raises(cli):
    assert "half-finished" in cli.refusal("backtest", "--agent", f"{AGENTS}:Unsound")


@pytest.mark.parametrize("mosquitto", [False, True])
def test_bad_messages_are_counted_and_change_no_other_account(cli, tmp_path, program, mosquitto):
    with (
        Mosquitto(tmp_path, program) if mosquitto else nullcontext() as shared,
        Desk(
            tmp_path, *GOOD, "--clock=lockstep", *(["--broker", shared.url] if shared else [])
        ) as desk,
    ):
        desk.wait_ticks(2)
        with Wire(desk.run, "bad") as wire:
            assert "protocol 1, not 99" in wire.hello(protocol=99)["refused"]
            first = wire.hello()["tick"]
            assert "another token" in wire.hello(token="x" * 16)["refused"]
            # It may have been seated just after a tick had closed. A repeat shows the one held.
            heard = len(wire.heard)
            desk.until(lambda: len(wire.heard) > heard and wire.round.get("answered"))
            tick = wire.round["tick"]
            assert tick - first in (0, 1)
            Round.model_validate(wire.round)

            own = wire.topics.order + "bad"
            for rubbish in (b"", b"\xff\xfe", b"[" * 900, {"token": wire.token, "tick": "7"}):
                wire.send(own, rubbish)
            wire.send(own, b" " * 100_000)
            wire.order(tick, [1, 1], token="y" * 16)
            wire.order(tick - 1, [1, 1])
            wire.order(tick + 1, [1, 1])
            wire.order(tick, [1, 1], account="random")
            wire.order(tick, [float("nan"), 1])
            assert wire.wait_round(tick + 1)["accounts"]["bad"]["refused"] == "not_finite"
            for _ in range(300):
                wire.order(0, [1, 1])
            wire.send(
                wire.topics.hello + "bad", {"protocol": 1, "token": wire.token, "state": "leaving"}
            )
            desk.wait_ticks(tick + 20)
        result = desk.stop()
    counted = {"malformed": 4, "oversized": 1, "wrong_token": 1, "early": 1, "not_finite": 1}
    # The embedded broker does not even pass on an order for another account.
    counted |= {"late": 21, "rate_limit": 280} | ({"wrong_account": 1} if mosquitto else {})
    assert result["agents"]["bad"]["refused"] == counted
    assert result["agents"]["bad"]["fills"] == 0
    assert fills(desk.run, "random") == fills(undisturbed(cli, result["ticks"])[1], "random")
    assert audit(desk.run)["ok"]


def test_an_agent_on_the_embedded_broker_hears_only_its_own_topics(tmp_path):
    with Desk(tmp_path, *GOOD, "--set", "desk.ticks_per_second=50") as desk:
        desk.wait_ticks(1)
        with Wire(desk.run, "nosy") as wire:
            topics = wire.topics
            for topic in ("#", "tickdesk/+/market", topics.market, topics.order + "+"):
                wire.client.subscribe(topic)
            wire.wait_round(wire.hello()["tick"] + 10)
    assert set(wire.heard) == {topics.round, topics.welcome + "nosy"}


async def test_the_embedded_broker_holds_back_a_flood_and_cuts_off_a_frozen_reader(monkeypatch):
    monkeypatch.setattr(broker, "STUCK_SECONDS", 0.01)
    monkeypatch.setattr(broker, "UNPROMPTED_READS_A_SECOND", 1e-3)
    ours, theirs = socket.socketpair()
    with theirs:
        reader, writer = await asyncio.open_connection(sock=ours)
        paced = broker.PacedReader(reader)
        impatient = broker.ImpatientWriter(writer, paced)
        theirs.sendall(b"x" * 2 * broker.MOST_READS)
        for _ in range(broker.MOST_READS):
            await paced.read(1)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(paced.read(1), 0.05)
        # A message delivered earns the right to answer, and this one is never read.
        impatient.write(b"\x30" * 50_000_000)
        assert await paced.read(1) == b"x"
        await impatient.drain()
        assert writer.transport.is_closing()
