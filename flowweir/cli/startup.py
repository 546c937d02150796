"""What a command sets up before it imports the engine."""

import os
import platform
import sys
from typing import Any

_MALLOPT = {-8: 2, -3: 16 << 20, -1: 64 << 20}  # M_ARENA_MAX, M_MMAP_THRESHOLD and M_TRIM_THRESHOLD.
_JEMALLOC = "narenas:1,oversize_threshold:0,dirty_decay_ms:10000"  # Polars' allocator.
_RESTARTED = "FLOWWEIR_RESTARTED"


def use_one_thread() -> None:
    """Thread pools spend more CPU on small batches than they save."""
    for variable in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")


def keep_memory_small() -> None:
    """Allocators keep a pool for each thread, which costs about 50 MB, and yet hand large blocks straight
    back to the kernel, which makes every step pay for its pages again."""
    os.environ.setdefault("_RJEM_MALLOC_CONF", _JEMALLOC)
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    if platform.libc_ver()[0] == "glibc":
        import ctypes

        for setting in _MALLOPT.items():
            ctypes.CDLL(None).mallopt(*setting)


def hide_scipy() -> None:
    """Where SciPy is installed, Numba loads its linear algebra: 30 MB and a quarter second, for nothing."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault("scipy", None)


def shed_compiler() -> None:
    """Start the program again if it has just compiled the kernels, which leaves 120 MB behind."""
    from flowweir.arrays import compiling

    if compiling.has_begun and not os.environ.get(_RESTARTED):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {_RESTARTED: "1"})
