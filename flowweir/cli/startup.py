"""What a command sets up before it imports the engine."""

import os
import platform
import sys
from typing import Any

_M_ARENA_MAX = -8
_RESTARTED = "FLOWWEIR_RESTARTED"


def use_one_thread() -> None:
    """Thread pools spend more CPU on small batches than they save."""
    for variable in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")


def keep_memory_small() -> None:
    """Allocators keep a pool for each thread, which costs a daemon about 50 MB."""
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1")  # Polars'
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    if platform.libc_ver()[0] == "glibc":
        import ctypes

        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)


def hide_scipy() -> None:
    """Where SciPy is installed, Numba loads its linear algebra: 30 MB and a quarter second, for nothing."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault("scipy", None)


def shed_compiler() -> None:
    """Start the program again if it has just compiled the kernels, which leaves 120 MB behind."""
    from flowweir.arrays import compiling

    if compiling.has_begun and not os.environ.get(_RESTARTED):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {_RESTARTED: "1"})
