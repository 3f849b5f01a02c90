"""Single-precision exp and log in plain arithmetic, since a call to libm stops a loop from vectorising.

A probability is paired with its complement, so that both ends of [0, 1] keep their relative accuracy.
"""

import math

import numpy as np
from numpy.typing import NDArray

from randsat_ray.kernels.compiler import kernel

Floats = NDArray[np.float32]

# Named, because a Python literal would turn the whole expression into double precision.
ZERO, HALF, ONE, TWO = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2)
MAX_EXPONENT = np.float32(80)  # exp(-80) is still a normal float32

_LN2, _LOG2_E = np.float32(math.log(2)), np.float32(1 / math.log(2))
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))
_EXPM1_SERIES = np.array([1 / math.factorial(n) for n in range(1, 9)], np.float32)
_THIRD, _FIFTH, _SEVENTH, _NINTH = (np.float32(1 / n) for n in (3, 5, 7, 9))

# The flags are explicit because a kernel without any inherits those of its first caller.
_inlined = kernel(forceinline=True, fastmath={"contract"})


@_inlined
def evaluate_power_series(c: Floats, x: np.float32) -> np.float32:
    """Return c[0] x + ... + c[7] x⁸. Written out, since an inner loop would not vectorise."""
    upper = c[4] + x * (c[5] + x * (c[6] + x * c[7]))
    total: np.float32 = x * (c[0] + x * (c[1] + x * (c[2] + x * (c[3] + x * upper))))
    return total


@_inlined
def compute_negative_log(x: np.float32, complement: np.float32) -> np.float32:
    """Return -ln x, given a normal x in (0, 1] and 1 - x."""
    # x = 2^exponent (1 + f), with 1 + f between √½ and √2; then ln(1 + f) = 2 atanh(f / (2 + f)).
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS)
    mantissa = np.int32(bits - (exponent << _MANTISSA_BITS)).view(np.float32)
    f = -complement if exponent == 0 else mantissa - ONE
    s = f / (TWO + f)
    z = s * s
    atanh = s + s * z * (_THIRD + z * (_FIFTH + z * (_SEVENTH + z * _NINTH)))
    return -(np.float32(exponent) * _LN2 + TWO * atanh)


@_inlined
def compute_negative_exp(x: np.float32) -> tuple[np.float32, np.float32]:
    """Return exp(-x) and 1 - exp(-x), for x >= 0. An x above MAX_EXPONENT is clipped to it."""
    x = x if x < MAX_EXPONENT else MAX_EXPONENT
    halvings = np.int32(x * _LOG2_E + HALF)
    scale = np.int32((_EXPONENT_BIAS - halvings) << _MANTISSA_BITS).view(np.float32)
    correction = scale * evaluate_power_series(_EXPM1_SERIES, np.float32(halvings) * _LN2 - x)
    return scale + correction, (ONE - scale) - correction
