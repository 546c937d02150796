"""Array types, and the one way kernels are compiled."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
from numba.core import event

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


def kernel(function: _Function) -> _Function:
    """Compile on first use and keep the result on disk. Kernels do not check bounds."""
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
