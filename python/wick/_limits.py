"""The ranges of the float dtypes."""

import math

from wick._core import dtype as DType

__all__ = ["finfo"]

# The bits after the point, the least normal exponent, and the greatest value.
_FORMATS = {
    DType.float64: (52, -1022, math.ldexp(2 - 2**-52, 1023)),
    DType.float32: (23, -126, math.ldexp(2 - 2**-23, 127)),
    DType.bfloat16: (7, -126, math.ldexp(2 - 2**-7, 127)),
    DType.float16: (10, -14, 65504.0),
    DType.float8_e4m3fn: (3, -6, 448.0),
}


class finfo:
    def __init__(self, type: DType = DType.float32) -> None:
        if type not in _FORMATS:
            raise TypeError(f"finfo: expected a float dtype, but got {type}")
        fraction_bits, least_exponent, self.max = _FORMATS[type]
        self.min = -self.max
        self.eps = math.ldexp(1, -fraction_bits)
        self.tiny = math.ldexp(1, least_exponent)
        self.bits = 8 * type.itemsize
