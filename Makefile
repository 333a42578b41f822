PYTHON ?= python3
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
CORE := simulator agents
export TORCH_INDEX

.DEFAULT_GOAL := help
.PHONY: help up install install-dev test test-slow lint bench scoreboard

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

up: install ## Run the desk. ARGS="..." goes to `tickdesk up`
	@exec $(BIN)/tickdesk up $(ARGS)

install: .venv/.compiled ## Install into .venv

install-dev: .venv/.dev install ## Install the test tools and Ray as well

test: install-dev ## Run the tests
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: install-dev ## Run the tests that train for long, or kill whole desks
	$(PYTEST) -m slow $(ARGS)

lint: install-dev ## Run ruff on all code, and pyright on the source
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

bench: install-dev ## Measure speed beside the peers, into docs/benchmarks.md
	$(BIN)/python -m benchmarks.speed $(ARGS)

scoreboard: install-dev ## Train every learner on every reference market, into docs/agents.md
	$(BIN)/python -m benchmarks.scoreboard build/scoreboard.jsonl
	rm build/scoreboard.jsonl

# PyTorch's default build for Linux brings gigabytes of CUDA, so its CPU index is tried first.
.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "tickdesk needs Python 3.11 or later. Name one: make PYTHON=python3.12" >&2; exit 2; }
	@$(PYTHON) -c 'import platform, sys; sys.exit((sys.platform, platform.machine()) == ("darwin", "x86_64"))' || \
		{ echo "PyTorch has no build for Intel Macs. Use make stack, or an arm64 Python on Apple silicon." >&2; exit 2; }
	@echo "Installing into .venv, which takes a few minutes the first time."
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@[ "$$(uname)" != Linux ] || \
		$(PIP) --no-deps --retries 0 --timeout 5 --index-url $(TORCH_INDEX) torch 2>/dev/null || \
		echo "PyTorch's CPU index is out of reach: taking pip's usual build."
	@$(PIP) --editable .
	@touch $@

.venv/.dev: .venv/.installed
	@echo "Installing the test tools and Ray."
	@$(PIP) --editable '.[dev]'
	@touch $@

.venv/.compiled: .venv/.installed $(shell find $(CORE) -name '*.py')
	@echo "Compiling the kernels, once."
	@$(BIN)/tickdesk backtest --ticks 20 --set rehearsal.steps=40000 >$@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@

include deploy/stack.mk
