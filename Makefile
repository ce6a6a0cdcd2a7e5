PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(shell find native -type f)

.PHONY: demo test lint bench

demo: $(VENV)/.plain
	$(BIN)/noctule demo

test: lint
	$(BIN)/pytest -q

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/run_all.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q 'pip>=25.1'

$(VENV)/.plain: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.dev: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install -q -e '.[all]' --group dev
	touch $@

$(VENV)/.bench: $(VENV)/.dev
	$(BIN)/pip install -q --group bench
	touch $@
