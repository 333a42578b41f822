"""What `up` and `replay` share: a supervised desk, with its accounts live in the terminal."""

import asyncio
import multiprocessing
import os
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import structlog
import typer

from ..research.accounts import account_notes, accounts_table
from ..services.bus.address import BrokerAddress
from ..services.bus.naming import name_desk
from ..services.supervisor.observability import Observability
from ..services.supervisor.service import ServiceFailedError, Supervisor
from ..simulator.journal.control import read_status
from ..simulator.journal.database import Journal
from ..simulator.journal.folder import (
    DESK_LOCK,
    JOURNAL_FILE,
    RunFolder,
    checkpoint_path,
    fresh_run,
    has_journal,
    hold,
    how_to_go_on,
)
from ..simulator.journal.resuming import is_over
from ..simulator.journal.same_market import check_market
from ..simulator.markets import is_growing
from ..simulator.markets.feed import Feed
from ..simulator.settings import Settings
from ..simulator.support.errors import InputError
from ..simulator.support.tables import table_text
from .accounts import print_accounts
from .output import notice, progress_lines
from .show import show_run
from .trading import compile_kernels, run_settings


def launch(
    run: Path | None,
    choices: dict[str, Any],
    broker: str | None,
    desk: str | None,
    port: int | None,
    *,
    grafana: bool,
    as_json: bool,
) -> None:
    """Run a desk to its end, or until it is stopped, and print its accounts."""
    address = BrokerAddress.parse(broker, desk) if broker else None
    # The supervisor speaks in sentences, and its children's logs go to the run's folder.
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    made = run is None or not os.path.exists(run)
    run = run or fresh_run()
    # What a start that comes to nothing removes again.
    litter = [run] if made else [] if os.path.exists(run / "feed") else [run / "feed"]
    with hold(run, DESK_LOCK):
        folder, resumed, finished = RunFolder(run), has_journal(run), False
        try:
            if settings := _settings_from_helper(run, choices):
                address = address and asyncio.run(name_desk(address, desk))
                finished, port = _supervise(folder, settings, address, port, grafana)
            else:
                finished = True
        except KeyboardInterrupt:
            pass
        except InputError:
            if not resumed:
                _discard_if_unused(run, litter)
            raise
        if not has_journal(run := folder.path):
            _discard_if_unused(run, litter)
            notice("Stopped before the first tick.")
            return print_accounts({"ticks": 0, "agents": {}}, as_json) if as_json else None
    notice(f"The run is in {run}." if finished else f"Stopped. {how_to_go_on(run)}")
    print_accounts(read_status(run), as_json)
    if finished and not as_json and all(map(os.isatty, (0, 1, 2))):
        show_run(run, port)


def _supervise(
    folder: RunFolder,
    settings: Settings,
    address: BrokerAddress | None,
    port: int | None,
    grafana: bool,
) -> tuple[bool, int]:
    """Return whether the run has reached its end, and the port that its page had."""
    with _terminal() as (tell, show), ExitStack() as stack:

        def listening(page_port: int) -> None:
            if grafana and settings.desk.grafana:
                stack.callback(_start_grafana(Observability(folder.path, page_port), tell))

        supervisor = Supervisor(
            folder, settings, address, port, tell=tell, show=show, listening=listening
        )
        try:
            return asyncio.run(supervisor.run()), supervisor.page_port
        except ServiceFailedError as error:
            tell(f"tickdesk: {error}")
            raise typer.Exit(1) from None


def _settings_from_helper(run: Path, choices: dict[str, Any]) -> Settings | None:
    """Return None for a run that is over.

    The checks read data and checkpoints, which starts threads and loads users' code. The
    supervisor must be free of both, since its processes are forked from it.
    """
    answers, answer = multiprocessing.Pipe(duplex=False)

    def check() -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        try:
            answer.send(_checked_settings(run, choices))
        except InputError as error:
            answer.send(error)

    helper = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    helper.start()
    answer.close()
    result = answers.recv()
    helper.join()
    if isinstance(result, InputError):
        raise result
    return result


def _checked_settings(run: Path, choices: dict[str, Any]) -> Settings | None:
    settings = run_settings(run, choices)
    if has_journal(run) and not is_growing(settings):
        with Journal(run) as journal:
            check_market(journal, Feed(settings))
    if is_over(run, settings):
        return None
    compile_kernels()
    return settings


def _start_grafana(watchers: Observability, tell: Callable[[str], None]) -> Callable[[], None]:

    def start() -> None:
        if line := watchers.start():
            tell(line)

    threading.Thread(target=start, daemon=True).start()
    return watchers.stop


def _discard_if_unused(run: Path, litter: list[Path]) -> None:
    """A start that was refused must not leave a run that contradicts the corrected command."""
    with suppress(InputError, OSError):
        if has_journal(run):
            with Journal(run) as journal:
                if journal.last_tick:
                    return
                accounts = journal.accounts
            for name in accounts:
                checkpoint_path(run, name).unlink(missing_ok=True)
            (run / JOURNAL_FILE).unlink()
        for folder in litter:
            shutil.rmtree(folder)


@contextmanager
def _terminal() -> Iterator[tuple[Callable[[str], None], Callable[[dict[str, Any]], None]]]:
    """Yield a way to tell a line, and a way to show execution's figures."""

    def tell(line: str) -> None:
        # A terminal that has gone must not keep the desk from saving its agents.
        with suppress(OSError):
            notice(line)

    if not sys.stderr.isatty():
        report = progress_lines("Trading")

        def log(figures: dict[str, Any]) -> None:
            if figures["progress"]:
                with suppress(OSError):
                    report(figures["progress"])

        yield tell, log
        return
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.text import Text

    with Live(console=Console(stderr=True), auto_refresh=False, transient=True) as live:

        def show(figures: dict[str, Any]) -> None:
            tick, progress = figures["tick"], figures["progress"]
            heading = Text(f"\nTick {tick:,}")
            bar = [] if progress is None else [ProgressBar(1.0, progress, width=40), Text()]
            accounts = figures["accounts"]
            lines = table_text(*accounts_table(accounts), live.console.width)
            notes = map(Text, account_notes(accounts))
            live.update(Group(heading, *bar, Text(lines), *notes), refresh=True)

        yield tell, show
