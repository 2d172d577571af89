"""New tensors."""

import numbers
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from wick import _core
from wick._conversion import from_data
from wick._core import Tensor
from wick._core import dtype as DType

__all__ = [
    "arange",
    "as_tensor",
    "empty",
    "empty_like",
    "eye",
    "from_numpy",
    "full",
    "full_like",
    "linspace",
    "ones",
    "ones_like",
    "rand",
    "rand_like",
    "randint",
    "randn",
    "randn_like",
    "randperm",
    "tensor",
    "zeros",
    "zeros_like",
]

Device: TypeAlias = str | _core.device | None
Size: TypeAlias = int | Sequence[int]


def _sizes(size: tuple[Any, ...]) -> Sequence[int]:
    """Sizes come one by one, or as one sequence."""
    return size[0] if len(size) == 1 and isinstance(size[0], Sequence) else size


def _or_float(dtype: DType | None) -> DType:
    return DType.float32 if dtype is None else dtype


def _like(input: Tensor, dtype: DType | None, device: Device) -> tuple[DType, Device]:
    return input.dtype if dtype is None else dtype, input.device if device is None else device


def tensor(
    data: Any, dtype: DType | None = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    """A copy of a number, nested lists, an array or a tensor."""
    return (
        from_data(data, dtype, copy=True).to(dtype=dtype).to(device).requires_grad_(requires_grad)
    )


def as_tensor(data: Any, dtype: DType | None = None, device: Device = None) -> Tensor:
    """Like `tensor`, but shares memory and keeps the gradient where it can."""
    return from_data(data, dtype, copy=False).to(device, dtype)


def from_numpy(ndarray: "np.ndarray[Any, Any]") -> Tensor:
    """A tensor over the array's memory."""
    return _core.from_dlpack(ndarray)


def full(
    size: Sequence[int],
    fill_value: float,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    if dtype is None and isinstance(fill_value, numbers.Integral):
        dtype = DType.bool if isinstance(fill_value, bool) else DType.int64
    return _core._full(size, fill_value, _or_float(dtype), device).requires_grad_(requires_grad)


def empty(
    *size: Size, dtype: DType | None = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    return _core._empty(_sizes(size), _or_float(dtype), device).requires_grad_(requires_grad)


def zeros(
    *size: Size, dtype: DType | None = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    return _core._full(_sizes(size), 0, _or_float(dtype), device).requires_grad_(requires_grad)


def ones(
    *size: Size, dtype: DType | None = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    return _core._full(_sizes(size), 1, _or_float(dtype), device).requires_grad_(requires_grad)


def rand(
    *size: Size, dtype: DType | None = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    return _core._rand(_sizes(size), _or_float(dtype), device).requires_grad_(requires_grad)


def randn(
    *size: Size, dtype: DType | None = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    return _core._randn(_sizes(size), _or_float(dtype), device).requires_grad_(requires_grad)


def randint(
    low: int = 0,
    high: Size | None = None,
    size: Sequence[int] | None = None,
    *,
    dtype: DType = DType.int64,
    device: Device = None,
) -> Tensor:
    """`randint(high, size)` or `randint(low, high, size)`."""
    if isinstance(high, Sequence):
        high, size = None, high
    if size is None:
        raise TypeError("randint: expected a size")
    if high is None:
        low, high = 0, low
    return _core._randint(low, high, size, dtype, device)


def randperm(n: int, *, dtype: DType = DType.int64, device: Device = None) -> Tensor:
    return _core._randperm(n, dtype, device)


def arange(
    start: float,
    end: float | None = None,
    step: float = 1,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """`arange(end)` or `arange(start, end, step)`."""
    if end is None:
        start, end = 0, start
    return _core._arange(start, end, step, dtype, device).requires_grad_(requires_grad)


def linspace(
    start: float,
    end: float,
    steps: int,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    return _core._linspace(start, end, steps, _or_float(dtype), device).requires_grad_(
        requires_grad
    )


def eye(
    n: int,
    m: int | None = None,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    matrix = zeros(n, n if m is None else m, dtype=dtype, device=device)
    matrix.diagonal().fill_(1)
    return matrix.requires_grad_(requires_grad)


def full_like(
    input: Tensor,
    fill_value: float,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    return _core._full(input.shape, fill_value, *_like(input, dtype, device)).requires_grad_(
        requires_grad
    )


def empty_like(
    input: Tensor, *, dtype: DType | None = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    return _core._empty(input.shape, *_like(input, dtype, device)).requires_grad_(requires_grad)


def zeros_like(
    input: Tensor, *, dtype: DType | None = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    return _core._full(input.shape, 0, *_like(input, dtype, device)).requires_grad_(requires_grad)


def ones_like(
    input: Tensor, *, dtype: DType | None = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    return _core._full(input.shape, 1, *_like(input, dtype, device)).requires_grad_(requires_grad)


def rand_like(
    input: Tensor, *, dtype: DType | None = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    return _core._rand(input.shape, *_like(input, dtype, device)).requires_grad_(requires_grad)


def randn_like(
    input: Tensor, *, dtype: DType | None = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    return _core._randn(input.shape, *_like(input, dtype, device)).requires_grad_(requires_grad)
