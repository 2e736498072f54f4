# Each target sets up what it needs: a virtual environment in .venv, and the extension module.
PYTHON ?= python3
# Another version of PyTorch gets an environment and a build folder of its own.
TORCH ?= 2.13.0
SUFFIX := $(addprefix -,$(filter-out 2.13.0,$(TORCH)))
VENV ?= .venv$(SUFFIX)
BUILD ?= build/release$(SUFFIX)
WHEEL_FOR ?= 2.11.0 2.12.0 2.13.0 2.14.1
SANITIZE :=
BIN := $(VENV)/bin
USERS_PATH := $(PATH)
export PATH := $(abspath $(BIN)):$(PATH)
# Lets ccache, if there is one, serve every clone and the wheel.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1
export CXX := $(if $(filter default,$(origin CXX)),c++,$(CXX))

.PHONY: demo test lint format bench sweep fuzz soak asan tsan cuda tpu gpu-check build wheel clean

demo: build
	$(BIN)/python examples/train_gpt.py

test: build $(VENV)/.test
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.lint $(VENV)/.test
	$(BIN)/python -m tools.lint

format: $(VENV)/.lint
	$(BIN)/python -m tools.lint --fix

bench: build $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

sweep: build $(VENV)/.test
	$(BIN)/python -m tests.opinfo $(ARGS)

fuzz: build $(VENV)/.test
	$(BIN)/python -m tests.fuzz $(ARGS)

soak: build
	$(BIN)/python -m tests.soak $(ARGS)

asan: SANITIZERS := address,undefined
tsan: SANITIZERS := thread
asan tsan: build $(VENV)/.test
	$(MAKE) build BUILD=build/$@ SANITIZE=$(SANITIZERS)
	$(BIN)/python tools/sanitizers/run.py $@ $(ARGS)

cuda: build $(VENV)/.test
	$(BIN)/python -m tools.cuda $(ARGS)

tpu: build $(VENV)/.tpu
	$(BIN)/python tools/compile_for_tpu.py

# The one target that installs nothing: it uses the packages of $(PYTHON), and no network.
gpu-check: export PATH := $(USERS_PATH)
gpu-check:
	$(call compile,build/installed,$(PYTHON))
	$(PYTHON) -m tools.gpu_check $(ARGS)

build: $(VENV)/.build
	$(call compile,$(BUILD),$(BIN)/python)

define compile
cmake -S . -B $(1) -G Ninja -DPython_EXECUTABLE="$$($(2) -c 'import sys; print(sys.executable)')" -DSANITIZE=$(SANITIZE) --log-level=WARNING
cmake --build $(1) --parallel $$(nproc)
endef

# One wheel with a module for each version. Of each PyTorch it needs the headers and the libraries.
wheel: $(VENV)/.build $(WHEEL_FOR:%=build/torch-%)
	TORCH_FOLDERS=$$(echo $(WHEEL_FOR:%=build/torch-%/torch) | tr ' ' :) \
	$(BIN)/python -m pip wheel --no-build-isolation --no-deps --config-settings build-dir=build/wheel --wheel-dir dist .

build/torch-%: | $(VENV)/.build
	$(BIN)/pip install --quiet --no-deps --no-compile --target $@ torch==$*

# CMake puts the module into torch_xla/, so the editable install only has to point there.
$(VENV)/.build: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet scikit-build-core cmake ninja torch==$(TORCH)
	$(BIN)/pip install --quiet --no-build-isolation --config-settings wheel.cmake=false --editable '.[demo]'
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench $(VENV)/.tpu: $(VENV)/.%: $(VENV)/.build
	$(BIN)/pip install --quiet --no-build-isolation --config-settings wheel.cmake=false --editable '.[$*]'
	touch $@

clean:
	rm -rf build dist torch_xla/_binaries
