# Each target sets up what it needs in .venv, and redoes only what is stale. See docs/install.md.
PYTHON ?= python3
PYTEST_ARGS ?=

VENV := .venv
BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet
EXTENSION := cgpu/_core.abi3.so
NVCC_WHEELS := $(if $(CUDA_HOME)$(filter 1,$(CGPU_CPU_ONLY)),,$(VENV)/nvcc.installed)

c_files_in = $(sort $(shell find $(1) -type f -regextype posix-extended \
                                 -regex '.*\.(c|h|inc|cpp|hpp|cu|cuh)'))
SOURCES := $(call c_files_in,csrc kernels)
ALL_C_FILES := $(SOURCES) $(call c_files_in,tests benchmarks)
SETTINGS := $(CUDA_HOME):$(CGPU_CPU_ONLY):$(CGPU_ARCHS):$(CGPU_WERROR):$(SOURCES)

.PHONY: build run test bench lint format clean always
.DELETE_ON_ERROR:
.NOTPARALLEL: # two pips must not write to one environment

build: $(EXTENSION)

run: $(EXTENSION)
	$(BIN)/python -m benchmarks.headline

test: $(EXTENSION) $(VENV)/test.installed
	$(BIN)/python -m pytest $(PYTEST_ARGS)

bench: $(EXTENSION) $(VENV)/test.installed
	$(BIN)/python -m benchmarks

lint: $(VENV)/lint.installed $(VENV)/build.installed $(NVCC_WHEELS)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@echo clang-format; $(BIN)/clang-format --dry-run --Werror $(ALL_C_FILES)
	$(BIN)/python -m build_support.tidy

format: $(VENV)/lint.installed
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format
	@echo clang-format; $(BIN)/clang-format -i $(ALL_C_FILES)

clean:
	rm -rf $(VENV) $(EXTENSION) build dist *.egg-info .hypothesis .*_cache
	find . -name __pycache__ -prune -exec rm -r {} +

$(EXTENSION): $(SOURCES) setup.py $(wildcard build_support/*.py) build/settings \
              $(VENV)/build.installed $(NVCC_WHEELS)
	@echo "Building $@; compiling the kernels for every architecture takes minutes."
	PYTHONWARNINGS='ignore:Editable installation' $(PIP_INSTALL) --no-build-isolation --editable .
	@touch $@

# Rewritten only when a setting or the list of sources changes, which file times cannot show.
build/settings: always
	@mkdir -p $(@D)
	@echo '$(SETTINGS)' | cmp -s - $@ || echo '$(SETTINGS)' > $@

# One stamp for each dependency group of pyproject.toml.
$(VENV)/%.installed: pyproject.toml $(VENV)/created
	$(PIP_INSTALL) --group $*
	@touch $@

# pip has --group from 25.1.
$(VENV)/created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	    { echo 'cgpu needs Python 3.11 or later. Name one: make PYTHON=python3.12'; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(PIP_INSTALL) 'pip>=25.1'
	@touch $@
