"""Processor instructions for which numba has no function."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def count_set_bits(typing_context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(*arguments)


@intrinsic  # type: ignore[untyped-decorator]
def count_trailing_zeros(typing_context: Any, word: Any) -> Any:
    """Return the index of the lowest bit that is set."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(*arguments, context.get_constant(types.boolean, False))

    return types.int64(types.int64), emit_code


@intrinsic  # type: ignore[untyped-decorator]
def fused_multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, rounded once."""
    real = types.float64
    return real(real, real, real), lambda context, builder, signature, arguments: builder.fma(*arguments)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch_element(typing_context: Any, array: Any, index: Any) -> Any:
    """In a kernel, start to load array[index] into the cache. An index out of bounds is harmless."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.gep(data, [context.cast(builder, arguments[1], index, types.intp)])
        pointer, flag, ir = cgutils.voidptr_t, cgutils.int32_t, cgutils.ir
        hint_type = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        # LLVM turns this into each processor's own instruction, or into nothing.
        hint = cgutils.get_or_insert_function(builder.module, hint_type, "llvm.prefetch.p0")
        for_reading, nearest_cache, as_data = flag(0), flag(3), flag(1)
        builder.call(hint, [builder.bitcast(address, pointer), for_reading, nearest_cache, as_data])

    return types.void(array, index), emit_code
