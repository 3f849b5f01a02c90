"""A value type for kernels: a vector of VECTOR_WIDTH single-precision numbers, with elementwise operations.

numba vectorises only long plain loops. These are LLVM's own vectors, which it maps to any processor.
They support + - * and /, where a scalar operand is broadcast.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

VECTOR_WIDTH = 32

_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), VECTOR_WIDTH), ir.VectorType(ir.IntType(32), VECTOR_WIDTH)
_MANTISSA_BITS = 23
_ROUNDING_OFFSET = 1.5 * 2**_MANTISSA_BITS  # adding it leaves a number's nearest integer in the lowest bits
_FUSED = ["contract"]

Emit = Callable[..., Any]


class _VectorType(types.Type):  # type: ignore[misc,unused-ignore]
    pass


_VECTOR = _VectorType("float_vector")
register_model(_VectorType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _FLOATS))


def _create_lowering(emit: Emit) -> Emit:
    """Return numba's form of `emit(builder, *vectors)`."""

    def cast_to_vector(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
        if numba_type == _VECTOR:
            return value
        number = context.cast(builder, value, numba_type, types.float32)
        first = builder.insert_element(_FLOATS(ir.Undefined), number, cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, _INTEGERS(None))

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(cast_to_vector(context, builder, *pair) for pair in pairs))

    return emit_code


def _define_unary(emit: Emit) -> Any:
    return intrinsic(lambda _, x: (_VECTOR(x), _create_lowering(emit)))


def _define_binary(emit: Emit) -> Any:
    return intrinsic(lambda _, x, y: (_VECTOR(x, y), _create_lowering(emit)))


def _define_operator(symbol: Any, instruction: Emit) -> None:
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, numba_types: Any, _: Any) -> Any:
            return _VECTOR(*numba_types) if _VECTOR in numba_types else None

    infer_global(symbol)(Typing)
    for numba_types in ((_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR)):
        lower_builtin(symbol, *numba_types)(
            _create_lowering(lambda *operands: instruction(*operands, flags=_FUSED))
        )


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)

broadcast_scalar = _define_unary(lambda _, x: x)
select_maximum = _define_binary(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
select_minimum = _define_binary(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))


def _emit_polynomial(builder: Any, coefficients: list[float], x: Any) -> Any:
    total = _FLOATS(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = builder.fadd(builder.fmul(total, x, flags=_FUSED), _FLOATS(coefficient), flags=_FUSED)
    return total


@_define_unary
def vector_exp2(builder: Any, x: Any) -> Any:
    """Return 2^x, to five digits, for |x| < 125."""
    rounded = builder.fadd(x, _FLOATS(_ROUNDING_OFFSET))
    fraction = builder.fsub(x, builder.fsub(rounded, _FLOATS(_ROUNDING_OFFSET)))
    power = _emit_polynomial(builder, [math.log(2) ** n / math.factorial(n) for n in range(6)], fraction)
    exponent = builder.shl(builder.bitcast(rounded, _INTEGERS), _INTEGERS(_MANTISSA_BITS))
    return builder.bitcast(builder.add(builder.bitcast(power, _INTEGERS), exponent), _FLOATS)


@_define_binary
def vector_log2_ratio(builder: Any, x: Any, y: Any) -> Any:
    """Return log2(x / y), for positive normal numbers."""
    # Scale x by a power of two until it is near y. Then ln(x / y) = 2 atanh((x - y) / (x + y)).
    bits, shift = builder.bitcast(x, _INTEGERS), _INTEGERS(_MANTISSA_BITS)
    bit_difference = builder.sub(bits, builder.bitcast(y, _INTEGERS))
    exponent = builder.ashr(builder.add(bit_difference, _INTEGERS(2 ** (_MANTISSA_BITS - 1))), shift)
    scaled_x = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), _FLOATS)
    s = builder.fdiv(builder.fsub(scaled_x, y), builder.fadd(scaled_x, y))
    series = _emit_polynomial(builder, [2 / (n * math.log(2)) for n in (1, 3, 5, 7)], builder.fmul(s, s))
    integer_part = builder.sitofp(exponent, _FLOATS)
    return builder.fadd(builder.fmul(s, series, flags=_FUSED), integer_part, flags=_FUSED)


def _emit_address(context: Any, builder: Any, numba_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(numba_type)(context, builder, array).data, [index])


@intrinsic  # type: ignore[untyped-decorator]
def load_vector(_: Any, array: Any, first: Any) -> Any:
    """Return array[first : first + VECTOR_WIDTH]."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _emit_address(context, builder, array, *arguments)
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return _VECTOR(array, types.intp), emit_code


@intrinsic  # type: ignore[untyped-decorator]
def store_vector(_: Any, array: Any, first: Any, vector: Any) -> Any:
    """Set array[first : first + VECTOR_WIDTH]."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _emit_address(context, builder, array, *arguments[:2])
        builder.store(arguments[2], builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return types.void(array, types.intp, vector), emit_code


@intrinsic  # type: ignore[untyped-decorator]
def gather_vector(_: Any, table: Any, indices: Any, first: Any) -> Any:
    """Return table[indices[first : first + VECTOR_WIDTH]], for unsigned indices."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index_address, vector = (
            _emit_address(context, builder, indices, *arguments[1:]),
            _FLOATS(ir.Undefined),
        )
        for position in map(cgutils.int32_t, range(VECTOR_WIDTH)):
            index = builder.zext(builder.load(builder.gep(index_address, [position])), cgutils.intp_t)
            entry = builder.load(_emit_address(context, builder, table, arguments[0], index))
            vector = builder.insert_element(vector, entry, position)
        return vector

    return _VECTOR(table, indices, types.intp), emit_code
