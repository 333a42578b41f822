import csv
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from desk_harness import fills, query
from hypothesis import given
from hypothesis import strategies as st
from toys import toy

from tickdesk.cli.trading import run_settings
from tickdesk.research.backtest import Backtest
from tickdesk.simulator.journal.audit import audit
from tickdesk.simulator.journal.control import command, read_status
from tickdesk.simulator.journal.experience import experience
from tickdesk.simulator.journal.export import export_table
from tickdesk.simulator.support.errors import InputError

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"
USUAL = {"agents": ["momentum", "random"], "market.instruments": 2, "risk.max_loss": 1e9}


def backtest(run, choices):
    return Backtest(run_settings(run, choices), run, pytest.fail).trade(lambda *_: None)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    run = tmp_path_factory.mktemp("original")
    return run, backtest(run, USUAL | {"ticks": 1_100})


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "run")


def test_status_and_audit_give_the_figures_of_an_unjournaled_backtest(original):
    run, summary = original
    assert summary == backtest(None, USUAL | {"ticks": 1_100})
    assert read_status(run)["agents"] == audit(run)["agents"] == summary["agents"]
    assert audit(run)["ok"]


def test_a_backtest_without_a_run_writes_nothing(cli, tmp_path):
    done = cli.run("backtest", "--agent", "momentum", "--ticks", 20)
    assert "a fee of 0.5 bp" in done.stderr
    assert "momentum" in done.stdout
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("tampering", "words"),
    [
        ("UPDATE fills SET price = price + 0.01 WHERE tick >= 700 AND account = 1", "has price"),
        ("DELETE FROM fills WHERE tick >= 700 AND account = 1", "is missing"),
        (
            "INSERT INTO fills VALUES (700, 1, 5, 1, 0, 'taken', 1, 1, 1, 0, 0, 0, 0)",
            "no order leads to it",
        ),
    ],
)
def test_the_audit_names_the_first_difference(run, tampering, words):
    assert any(fill[1] == 700 for fill in fills(run, "random"))
    query(run, tampering)
    result = audit(run)
    assert not result["ok"]
    assert result["difference"].startswith("tick 700: random's fill")
    assert words in result["difference"]


def test_the_audit_checks_snapshots_and_exits_1(cli, run):
    change = "json_set(state, '$.accounts.random.books.cash[0]', 5.0)"
    query(run, f"UPDATE snapshots SET state = {change} WHERE tick = 1000")
    done = cli.run("audit", run)
    assert done.returncode == 1
    assert "tick 1000: the snapshot, accounts, random, books, cash is 5.0" in done.stdout


@pytest.mark.parametrize(
    ("choices", "key"),
    [
        ({"seed": 1}, "seed"),
        ({"costs.fee_bps": 2}, "costs.fee_bps"),
        ({"agents": ["flat"]}, "agents"),
    ],
)
def test_settings_that_contradict_a_run_are_refused(run, choices, key):
    with pytest.raises(InputError, match=f"was started with {key}"):
        backtest(run, choices)


def test_a_run_resumes_with_its_settings_given_again_or_not(run):
    backtest(run, USUAL | {"agents": ["random", "momentum"], "ticks": 1_150})
    assert backtest(run, {"ticks": 1_200}) == backtest(None, USUAL | {"ticks": 1_200})


def write_quotes(path, last_price=101.0, symbol="AAA"):
    prices = [*[100.0, 101.0] * 4, 100.0, last_price, 100.0, 101.0]
    rows = [f"2024-01-02 10:00:{s:02},{symbol},{p - 0.01},{p + 0.01}" for s, p in enumerate(prices)]
    path.write_text("\n".join(["time,symbol,bid,ask", *rows]))
    return {"market.name": str(path), "market.interval": "tick", "agents": ["random"]}


def test_a_run_is_not_resumed_on_a_file_that_has_changed(tmp_path):
    backtest(tmp_path / "run", write_quotes(tmp_path / "quotes.csv") | {"ticks": 9})
    write_quotes(tmp_path / "quotes.csv", last_price=101.25)
    with pytest.raises(InputError, match="no longer gives what"):
        backtest(tmp_path / "run", {"ticks": 11})


def test_a_halt_closes_positions_and_lasts_until_resume(run):
    assert command(run, "halt", "random")
    accounts = backtest(run, {"ticks": 1_110})["agents"]
    assert (accounts["random"]["exposure"], accounts["random"]["refused"]) == (0, {"halted": 10})
    assert not accounts["momentum"]["halted"]
    assert command(run, "resume", None)
    assert (
        backtest(run, {"ticks": 1_120})["agents"]["random"]["fills"] > accounts["random"]["fills"]
    )
    assert audit(run)["ok"]
    with pytest.raises(InputError, match="momentum, random"):
        command(run, "halt", "nobody")


@pytest.mark.parametrize("limit", ["max_loss", "max_costs"])
def test_a_breached_limit_outlasts_a_restart(tmp_path, limit):
    backtest(tmp_path, USUAL | {f"risk.{limit}": 50, "ticks": 200})
    before = read_status(tmp_path)["agents"]["random"]
    after = backtest(tmp_path, {"ticks": 220})["agents"]["random"]
    assert (after["halt_reason"], after["exposure"], after["pnl"]) == (limit, 0, before["pnl"])


def test_old_ticks_expire_and_fills_do_not(run):
    early = fills(run)
    summary = backtest(run, {"ticks": 3_100, "journal.keep_ticks": 1_000})
    assert query(run, "SELECT min(number), max(number) FROM ticks") == [(2_000, 3_100)]
    assert set(early) < set(fills(run))
    assert audit(run)["agents"] == summary["agents"]
    assert audit(run)["ok"]
    query(run, "UPDATE fills SET price = 2 * price WHERE tick = 5")
    assert "fills add up to cash" in audit(run)["difference"]


def test_experience_is_each_accounts_steps_in_order(original):
    steps = list(experience(original[0]))
    assert [obs.tick for obs, _, _ in steps] == [*range(1_100)] * 2
    assert all(np.array_equal(outcome["target"], after.position) for _, outcome, after in steps)
    pnl = sum(outcome["pnl"].sum() for _, outcome, _ in steps[1_100:])
    assert pnl == pytest.approx(original[1]["agents"]["random"]["pnl"])


@pytest.mark.parametrize("market", ["stocks", "hidden-liquidity", "liquidation"])
def test_a_run_as_a_market_gives_the_same_accounts(tmp_path, market):
    first = backtest(tmp_path, {"agents": ["random"], "market.name": market, "ticks": 60})
    assert backtest(None, {"agents": ["random"], "market.name": str(tmp_path)}) == first
    assert audit(tmp_path)["ok"]


@pytest.mark.parametrize("name", ["fills.csv", "fills.parquet"])
def test_exported_fills_add_up_to_the_account(original, tmp_path, name):
    run, summary = original
    export_table(run, tmp_path / name)
    table = (pl.read_csv if name.endswith("csv") else pl.read_parquet)(tmp_path / name)
    own = table.filter(account="random")
    assert len(own) == summary["agents"]["random"]["fills"]
    assert own["fee"].sum() == pytest.approx(summary["agents"]["random"]["fees"])
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_symbol_is_exported_as_text_and_not_as_a_formula(tmp_path):
    backtest(tmp_path / "run", write_quotes(tmp_path / "quotes.csv", symbol="=1+1"))
    export_table(tmp_path / "run", tmp_path / "fills.csv")
    with (tmp_path / "fills.csv").open() as file:
        assert {row["instrument"] for row in csv.DictReader(file)} == {"'=1+1"}


def test_a_run_without_fills_exports_its_header(tmp_path):
    backtest(tmp_path, {"agents": ["flat"], "ticks": 2})
    assert export_table(tmp_path, tmp_path / "fills.csv") == 0
    assert (tmp_path / "fills.csv").read_text().startswith("time,tick,account,instrument,quantity")


def test_a_newer_journal_is_refused_and_left_alone(cli, run):
    query(run, "PRAGMA user_version = 3")
    before = (run / "journal.sqlite").read_bytes()
    assert "Upgrade tickdesk" in cli.refusal("up", "--run", run)
    assert (run / "journal.sqlite").read_bytes() == before


@pytest.mark.parametrize("name", ["journal.sqlite", "agents/random.pt"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cut_journal_or_checkpoint_is_refused_and_left_alone(run, name, kept):
    whole = (run / name).read_bytes()
    (run / name).write_bytes(cut := whole[: int(len(whole) * kept)])
    with pytest.raises(InputError, match="damaged"):
        backtest(run, {"ticks": 1_200})
    assert (run / name).read_bytes() == cut


@given(place=st.floats(0, 1, exclude_max=True), rubbish=st.binary(min_size=1, max_size=64))
def test_damage_anywhere_is_reported_or_changes_no_money(tmp_path_factory, place, rubbish):
    run, data = tmp_path_factory.mktemp("damaged"), (FORMAT_1 / "journal.sqlite").read_bytes()
    start = int(place * len(data))
    (run / "journal.sqlite").write_bytes(data[:start] + rubbish + data[start + len(rubbish) :])
    try:
        result = audit(run)
    except InputError:
        return
    pnls = [account["pnl"] for account in result["agents"].values()]
    assert not result["ok"] or pnls == [a["pnl"] for a in audit(FORMAT_1)["agents"].values()]


def test_a_journal_and_a_checkpoint_of_format_1_are_still_read(tmp_path):
    run = shutil.copytree(FORMAT_1, tmp_path / "run")
    result = audit(run)
    assert (result["ok"], result["ticks"], result["fills"]) == (
        True,
        40,
        query(run, "SELECT count(*) FROM fills")[0][0],
    )
    frozen = {"agents": [str(run / "agents" / "q-learning.pt")], "market.name": "signal"}
    assert backtest(None, frozen | {"ticks": 500})["agents"]["q-learning"]["pnl"] > 0


def test_a_run_stops_before_it_has_filled_the_disk(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(total=10**12, free=10**9 - 1)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="1,000 MB left"):
        patch.setattr(shutil, "disk_usage", lambda _: usage)
        backtest(tmp_path / "run", USUAL | {"ticks": 1_500})
    assert audit(tmp_path / "run")["ticks"] == 999
    assert backtest(tmp_path / "run", {})["ticks"] == 1_500


def test_a_run_on_several_files_resumes_from_another_folder(cli, tmp_path):
    for name in "ab":
        rows = "".join(f"2024-01-{day:02},{100 + day % 3}\n" for day in range(1, 20))
        (tmp_path / f"{name}.csv").write_text("date,close\n" + rows)
    for run, words in enumerate([["a.csv,b.csv"], ["a.csv", "--set", "market.files=b.csv"]]):
        cli.folder, run = tmp_path, tmp_path / f"run-{run}"
        cli.json("backtest", "--agent", "random", "--ticks", 5, "--run", run, "--market", *words)
        cli.folder = run
        assert cli.json("backtest", "--run", ".", "--ticks", 9)["ticks"] == 9


@pytest.mark.parametrize("name", ["prices.csv", "prices.parquet"])
def test_an_export_replaces_an_export_and_nothing_else(original, tmp_path, name):
    (path := tmp_path / name).write_text("date,close\n2024-01-02,5\n")
    with pytest.raises(InputError, match="did not write it"):
        export_table(original[0], path)
    assert path.read_text() == "date,close\n2024-01-02,5\n"
    path.unlink()
    assert export_table(original[0], path) == export_table(original[0], path) > 0


def test_format_1_is_read_without_a_change_and_resumed_as_format_2(tmp_path):
    run = shutil.copytree(FORMAT_1, tmp_path / "run")
    stored, before = (run / "journal.sqlite").read_bytes(), audit(run)
    assert export_table(run, tmp_path / "equity.csv", "equity") == 40 * len(before["agents"])
    assert (run / "journal.sqlite").read_bytes() == stored
    old_fills = query(run, "SELECT tick, account, instrument, quantity, price FROM fills")
    assert backtest(run, {"ticks": 60})["ticks"] == 60
    assert query(run, "PRAGMA user_version") == [(2,)]
    kept = "SELECT tick, account, instrument, quantity, price FROM fills WHERE tick < 40"
    assert query(run, kept) == old_fills
    assert audit(run)["ok"]


def test_a_run_with_makers_resumes_past_a_snapshot_as_if_it_had_never_stopped(tmp_path):
    choices = {"agents": ["join-best", "avellaneda-stoikov"], "market.instruments": 2}
    whole = backtest(tmp_path / "whole", choices | {"ticks": 1_100})
    backtest(tmp_path / "cut", choices | {"ticks": 1_001})
    assert backtest(tmp_path / "cut", {"ticks": 1_100}) == whole
    assert fills(tmp_path / "cut") == fills(tmp_path / "whole")
    assert audit(tmp_path / "cut")["ok"]
    reasons = query(tmp_path / "cut", "SELECT DISTINCT reason FROM fills")
    assert sorted(reasons) == [("queue",), ("trade-through",)]
    replayed = backtest(None, {"agents": choices["agents"], "market.name": str(tmp_path / "cut")})
    assert replayed == whole


def test_a_portfolio_resumes_audits_and_replays(tmp_path):
    choices = {"agents": ["equal-weight", "buy-and-hold"], "costs.borrow_bps": 50}
    whole = backtest(None, choices | {"market.name": toy("Universe")})
    backtest(tmp_path, choices | {"market.name": toy("Universe"), "ticks": 77})
    assert backtest(tmp_path, {"ticks": 200}) == whole
    assert audit(tmp_path)["ok"]
    assert backtest(None, {"agents": choices["agents"], "market.name": str(tmp_path)}) == whole
