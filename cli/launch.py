"""What `up` and `replay` share: a supervised desk, with its accounts live in the terminal."""

import asyncio
import multiprocessing
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import structlog
import typer

from ..services.bus.address import BrokerAddress
from ..services.process import quieten_libraries
from ..services.supervisor.observability import Observability
from ..services.supervisor.service import ServiceFailedError, Supervisor, own_desk
from ..simulator.journal.folder import (
    DESK_LOCK,
    JOURNAL_FILE,
    checkpoint_path,
    fresh_run,
    has_journal,
    hold,
    how_to_go_on,
)
from ..simulator.settings import Settings
from ..simulator.support.errors import InputError
from .accounts import account_notes, accounts_table
from .output import notice, progress_lines, table_text


def launch(
    run: Path | None,
    choices: dict[str, Any],
    broker: str | None,
    desk: str | None,
    port: int | None,
    *,
    grafana: bool,
) -> dict[str, Any]:
    """Run a desk to its end, or until it is stopped, and return its status."""
    address = own_desk(BrokerAddress.parse(broker, desk), desk) if broker else None
    # The supervisor speaks in sentences, and its children's logs go to the run's folder.
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    quieten_libraries()
    ours = run is None or not run.exists()
    run = run or fresh_run()
    with hold(run, DESK_LOCK), ExitStack() as stack:
        resumed = has_journal(run)
        try:
            settings = _settings_from_helper(run, choices)
            if settings is None:
                return _status(run)
            tell, show = stack.enter_context(_terminal())

            def listening(page_port: int) -> None:
                if grafana and settings.desk.grafana:
                    stack.callback(_start_grafana(Observability(run, page_port), tell))

            supervisor = Supervisor(
                run, settings, address, port, tell=tell, show=show, listening=listening
            )
            finished = asyncio.run(supervisor.run())
        except InputError:
            if not resumed:
                _discard_if_unused(run, whole=ours)
            raise
        except ServiceFailedError as error:
            notice(f"tickdesk: {error}")
            raise typer.Exit(1) from None
    if not has_journal(run):
        return {"ticks": 0, "agents": {}}
    notice(f"The run is in {run}." if finished else f"Stopped. {how_to_go_on(run)}")
    return _status(run)


def _status(run: Path) -> dict[str, Any]:
    from ..simulator.journal.control import read_status

    return read_status(run)


def _settings_from_helper(run: Path, choices: dict[str, Any]) -> Settings | None:
    """Return None for a run that is over.

    Checking agents loads the compiler, which the supervisor need not carry for days.
    """
    answers, answer = multiprocessing.Pipe(duplex=False)

    def check() -> None:
        with suppress(KeyboardInterrupt):
            from ..simulator.journal.resuming import is_over
            from .trading import compile_kernels, run_settings

            try:
                settings = run_settings(run, choices)
                if is_over(run, settings):
                    return answer.send(None)
                compile_kernels()
                answer.send(settings)
            except InputError as error:
                answer.send(error)

    helper = multiprocessing.get_context("fork").Process(target=check)
    helper.start()
    answer.close()
    result = answers.recv()
    helper.join()
    if isinstance(result, InputError):
        raise result
    return result


def _start_grafana(watchers: Observability, tell: Callable[[str], None]) -> Callable[[], None]:

    def start() -> None:
        if line := watchers.start():
            tell(line)

    threading.Thread(target=start, daemon=True).start()
    return watchers.stop


def _discard_if_unused(run: Path, *, whole: bool) -> None:
    """A start that was refused must not leave a run that contradicts the corrected command."""
    from ..simulator.journal.database import Journal

    with suppress(InputError, OSError):
        if has_journal(run):
            with Journal(run) as journal:
                if journal.last_tick:
                    return
                accounts = journal.accounts
            for name in accounts:
                checkpoint_path(run, name).unlink(missing_ok=True)
            (run / JOURNAL_FILE).unlink()
        if whole:
            shutil.rmtree(run)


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
