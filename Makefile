PYTHON ?= python3
BIN := .venv/bin

.PHONY: notebooks demo test test-slow lint gate baseline

demo: .venv/.installed
	$(BIN)/simulate --strategy default corpus/

test: .venv/.installed
	$(BIN)/pytest -n auto

test-slow: .venv/.installed
	$(BIN)/pytest -m slow

notebooks: .venv/.installed
	$(BIN)/python notebooks/refresh.py

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gate: .venv/.installed
	$(BIN)/simulate gate --baseline .ci/baseline.json

baseline: .venv/.installed
	$(BIN)/simulate gate --baseline .ci/baseline.json --update

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
