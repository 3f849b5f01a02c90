"""A *line* is a 512-bit value for kernels, the size of a cache line, with vector load, store and XOR.

numba unrolls a loop over eight words without vectorising it, so a line is declared to LLVM as one vector,
which LLVM maps to the processor's registers. Indices are not bounds-checked.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

from randsat_ray.kernels.compiler import kernel

LINE_WORDS = 8
LINE_BITS = 64 * LINE_WORDS
LINE_BYTES = 8 * LINE_WORDS

Lines = NDArray[np.uint64]  # one-dimensional: line i is the LINE_WORDS words from index LINE_WORDS * i

_LLVM_VECTOR = ir.VectorType(ir.IntType(64), LINE_WORDS)


class _LineType(types.Type):
    pass


_LINE = _LineType("line")
register_model(_LineType)(lambda manager, line_type: models.PrimitiveModel(manager, line_type, _LLVM_VECTOR))


def _emit_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit a pointer to the line with index `arguments[1]` in the array `arguments[0]`."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _LLVM_VECTOR.as_pointer()), [index])


@intrinsic  # type: ignore[untyped-decorator]
def load_line(typing_context: Any, lines: Any, index: Any) -> Any:
    """Return line `index` of `lines`."""

    def emit_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_address(context, builder, signature, arguments), align=8, typ=_LLVM_VECTOR)

    return _LINE(lines, index), emit_load


@intrinsic  # type: ignore[untyped-decorator]
def store_line(typing_context: Any, lines: Any, index: Any, line: Any) -> Any:
    """Set line `index` of `lines` to `line`."""

    def emit_store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _emit_address(context, builder, signature, arguments), align=8)

    return types.void(lines, index, line), emit_store


@intrinsic  # type: ignore[untyped-decorator]
def xor_lines(typing_context: Any, first: Any, second: Any) -> Any:
    return _LINE(first, second), lambda context, builder, signature, arguments: builder.xor(*arguments)


@intrinsic  # type: ignore[untyped-decorator]
def make_zero_line(typing_context: Any) -> Any:
    return _LINE(), lambda *_: ir.Constant(_LLVM_VECTOR, None)


@kernel
def allocate_lines(line_count: int) -> Lines:
    """Return `line_count` zeroed lines, aligned to cache lines. Kernels cannot call `allocate_aligned`."""
    words = np.empty((line_count + 1) * LINE_WORDS, np.uint64)
    offset = -np.int64(words.ctypes.data) % LINE_BYTES // 8
    lines = words[offset : offset + line_count * LINE_WORDS]
    for index in range(line_count):
        store_line(lines, index, make_zero_line())
    return lines
