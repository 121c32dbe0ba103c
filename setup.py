"""Builds the kernels for each instruction set and float type, and the Cython modules on top."""

import os
import shlex
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

KERNELS = Path("src/fastnn/_kernels")
C_SOURCES = sorted(str(path) for path in (KERNELS / "c").iterdir())

# Contraction is off because the kernels ask for each fused multiply-add by name.
KERNEL_FLAGS = ["-O3", "-g0", "-std=gnu11", "-ffp-contract=off", "-fno-math-errno"]
KERNEL_FLAGS += ["-fvisibility=hidden", "-Wall", "-Wextra"]
# CFLAGS come too early to win over these.
KERNEL_FLAGS += shlex.split(os.environ.get("KERNEL_CFLAGS", ""))
MODULE_FLAGS = ["-O2", "-g0", *shlex.split(os.environ.get("MODULE_CFLAGS", ""))]
INSTRUCTION_SETS = {"baseline": ["-DVECTOR_BYTES=16"]}
if "x86_64" in sysconfig.get_platform():
    INSTRUCTION_SETS["avx2"] = ["-DVECTOR_BYTES=32", "-mavx2", "-mfma", "-mbmi", "-mprfchw"]
    if "-DWITHOUT_AVX512" not in MODULE_FLAGS:  # see cpu.h
        INSTRUCTION_SETS["avx512"] = ["-DVECTOR_BYTES=64", "-mfma", "-mbmi", "-mprfchw"]
        INSTRUCTION_SETS["avx512"] += [f"-mavx512{part}" for part in ("f", "dq", "bw", "vl")]

# Apple's Clang has no OpenMP runtime of its own; CFLAGS and LDFLAGS must lead to libomp.
OPENMP_COMPILE = ["-Xpreprocessor", "-fopenmp"] if sys.platform == "darwin" else ["-fopenmp"]
OPENMP_LINK = ["-lomp"] if sys.platform == "darwin" else ["-fopenmp"]


class BuildWithKernelTables(build_ext):
    def build_extension(self, extension: Extension) -> None:
        if extension.name.endswith(".isa"):
            variants = [(isa, size) for isa in INSTRUCTION_SETS for size in (4, 8)]
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                extension.extra_objects = list(pool.map(self.compile_table, variants))
        super().build_extension(extension)

    def compile_table(self, variant: tuple[str, int]) -> str:
        isa, size = variant
        name = f"{isa}_float{8 * size}"
        (object_file,) = self.compiler.compile(
            [str(KERNELS / "c/table.c")],
            output_dir=os.path.join(self.build_temp, name),
            macros=[("TABLE", name), ("REAL_BYTES", str(size))],
            extra_postargs=KERNEL_FLAGS + INSTRUCTION_SETS[isa],
        )
        return object_file


def cython_module(source: Path) -> Extension:
    threaded = source.stem == "threads"
    return Extension(
        ".".join(source.relative_to("src").with_suffix("").parts),
        [str(source)],
        depends=C_SOURCES,
        include_dirs=[str(KERNELS / "c"), numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_23_API_VERSION")],
        extra_compile_args=MODULE_FLAGS + (OPENMP_COMPILE if threaded else []),
        extra_link_args=OPENMP_LINK if threaded else [],
    )


# Not for the stable ABI: there small calls take an eighth more instructions.
setup(
    cmdclass={"build_ext": BuildWithKernelTables},
    options={"build_ext": {"parallel": os.cpu_count()}},
    ext_modules=cythonize(
        [cython_module(source) for source in sorted(Path("src").rglob("*.pyx"))],
        build_dir="build/cython",
        include_path=["src"],
        compiler_directives={"language_level": 3, "cdivision": True},
    ),
)
