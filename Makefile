# Every target sets up what it needs in .venv.
PYTHON ?= python3
# The interpreters that get a wheel: by default, those of these versions that are on the PATH.
PYTHONS ?= $(foreach version,3.14 3.15,\
	$(shell python$(version) -c "import sys; print(sys.executable)" 2>/dev/null))
EACH_PYTHON = $(or $(strip $(PYTHONS)),$(error No Python 3.14 or 3.15 was found; set PYTHONS))
BIN := .venv/bin

INSTALL := $(BIN)/python -m pip install --quiet
C_FILES := $(wildcard src/fastnn/_kernels/c/*)
CYTHON_FILES := $(wildcard $(addprefix src/fastnn/,*.pyx *.pxd _kernels/*.pyx _kernels/*.pxd))

# The builds in build/, which leave the modules in src/ alone. Each has its environment.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
# Checks that are calls compile several times faster. A stray pointer is caught when used.
QUICK_CHECKS := --param=asan-instrumentation-with-call-threshold=0 \
	-fno-sanitize=null,pointer-overflow,object-size -fno-sanitize-address-use-after-scope
# Below -O2 a tile's sums stay in memory, and checking them makes products thirty times slower.
# Kernels that this CPU cannot run are not worth compiling.
sanitized_ENV := CC=gcc CFLAGS="$(SANITIZERS) $(QUICK_CHECKS)" KERNEL_CFLAGS="-O2 -g1" \
	MODULE_CFLAGS="-O0 $$(grep -qs avx512f /proc/cpuinfo || echo -DWITHOUT_AVX512)"
gcc_ENV := CC=gcc CFLAGS="-Wall -Werror"
clang_ENV := CC=clang CFLAGS="-Wall -Werror"
ARM_ROOT := $(abspath build/arm-root)
arm_ENV = CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" \
	CFLAGS="-Wall -Werror -I$(wildcard $(ARM_ROOT)/include/python3*)" \
	_PYTHON_HOST_PLATFORM=linux-aarch64 SETUPTOOLS_EXT_SUFFIX=.so

SANITIZED := PYTHONPATH=build/sanitized/lib OPENBLAS_NUM_THREADS=1 \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:redzone=128:malloc_context_size=0 \
	$(BIN)/python

# Fewer tests, for where they run slowly. Capturing less lets a sanitizer's report through.
QUICK := --quiet --capture=sys --hypothesis-profile quick --networks 10
SLOWEST := convolution_is_accurate or ten_million or finite_differences or test_same_bits
LONG_FITS := 800000 or never_copied or the_oracles_steps or full_batch or labels_come_back
SLICE := $(QUICK) -k "not ($(SLOWEST) or many_blocks)" tests/ops tests/network/test_drawn.py \
	tests/network/test_against_oracle.py::test_loss_and_gradients
MINUTES ?= 30

.PHONY: build demo test sanitize portable soak lint format benchmark dist test-wheels clean
.PHONY: sanitize-best-set sanitize-other-sets
.PRECIOUS: .venv/has-% build/%/built

build: .venv/built

demo: .venv/built .venv/has-examples
	$(BIN)/python examples/digits.py

test: .venv/built .venv/has-test
	$(BIN)/python -m pytest

sanitize: library-sanitized .venv/built .venv/has-test
	$(MAKE) --jobs 2 --output-sync sanitize-best-set sanitize-other-sets

sanitize-best-set:
	$(SANITIZED) -m pytest $(QUICK) -k "not ($(SLOWEST) or $(LONG_FITS))" \
		tests/test_guards.py tests/ops tests/network

# Each has its own tiles, and only the baseline has no masked loads, which the sanitizer cannot see.
sanitize-other-sets:
	sets=$$($(SANITIZED) -c "from fastnn._kernels import isa; print(*isa.AVAILABLE[1:])") && \
	for set in $$sets; do FASTNN_ISA=$$set $(SANITIZED) -m pytest $(SLICE) || exit; done

portable: library-clang library-gcc library-arm .venv/built .venv/has-test
	PYTHONPATH=build/clang/lib $(BIN)/python -m pytest --quiet tests/ops \
		tests/network/test_against_oracle.py tests/network/test_drawn.py \
		tests/test_process.py::test_the_other_instruction_sets
	PYTHONPATH=build/gcc/lib OPENBLAS_CORETYPE=Nehalem \
		qemu-x86_64 -cpu Nehalem $(BIN)/python -m pytest $(SLICE)
	PYTHONPATH=build/arm/lib:$(ARM_ROOT)/site \
		qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu \
		$(ARM_ROOT)/bin/python3 -m pytest $(SLICE)

soak: .venv/built
	$(BIN)/python -m tests.soak --minutes $(MINUTES)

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
# LDSHARED makes that the system's, as the notice says, even where a Python brings another.
dist: .venv/has-dist
	rm -rf dist build/wheels
	$(BIN)/python -m build --sdist
	for python in $(EACH_PYTHON); do \
		LDSHARED="$(CC) -shared" $(BIN)/python -m pip --python "$$(command -v $$python)" wheel \
			--no-deps --no-cache-dir --wheel-dir build/wheels dist/*.tar.gz || exit; \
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

library-%: build/%/built
	$(BIN)/python setup.py --quiet build_py --build-lib build/$*/lib

build/%/built: .venv/has-build Makefile setup.py $(C_FILES) $(CYTHON_FILES)
	$($*_ENV) $(BIN)/python setup.py --quiet build_ext --force \
		--build-lib build/$*/lib --build-temp build/$*/temp
	touch $@

build/arm/built: build/arm-root/unpacked

build/arm-root/unpacked: tests/arm_root.sh | .venv/created
	bash tests/arm_root.sh $(ARM_ROOT) $(BIN)/python
	touch $@

.venv/built: .venv/has-build setup.py $(C_FILES) $(CYTHON_FILES)
	$(INSTALL) --no-build-isolation --editable .
	touch $@
