"""Runs and checkpoints of all ten learners, which fixtures/released/make.py had 0.1.0 write."""

import json
import shutil

import pytest
from conftest import ROOT
from pytest import approx

import tickdesk as td
from tickdesk.agents.built_in import LEARNERS
from tickdesk.simulator.journal.audit import audit

ON_FILE = {"market.features": "hint", "costs.half_spread": 0.01, "evaluation.in_sample": True}
OLD_DEFAULTS = {"risk.sizing": "fixed", "costs.fee_bps": 0.5}


@pytest.fixture
def expected(tmp_path, monkeypatch):
    shutil.unpack_archive(ROOT / "tests" / "fixtures" / "released" / "project.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    runs = json.loads((tmp_path / "expected.json").read_text())
    return {
        run: {name: approx(values, rel=1e-5) for name, values in accounts.items()}
        for run, accounts in runs.items()
    }


def figures(result):
    rows = result.accounts.select("account", "pnl", "turnover", "fills").rows()
    return {name: values for name, *values in rows}


def checkpoints(run):
    return [f"{run}/agents/{name}.pt" for name in LEARNERS]


@pytest.mark.parametrize("run", ["signal", "file"])
def test_a_run_of_learners_opens_audits_and_resumes(expected, run, tmp_path):
    before = td.open_run(run)
    assert figures(before) == expected[run]
    assert audit(tmp_path / run, lambda *_: None)["ok"]
    fills = before.fills
    after = td.backtest(run=run, ticks=before.ticks + 10, settings={"desk.clock": "lockstep"})
    assert after.ticks == before.ticks + 10
    assert after.fills.head(len(fills)).equals(fills)
    assert len(after.fills) > len(fills)
    assert not any(one["refused"] for one in after.summary["agents"].values())
    assert audit(tmp_path / run, lambda *_: None)["ok"]


def test_frozen_checkpoints_act_as_they_did_and_so_does_their_resumed_run(expected):
    fresh = td.backtest(checkpoints("signal"), ticks=60, seed=1)
    # Its first 30 ticks are those of 0.1.0, whose continuous targets were summed in another order.
    resumed = figures(td.backtest(run="frozen", ticks=60))
    assert figures(fresh) == {name: approx(values, rel=1e-6) for name, values in resumed.items()}
    assert figures(fresh) == expected["signal, frozen"]
    assert fresh.accounts["fills"].min() > 0


def test_checkpoints_of_a_file_act_as_they_did(expected):
    agents, settings = [*checkpoints("file"), "trained.pt"], ON_FILE | OLD_DEFAULTS
    assert figures(td.backtest(agents, "prices.csv", settings=settings)) == expected["file, frozen"]


def test_an_old_checkpoint_brings_its_fixed_size(expected):
    result = td.backtest("trained.pt", settings={"evaluation.in_sample": True})
    assert figures(result)["trained"] == expected["file, frozen"]["trained"]
