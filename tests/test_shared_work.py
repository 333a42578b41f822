"""Calls that are shared with helper processes."""

import os
import time
from functools import partial

import psutil
import pytest

from tickdesk.research import shared_work
from tickdesk.research.shared_work import SharedWork


@pytest.fixture(autouse=True)
def no_delay(monkeypatch):
    monkeypatch.setattr(shared_work, "DELAY_SECONDS", 0)


def claimant(folder):
    """Wait for a helper to claim the first call, and return its process."""
    deadline = time.monotonic() + 120
    while not (folder / "0.claim").is_symlink():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return psutil.Process(int(os.readlink(folder / "0.claim")))


def test_a_helper_gives_the_results_of_what_it_claims(tmp_path):
    with SharedWork([os.getpid, partial(pow, 2, 5)], tmp_path, 2) as work:
        helper = claimant(tmp_path)
        assert (work.result(0), work.result(1)) == (helper.pid, 32)


def test_what_a_helper_fails_at_is_done_here_and_raises_here(tmp_path):
    with SharedWork([partial(int, "x"), os.getpid], tmp_path, 2) as work:
        claimant(tmp_path)
        assert work.result(1) == os.getpid()
        with pytest.raises(ValueError, match="invalid literal"):
            work.result(0)


def test_leaving_ends_a_helper_in_the_middle_of_a_call(tmp_path):
    with SharedWork([partial(time.sleep, 600), os.getpid], tmp_path, 2):
        helper = claimant(tmp_path)
    assert not helper.is_running()
