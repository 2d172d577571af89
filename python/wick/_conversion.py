"""Numbers, nested lists and arrays as tensors."""

import functools
import math
from typing import Any, TypeAlias

import numpy as np

from wick import _core
from wick._core import Tensor
from wick._core import dtype as DType

Array: TypeAlias = "np.ndarray[Any, Any]"

_DTYPES = dict(DType.__members__)
_NUMPY_DTYPES: "dict[np.dtype[Any], DType]" = {
    np.dtype(name): _DTYPES[name] for name in _DTYPES if name in np.sctypeDict
}
_NUMBERS = (int, float, np.generic)
# The first and the last integer that each takes. As in PyTorch, a byte may be given as a negative.
_RANGES = {
    DType.uint8: (-255, 255),
    DType.int32: (-(2**31), 2**31 - 1),
    DType.int64: (-(2**63), 2**63 - 1),
}


def from_data(data: Any, dtype: DType | None, copy: bool) -> Tensor:
    """The result may still have to be converted to `dtype`."""
    if isinstance(data, Tensor):
        return data.detach().clone() if copy else data
    if isinstance(data, np.ndarray):
        return _from_array(data, dtype, copy)
    if hasattr(data, "__dlpack__"):
        return from_data(_core.from_dlpack(data), dtype, copy)
    return _from_numbers(data, dtype, copy)


def operand_from(array: Any) -> Tensor:
    """A copy of an array that stands beside a tensor. Integers that wick lacks are widened."""
    array = np.asarray(array)
    is_lacking = array.dtype.kind in "iu" and array.dtype not in _NUMPY_DTYPES
    return _from_array(array, DType.int64 if is_lacking else None, copy=True)


def _from_array(array: Array, dtype: DType | None, copy: bool) -> Tensor:
    if array.dtype.kind not in "biuf":
        raise TypeError(f"tensor: expected real numbers, but got NumPy's {array.dtype}")
    if array.dtype.kind in "iu" and dtype is not None and array.dtype not in _NUMPY_DTYPES:
        array = array.astype(np.float64 if dtype.is_floating_point else np.int64)
    can_share = array.flags.aligned and array.dtype.isnative and min((0, *array.strides)) == 0
    if copy or not can_share:
        array = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    return _core.from_dlpack(array)


def _from_numbers(data: Any, dtype: DType | None, copy: bool) -> Tensor:
    samples = _core._sample_types(data)
    if not all(isinstance(x, _NUMBERS) for x in samples):
        samples = []
        data = _without_tensors(data, samples)
    array = np.asarray(data)
    if array.dtype.kind == "O" and all(isinstance(x, _NUMBERS) for x in samples):
        array = array.astype(np.float64)  # Some integer has more than 64 bits.
    if dtype is None:
        dtype = functools.reduce(_core._promote_types, map(_dtype_of, samples or [0.0]))
    if dtype in _RANGES and array.dtype.kind in "iuf" and _NUMPY_DTYPES.get(array.dtype) != dtype:
        _check_range(array, dtype)
        if array.dtype.kind == "f":
            array = np.asarray(data, np.int64)  # As floats, large integers were rounded.
    is_shared = array.base is not None or not isinstance(data, (list, tuple, *_NUMBERS))
    return _from_array(array, dtype, copy and is_shared).to(dtype)


def _without_tensors(data: Any, samples: list[Any]) -> Any:
    """Inside a list, a tensor is one number. All that is no list is added to `samples`."""
    if isinstance(data, list | tuple):
        return [_without_tensors(item, samples) for item in data]
    samples.append(data)
    if isinstance(data, np.ndarray) or not hasattr(data, "__dlpack__"):
        return data
    if math.prod(data.shape) != 1:
        raise ValueError(
            f"tensor: a tensor in a list must have one element, but is {list(data.shape)}; "
            "use stack"
        )
    return data.item()


def _dtype_of(item: Any) -> DType:
    if isinstance(item, np.ndarray | np.generic):
        return _NUMPY_DTYPES.get(item.dtype.newbyteorder("="), DType.int64)
    if isinstance(item, int):
        return DType.bool if isinstance(item, bool) else DType.int64
    if hasattr(item, "__dlpack__"):
        return _DTYPES.get(str(item.dtype).rpartition(".")[2], DType.int64)
    dtype = DType.float64 if isinstance(item, float) else _dtype_of(np.asarray(item))
    # Python's floats have no width of their own.
    return DType.float32 if dtype == DType.float64 else dtype


def _check_range(array: Array, dtype: DType) -> None:
    first, last = _RANGES[dtype]
    if dtype == DType.uint8 and array.dtype.kind == "f":
        first = 0
    if array.size == 0:
        return
    extremes: list[float] = [array.min().item(), array.max().item()]
    for value in extremes:
        if not first <= value <= last:
            raise _core.Error(f"tensor: a value must fit in {dtype.name}, but is {value}")
