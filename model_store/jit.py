"""How kernels are compiled.

No fastmath, which would break the NaN tests that route missing values. No `parallel`, which aborts
under threads or after a fork: kernels release the GIL, and callers bring their own threads.
A kernel checks no bounds, so its Python caller checks the shapes of the arrays that it passes.
NUMBA_BOUNDSCHECK=1 compiles the checks in, for tests.
"""

import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from model_store.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: Any) -> Function:
    """Compile a module's function on its first call, or load it from the cache on disk."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def step(function: Function) -> Function:
    """A part of a kernel's inner loop. It allocates nothing, so it counts no references."""
    return kernel(function, _nrt=False, forceinline=True)


@functools.cache
def _say_compiling() -> None:
    logging.getLogger("feedmix").warning("Compiling kernels; later runs start faster.")


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, _: Any) -> None:
        _say_compiling()

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
