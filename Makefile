PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(shell find native -type f)
# Every core takes tests, in runs of neighbours, which share their trained models.
WORKERS ?= logical
PYTEST := pytest -q -rfEs --numprocesses $(WORKERS) --maxprocesses 8 --dist worksteal
# Where Python is told to write no bytecode, each of the many processes would compile the sources afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-kit test-oldest test-tensorrt lint bench sanitize fuzz

demo: $(VENV)/.plain
	$(BIN)/noctule demo

test: lint
	$(BIN)/$(PYTEST)

# A kit for each JetPack, installed into an emulated aarch64 Python. Needs qemu-user and micromamba.
test-kit: $(VENV)/.dev build/aarch64/jetpack-6/bin/emulated build/aarch64/jetpack-7/bin/emulated
	$(BIN)/pytest -q tests/arm/opt_in_kit.py

JETPACK_6 := python=3.10 sysroot_linux-aarch64=2.34
JETPACK_7 := python=3.12 sysroot_linux-aarch64=2.39
build/aarch64/jetpack-%/bin/emulated: tests/arm/emulated
	CONDA_OVERRIDE_GLIBC=2.39 micromamba create -qy -p "$(CURDIR)/build/aarch64/jetpack-$*" \
		--platform linux-aarch64 --override-channels -c conda-forge $(JETPACK_$*)
	cp $< $@

# The oldest Python and NumPy that are supported. Tests that need torch or a browser are left out.
OLDEST_PYTHON ?= python3.10
test-oldest:
	$(OLDEST_PYTHON) -m venv build/oldest
	build/oldest/bin/pip install -q 'pip>=25.1'
	build/oldest/bin/pip install -q -e '.[hdf5,mavlink,onnx,plots]' --group test 'numpy==1.24.*'
	build/oldest/bin/$(PYTEST) --ignore tests/export/pulseformer --ignore tests/engines/test_contract.py \
		--ignore tests/ground/report/test_page.py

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

# The tests of all C code, under ASan and UBSan. Python itself never frees some memory, so leaks are not checked.
C_TESTS := tests/live tests/sim/replay tests/fuzz tests/bundle tests/tracking tests/engines/test_frontend.py \
	tests/files/test_writing.py
SANITIZERS := -g -O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
SANITIZED := ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 PYTHONMALLOC=malloc

sanitize: instrumented-sanitize
	$(SANITIZED) LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		build/sanitize/bin/python -m pytest -q --capture=sys $(C_TESTS)

# Needs clang. Findings go to tests/fuzz/findings.
FUZZ_TARGETS ?= stream capture bundle downlink tracker
FUZZ_SECONDS ?= 600

fuzz: instrumented-fuzz
	$(BIN)/pip install -q --group fuzz
	set -e; runtime=$$($(BIN)/python -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so; \
	for target in $(FUZZ_TARGETS); do \
		echo "== $$target"; $(SANITIZED) LD_PRELOAD=$$runtime build/fuzz/bin/python tests/fuzz/run.py $$target $(FUZZ_SECONDS); \
	done

# An environment with its own build of Noctule, and the usual one's libraries. Atheris cannot trace an editable install.
instrumented-sanitize: COMPILER := CC=gcc CFLAGS='$(SANITIZERS)'
instrumented-fuzz: COMPILER := CC=clang CFLAGS='$(SANITIZERS) -fsanitize=fuzzer-no-link'
instrumented-%: $(VENV)/.dev
	$(BIN)/python -m venv --clear --without-pip build/$*
	$(COMPILER) $(BIN)/pip --python build/$*/bin/python install -q --no-deps -Ccmake.build-type=Debug .
	$(BIN)/python -c 'import sys; print(*(path for path in sys.path if path.endswith("site-packages")), sep="\n")' \
		> $$(echo build/$*/lib/*/site-packages)/libraries.pth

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
