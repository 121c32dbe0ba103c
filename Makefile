# Every target sets up what it needs in .venv.
PYTHON ?= python3
# The interpreters that get a wheel: by default, those of these versions that are on the PATH.
PYTHONS ?= $(foreach version,3.11 3.12 3.13,\
	$(shell python$(version) -c "import sys; print(sys.executable)" 2>/dev/null))
EACH_PYTHON = $(or $(strip $(PYTHONS)),$(error No Python 3.11 to 3.13 was found; set PYTHONS))
BIN := .venv/bin

INSTALL := $(BIN)/python -m pip install --quiet
C_FILES := $(wildcard src/fastnn/_kernels/c/*)
CYTHON_FILES := $(wildcard $(addprefix src/fastnn/,*.pyx *.pxd _kernels/*.pyx _kernels/*.pxd))

.PHONY: build demo test lint format benchmark dist test-wheels clean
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

# The sdist, and from it a Linux wheel for each of PYTHONS that carries its own OpenMP runtime.
dist: .venv/has-dist
	rm -rf dist build/wheels
	$(BIN)/python -m build --sdist
	for python in $(EACH_PYTHON); do \
		$(BIN)/python -m pip --python "$$(command -v $$python)" wheel --no-deps --no-cache-dir \
			--wheel-dir build/wheels dist/*.tar.gz || exit; \
	done
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist build/wheels/*.whl

# Tests what `make dist` left. WITH names more packages to have beside it, such as PyTorch.
test-wheels:
	for python in $(EACH_PYTHON); do bash tests/wheel.sh $$python $(WITH) || exit; done

clean:
	rm -rf .venv build dist src/*.egg-info src/fastnn/*.so src/fastnn/_kernels/*.so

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
