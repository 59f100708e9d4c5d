PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-quick lint dashboards dist

demo: .venv/installed
	@$(BIN)/granulo demo

test: .venv/installed-dev
	$(BIN)/pytest

test-quick: .venv/installed-dev
	$(BIN)/pytest -m 'not kafka and not slow'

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
