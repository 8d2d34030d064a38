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
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic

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


def lane_adder(lanes: int) -> Callable[[Any, Any, Any, Any], None]:
    """Make `add(to, i, source, j)`, which is `to[i:i+lanes] += source[j:j+lanes]` in one
    instruction, on flat float32 arrays. LLVM leaves so short a loop scalar, at 3 times the cost."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def address(n: int) -> Any:
            data = context.make_array(signature.args[n])(context, builder, args[n]).data
            at = context.cast(builder, args[n + 1], signature.args[n + 1], numba.intp)
            vector = ir.VectorType(ir.FloatType(), lanes)
            return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())

        to, source = address(0), address(2)
        total = builder.fadd(builder.load(to, align=4), builder.load(source, align=4))
        builder.store(total, to, align=4)

    def add(_: Any, to: Any, i: Any, source: Any, j: Any) -> Any:
        return numba.void(to, i, source, j), emit

    return cast(Callable[[Any, Any, Any, Any], None], intrinsic(add))


def _word_at(_: Any, text: Any, at: Any) -> Any:
    """`word_at(text, at)` reads `text[at:at+8]` as one uint64, in one instruction."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        word = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(64).as_pointer())
        return builder.load(word, align=1)

    return numba.uint64(text, numba.uint64), emit


word_at: Callable[[Any, Any], Any] = intrinsic(_word_at)


@functools.cache
def _say_compiling() -> None:
    logging.getLogger("feedmix").warning("Compiling kernels; later runs start faster.")


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, _: Any) -> None:
        _say_compiling()

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
