PYTHON ?= python3
# Without bytecode, every command and test would compile the source again.
unexport PYTHONDONTWRITEBYTECODE
BIN := .venv/bin
CORPUS ?= corpus
FUZZ_SECONDS ?= 120
LLAMA_SERVER ?= llama-server
PEERS ?= .venv/peers

.PHONY: notebooks demo test test-slow test-clients test-lowest real-model fuzz lint gate baseline benchmark peers reference figures savers search

demo: .venv/.installed
	$(BIN)/simulate --strategy default corpus/

test: .venv/.installed
	$(BIN)/pytest -n auto

test-slow: .venv/.installed
	$(BIN)/pytest -n auto --dist worksteal -m slow

fuzz: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[fuzz]"
	PYTHONPATH=tests $(BIN)/python -m fuzz .venv/fuzz --seconds $(FUZZ_SECONDS)
	PYTHONPATH=tests $(BIN)/python -m fuzz .venv/fuzz --seconds $(FUZZ_SECONDS) --stored
	! ls .venv/fuzz/findings | grep .

test-clients: .venv/.installed
	$(BIN)/python tests/clients/harness/launch.py

real-model: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[real-model]"
	$(BIN)/python -m benchmarks.real_model --server $(LLAMA_SERVER)

test-lowest:
	PYTHON=$(PYTHON) .ci/lowest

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

benchmark: .venv/.installed
	$(BIN)/python -m benchmarks $(CORPUS) --peers $(PEERS)

reference: .venv/.installed
	$(BIN)/python -m benchmarks.manual

figures: .venv/.installed
	$(BIN)/python -m benchmarks.manual $(or $(SESSIONS),$(error Give SESSIONS=FOLDER)) --peers $(PEERS)

savers:
	$(PYTHON) -m venv $(PEERS)/savers
	$(PEERS)/savers/bin/pip install --quiet . "headroom-ai[code]==0.42.0" onnxruntime strands-agents==1.72.0 llmlingua==0.2.2
	$(PEERS)/savers/bin/hf download microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank
	$(PEERS)/savers/bin/python -m benchmarks.savers $(or $(SESSIONS),$(error Give SESSIONS=FOLDER))

search: .venv/.installed
	$(BIN)/python -m benchmarks.search $(or $(SESSIONS),$(error Give SESSIONS=FOLDER))

peers:
	$(PYTHON) -m venv $(PEERS)/venv
	$(PEERS)/venv/bin/pip install --quiet kvleak==0.12.0 replay-doctor==0.9.0
	npm install --prefix $(PEERS) --ignore-scripts ccusage@20.0.24

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
