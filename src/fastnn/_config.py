"""Process-wide settings."""

import os
import platform

import numpy as np

from ._kernels import isa, threads
from ._options import whole_number
from ._version import __version__


def set_num_threads(count: int | None) -> None:
    """Use `count` threads from now on; other libraries are not affected.

    None restores the default: the least of OpenMP's setting (``OMP_NUM_THREADS``, threadpoolctl),
    the CPUs this process may run on, and its cgroup quota. Results do not depend on the count.
    """
    threads.choose_count(checked_threads(count))


def get_num_threads() -> int:
    """How many threads large work will use. In a forked child it is 1."""
    return threads.current_count()


def show_config() -> None:
    """Print the version, the instruction set and the thread count, as for a bug report."""
    print(f"fastnn           {__version__}")
    print(f"instruction set  {isa.ACTIVE} (this CPU runs {', '.join(isa.AVAILABLE)})")
    print(f"threads          {get_num_threads()}")
    print(f"platform         {platform.system()} {platform.machine()}")
    print(f"Python, NumPy    {platform.python_version()}, {np.__version__}")


def get_include() -> str:
    """The folder for Cython's ``include_path``, in which it finds ``fastnn/embedding.pxd``."""
    return os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def checked_threads(count: int | None) -> int:
    """A thread count for the executor, where 0 is the default."""
    if count is not None and whole_number(count, "threads") > threads.MAX_THREADS:
        raise ValueError(f"threads must be at most {threads.MAX_THREADS}, but got {count}.")
    return int(count or 0)
