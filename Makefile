PYTHON ?= python3
VENV ?= .venv
DATA ?= ../shared/data
BIN := $(VENV)/bin

.PHONY: demo test lint model bench

demo: $(VENV)/.run
	$(BIN)/flowweir demo

test: $(VENV)/.dev
	$(BIN)/pytest -n auto

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

model: $(VENV)/.dev
	$(BIN)/python -m flowweir.training.shipped $(DATA)

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks.daemon
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.scale_out
	$(BIN)/python -m benchmarks.interfaces
	$(BIN)/python -m benchmarks.learners $(DATA)
	$(BIN)/python -m benchmarks.fidelity $(DATA)
	$(BIN)/python -m benchmarks.formats $(DATA)
	$(BIN)/python -m benchmarks.detection $(DATA)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.run
