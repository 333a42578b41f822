"""Stops the desks that run from this folder's runs/, and waits for them."""

import os
import signal
import sys
import time
from contextlib import suppress

from tickdesk.simulator.journal.folder import RUNS, is_running, running_supervisor

WAIT_SECONDS = 90

desks = {run: pid for run in RUNS.glob("*") if (pid := running_supervisor(run))}
for pid in desks.values():
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)
deadline = time.monotonic() + WAIT_SECONDS
for run, pid in desks.items():
    while is_running(run):
        if time.monotonic() > deadline:
            sys.exit(f"The desk on {run} has not stopped. Its supervisor is process {pid}.")
        time.sleep(0.1)
    print(f"Stopped the desk on {run}.")
