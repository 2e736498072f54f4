# Each target sets up what it needs: a virtual environment in .venv, and the extension module.
PYTHON ?= python3
VENV ?= .venv
BUILD ?= build/release
SANITIZE :=
BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)
# Lets ccache, if there is one, serve every clone and the wheel.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1
export CXX := $(if $(filter default,$(origin CXX)),c++,$(CXX))

.PHONY: demo test lint format bench sweep fuzz soak asan tsan tpu build wheel clean

demo: build
	$(BIN)/python examples/train_gpt.py

test: build $(VENV)/.test
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.lint $(VENV)/.test
	$(BIN)/python tools/lint.py

format: $(VENV)/.lint
	$(BIN)/python tools/lint.py --fix

bench: build $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

sweep: build $(VENV)/.test
	$(BIN)/python -m tests.opinfo $(ARGS)

fuzz: build $(VENV)/.test
	$(BIN)/python -m tests.fuzz $(ARGS)

soak: build
	$(BIN)/python -m tests.soak $(ARGS)

asan: SANITIZE := address,undefined
tsan: SANITIZE := thread
asan tsan: $(VENV)/.test
	$(MAKE) build BUILD=build/$@ SANITIZE=$(SANITIZE)
	$(BIN)/python tools/sanitizers/run.py $@ $(ARGS)

tpu: build $(VENV)/.tpu
	$(BIN)/python tools/compile_for_tpu.py

build: $(VENV)/.build
	$(BIN)/cmake -S . -B $(BUILD) -G Ninja -DPython_EXECUTABLE=$(abspath $(BIN))/python -DSANITIZE=$(SANITIZE) --log-level=WARNING
	$(BIN)/cmake --build $(BUILD) --parallel $$(nproc)

wheel: $(VENV)/.build
	$(BIN)/python -m pip wheel --no-build-isolation --no-deps --config-settings build-dir=build/wheel --wheel-dir dist .

# CMake puts the module into torch_xla/, so the editable install only has to point there.
$(VENV)/.build: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet scikit-build-core cmake ninja
	$(BIN)/pip install --quiet --no-build-isolation --config-settings wheel.cmake=false --editable '.[demo]'
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench $(VENV)/.tpu: $(VENV)/.%: $(VENV)/.build
	$(BIN)/pip install --quiet --no-build-isolation --config-settings wheel.cmake=false --editable '.[$*]'
	touch $@

clean:
	rm -rf build dist torch_xla/*.so
