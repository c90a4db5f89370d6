PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

QUESTION ?= How long is the refund window?
DOCS ?= knowledge_base
DATA ?= data

.PHONY: demo ui test test-clients lint bench bench-quick faults

demo: $(VENV)/.base
	$(BIN)/memory-rag ask "$(QUESTION)" --docs "$(DOCS)"

ui: $(VENV)/.ui
	$(BIN)/memory-rag ingest "$(DOCS)"
	$(BIN)/memory-rag serve --open $(ARGS)

test: $(VENV)/.test
	$(BIN)/pytest -n auto --maxprocesses 4 $(ARGS)

# It needs Node.js, and downloads about 700 MB.
test-clients: $(VENV)/.test
	npm install --prefix tests/clients --no-package-lock --no-audit --no-fund --no-update-notifier --loglevel error
	MEMORY_RAG_TEST_CLIENTS=required $(BIN)/pytest tests/clients $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# docs/benchmarks.md says what DATA holds.
bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks.quality --data "$(DATA)" $(ARGS)
	$(BIN)/python -m benchmarks.speed --data "$(DATA)" $(ARGS)

bench-quick:
	$(MAKE) bench ARGS=--quick

faults: $(VENV)/.base
	$(BIN)/python -m benchmarks.faults $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.ui: EXTRAS = [serve]
$(VENV)/.test: EXTRAS = [test]
$(VENV)/.lint: EXTRAS = [test,lint]
$(VENV)/.bench: EXTRAS = [sentence-transformers]
$(VENV)/.base $(VENV)/.ui $(VENV)/.test $(VENV)/.lint $(VENV)/.bench: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(EXTRAS)"
	@touch $@
