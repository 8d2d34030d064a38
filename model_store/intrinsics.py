"""Instructions that numba does not emit by itself. Kernels call them, on flat arrays, with unsigned
positions that are never checked."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

Intrinsic = Callable[..., Any]


def _pointer(context: Any, builder: Any, signature: Any, args: Any, n: int, to: Any) -> Any:
    """Into the array that is argument n, at the position that is argument n + 1."""
    data = context.make_array(signature.args[n])(context, builder, args[n]).data
    at = context.cast(builder, args[n + 1], signature.args[n + 1], numba.intp)
    return builder.bitcast(builder.gep(data, [at]), to.as_pointer())


def _add_to(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(builder.fadd(builder.load(pointer, align=4), vector), pointer, align=4)


def _add_four(_: Any, to: Any, i: Any, source: Any, j: Any) -> Any:
    """`to[i:i+4] += source[j:j+4]`, in float32. LLVM leaves so short a loop scalar, at 3 times the
    cost."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        four = ir.VectorType(ir.FloatType(), 4)
        into, added = (_pointer(context, builder, signature, args, n, four) for n in (0, 2))
        _add_to(builder, into, builder.load(added, align=4))

    return numba.void(to, i, source, j), emit


def _add_multiple(_: Any, to: Any, i: Any, factor: Any, values: Any) -> Any:
    """`to[i:i+len(values)] += factor * values`, where `values` is a tuple."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.VectorType(context.get_data_type(to.dtype), len(values))

        def vector(numbers: list[Any], types: Any) -> Any:
            lanes = ir.Constant(kind, None)
            for lane, (number, own) in enumerate(zip(numbers, types, strict=True)):
                number = context.cast(builder, number, own, to.dtype)
                lanes = builder.insert_element(lanes, number, ir.IntType(32)(lane))
            return lanes

        each = [builder.extract_value(args[3], lane) for lane in range(len(values))]
        factors = vector([args[2]] * len(values), [factor] * len(values))
        product = builder.fmul(factors, vector(each, values))
        _add_to(builder, _pointer(context, builder, signature, args, 0, kind), product)

    return numba.void(to, i, factor, values), emit


def _word_at(_: Any, text: Any, at: Any) -> Any:
    """The bytes `text[at:at+8]` as one uint64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = _pointer(context, builder, signature, args, 0, ir.IntType(64))
        return builder.load(word, align=1)

    return numba.uint64(text, at), emit


add_four: Intrinsic = intrinsic(_add_four)
add_multiple: Intrinsic = intrinsic(_add_multiple)
word_at: Intrinsic = intrinsic(_word_at)
