PYTHON ?= python3
BIN := .venv/bin
WARM_UP := >/dev/null 2>&1 $(BIN)/granulo backtest synthetic:sea --limit 200

.PHONY: demo test test-quick kernels lint dashboards dist

demo: .venv/installed
	@$(BIN)/granulo demo

test: kernels
	$(BIN)/pytest -m 'not kafka' --numprocesses 2 --dist worksteal
	$(BIN)/pytest -m kafka --numprocesses 2 --dist loadfile

test-quick: kernels
	$(BIN)/pytest -m 'not kafka and not slow' --numprocesses 2

# Compiled once, on two cores, where each test process would otherwise compile them all.
kernels: .venv/installed-dev
	$(WARM_UP) --model egnn --model cfmm --model ecfmm & $(WARM_UP) && wait $$!
	$(BIN)/granulo compile

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

dashboards: .venv/installed-dev
	$(BIN)/python -m grafana.generate

dist: .venv/installed-dev
	$(BIN)/python -m build

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Granulo needs Python 3.11 or later: try make PYTHON=python3.12")'
	@echo "Installing Granulo into .venv ..." >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
