# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

INSTALL := $(BIN)/python -m pip install --quiet
C_FILES := $(wildcard src/fastnn/_kernels/c/*)
CYTHON_FILES := $(wildcard src/fastnn/_kernels/*.pyx src/fastnn/_kernels/*.pxd)

.PHONY: build demo test lint format benchmark dist clean
.PRECIOUS: .venv/has-%

build: .venv/built

demo: .venv/built .venv/has-examples
	$(BIN)/python examples/digits.py

test: .venv/built .venv/has-test
	$(BIN)/python -m pytest

lint: .venv/built .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(CYTHON_FILES)
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/mypy

format: .venv/has-lint
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/clang-format -i $(C_FILES)

benchmark: .venv/built .venv/has-benchmark
	$(BIN)/python -m benchmarks.yardstick

# The sdist, and the wheel built from it.
dist: .venv/has-build
	$(BIN)/python -m build

clean:
	rm -rf .venv build dist src/*.egg-info src/fastnn/_kernels/*.so

.venv/created:
	$(PYTHON) -m venv .venv
	$(INSTALL) "pip>=25.1"
	touch $@

# A dependency group of pyproject.toml.
.venv/has-%: pyproject.toml .venv/created
	$(INSTALL) --group $*
	touch $@

.venv/built: .venv/has-build setup.py $(C_FILES) $(CYTHON_FILES)
	$(INSTALL) --no-build-isolation --editable .
	touch $@
