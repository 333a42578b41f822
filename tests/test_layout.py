"""Imports point one way, and a process loads only what it uses."""

import ast
import subprocess
import sys
from importlib.util import resolve_name

import pytest
from conftest import ROOT

MAY_IMPORT = {
    "simulator": set(),
    "agents": {"simulator"},
    "research": {"simulator", "agents"},
    "services": {"simulator", "agents"},
    "cli": {"simulator", "agents", "research", "services"},
}


def imports_of(folder):
    for path in (ROOT / folder).rglob("*.py"):
        package = ".".join(["tickdesk", *path.relative_to(ROOT).parent.parts])
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_one_way(folder):
    used = {name.split(".")[1] for name in imports_of(folder) if name.startswith("tickdesk.")}
    assert used - {folder} == MAY_IMPORT[folder]


def test_the_simulator_has_no_event_loop_bus_or_torch():
    libraries = {name.split(".")[0] for name in imports_of("simulator")}
    assert "numba" in libraries
    assert libraries.isdisjoint({"asyncio", "paho", "torch"})


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        ("-m tickdesk.cli.main --help", {"torch", "numpy", "pydantic"}),
        ("-m tickdesk.cli.main train q-learning --steps 9000", {"torch", "polars"}),
        ("-c __import__('tickdesk.services.market')", {"torch", "polars"}),
    ],
)
def test_a_process_loads_only_what_it_uses(words, unwanted, tmp_path):
    command = [sys.executable, "-X", "importtime", *words.split()]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "tickdesk" in loaded
    assert loaded.isdisjoint(unwanted)
