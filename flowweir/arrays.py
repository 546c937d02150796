"""Array types, and the one way kernels are compiled."""

import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils, event
from numba.extending import intrinsic
from numba.np.unsafe.ndarray import to_fixed_tuple

Floats = npt.NDArray[np.float64]
Ints = npt.NDArray[np.int64]
Flags = npt.NDArray[np.bool_]
Array = npt.NDArray[Any]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _CompileNotice(event.Listener):
    has_begun = False

    def on_start(self, _: event.Event) -> None:
        if not self.has_begun:
            self.has_begun = True
            print(
                "flowweir: compiling kernels, which takes some seconds on the first run only", file=sys.stderr
            )

    def on_end(self, _: event.Event) -> None:
        pass


compiling = _CompileNotice()
event.register("numba:compile", compiling)


@cache
def _edition() -> str:
    """Numba would keep a kernel until its own file changes, with stale copies of those that it calls."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return f"_{zlib.crc32(b''.join(source for source in sources if b'kernel' in source)):x}"


def kernel(function: _Function) -> _Function:
    """Compile on first use and keep the result on disk. Kernels do not check bounds."""
    function.__qualname__ += _edition()  # The name of its file in the cache.
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def read_only(array: Array) -> Array:
    """Polars lends some arrays and copies others, and a kernel would be compiled once for each kind."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def _prefetch(_: Any, table: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(table)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, *map(cgutils.int32_t, (1, 3, 1))])  # To write, keep, as data.

    return numba.void(table, numba.intp), generate


# In a kernel: start to load the element at this place of the flattened array. Any place is safe.
prefetch = cast(Callable[[Array, int], None], intrinsic(_prefetch))
# In a kernel: the first items of an array as a tuple, which can stay in registers.
as_tuple = cast(Callable[[Array, int], tuple[Any, ...]], to_fixed_tuple)
