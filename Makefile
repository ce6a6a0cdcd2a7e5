PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(shell find native -type f)

.PHONY: demo test test-tensorrt lint bench

demo: $(VENV)/.plain
	$(BIN)/noctule demo

test: lint
	$(BIN)/pytest -q

# Opt-in: this downloads TensorRT-RTX, whose licence bars some uses (docs/pulseformer.md).
test-tensorrt: $(VENV)/.dev build/tensorrt
	PYTHONPATH=tests/engines/rtx:build/tensorrt $(BIN)/pytest -q -rs tests/engines/opt_in_tensorrt.py tests/engines/test_contract.py

build/tensorrt: | $(VENV)/.dev
	$(BIN)/pip install -q --target $@ tensorrt-rtx-cu13-libs tensorrt-rtx-cu13-bindings \
		$$(nvidia-smi -L >/dev/null 2>&1 && echo pycuda)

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
