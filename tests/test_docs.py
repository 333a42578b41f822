"""The README's and the tutorial's commands run, at small sizes, and the pages hold together."""

import re
import runpy
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
from conftest import ROOT
from desk_harness import Process

from tickdesk.simulator.journal.control import read_status
from tickdesk.simulator.journal.folder import has_journal

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BRIEF_DESK = "--set rehearsal.steps=20000 --port 0"
SMALL = {
    "train": "--steps 30000",
    "evaluate": "--steps 30000 --seeds 1 --ticks 400",
    "sweep": "--steps 30000 --seeds 1 --ticks 200 --workers 1",
    "replay": BRIEF_DESK,
}


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]


def smaller(words):
    if "--ticks" in words:
        place = words.index("--ticks") + 1
        words[place] = int(words[place]) // 20
    elif words[0] == "replay":
        words += ["--ticks", 50]
    return words + SMALL.get(words[0], "").split()


def has_traded(folder, name):
    runs = [run for run in folder.glob("runs/*") if has_journal(run)]
    return any(read_status(run)["agents"].get(name, {}).get("fills") for run in runs)


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_commands_run(page, cli):
    with ExitStack() as running:
        for program, *words in commands(page):
            if [program, *words] == ["make", "up"]:
                desk = running.enter_context(Process(cli.folder, "up", *BRIEF_DESK.split()))
                desk.until(lambda: has_traded(cli.folder, "momentum"))
            elif program != "tickdesk":
                # This very test, and what puts the command on the path.
                assert [program, *words] in (["make", "test"], ["source", ".venv/bin/activate"])
            elif words[0] == "join":
                guest = running.enter_context(Process(cli.folder, *words))
                guest.until(lambda: has_traded(cli.folder, "mine"))
                guest.stop(signal.SIGINT), desk.stop(signal.SIGINT)
            else:
                done = cli.run(*smaller(words))
                assert done.returncode == 0, (words, done.stderr)
                assert done.stdout


@pytest.mark.parametrize("page", ["docs/python.md", "docs/portfolios.md"])
def test_the_python_runs(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join(blocks))
    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, check=True)


def test_the_settings_page_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "settings.py"))["page"]()
    assert page == (ROOT / "docs" / "settings.md").read_text()
    assert "| None |" not in page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
