PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := runs/demo

.PHONY: demo test test-all lint gpu-check

demo: $(VENV)/.core
	$(BIN)/python -m glhg_jax.train --config=configs/demo.py --workdir=$(DEMO)
	$(BIN)/python -m glhg_jax.generate --workdir=$(DEMO) --input=glhg_jax/data/sample/new_conversations.jsonl

test: lint
	$(BIN)/python -m pytest --numprocesses=2 --dist=worksteal -m "not slow"

test-all: lint
	$(BIN)/python -m pytest --numprocesses=2 --dist=worksteal

# In the Python at hand, which has the accelerator's JAX.
gpu-check:
	python3 benchmarks/gpu_check.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	touch $@ $(VENV)/.core
