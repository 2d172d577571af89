"""The part of wick.nn.functional that works on signals and images."""

import math
from collections.abc import Sequence

from wick import _core
from wick._core import Tensor

__all__ = [
    "adaptive_avg_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv_transpose1d",
    "conv_transpose2d",
    "group_norm",
    "interpolate",
    "max_pool1d",
    "max_pool2d",
]

Size = int | Sequence[int]


def _pairs(op: str, **sizes: Size) -> list[tuple[int, int]]:
    """Each argument as the extension takes it. `op` ends in its number of dimensions and "d"."""
    pairs = []
    for name, size in sizes.items():
        values = size if isinstance(size, Sequence) else (size,)
        if not 1 <= len(values) <= int(op[-2]):
            expected = "one number" if op[-2] == "1" else "one or two numbers"
            raise _core.Error(f"{op}: {name} must be {expected}, but is {size!r}")
        pairs.append((values[0], values[-1]))
    return pairs


def _refuse(op: str, **given: bool) -> None:
    for name, is_given in given.items():
        if is_given:
            raise _core.Error(f"{op}: {name} is not supported")


def _conv(
    op: str,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Size,
    padding: Size | str,
    dilation: Size,
    groups: int,
) -> Tensor:
    strides, dilations = _pairs(op, stride=stride, dilation=dilation)
    if padding == "same":
        if strides != (1, 1):
            raise _core.Error(f'{op}: padding "same" needs a stride of 1, but it is {stride!r}')
        totals = [d * (size - 1) for d, size in zip(dilations, weight.shape[2:], strict=False)]
        if any(total % 2 for total in totals):
            ends = [amount for total in reversed(totals) for amount in (0, total % 2)]
            input = _core._pad(input, ends, "constant", 0)
        padding = [total // 2 for total in totals]
    elif padding == "valid":
        padding = 0
    elif isinstance(padding, str):
        raise _core.Error(f'{op}: padding must be "same", "valid" or numbers, but is {padding!r}')
    (paddings,) = _pairs(op, padding=padding)
    run = _core._conv1d if op == "conv1d" else _core._conv2d
    return run(input, weight, bias, strides, paddings, dilations, groups)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    return _conv("conv1d", input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    return _conv("conv2d", input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    s, p, o, d = _pairs(
        "conv_transpose1d",
        stride=stride,
        padding=padding,
        output_padding=output_padding,
        dilation=dilation,
    )
    return _core._conv_transpose1d(input, weight, bias, s, p, o, d, groups)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    s, p, o, d = _pairs(
        "conv_transpose2d",
        stride=stride,
        padding=padding,
        output_padding=output_padding,
        dilation=dilation,
    )
    return _core._conv_transpose2d(input, weight, bias, s, p, o, d, groups)


def _windows(
    op: str, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size = 1
) -> list[tuple[int, int]]:
    stride = kernel_size if stride is None else stride
    return _pairs(op, kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)


def max_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    _refuse("max_pool1d", return_indices=return_indices)
    k, s, p, d = _windows("max_pool1d", kernel_size, stride, padding, dilation)
    return _core._max_pool1d(input, k, s, p, d, ceil_mode)


def max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    _refuse("max_pool2d", return_indices=return_indices)
    k, s, p, d = _windows("max_pool2d", kernel_size, stride, padding, dilation)
    return _core._max_pool2d(input, k, s, p, d, ceil_mode)


def avg_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    k, s, p, _ = _windows("avg_pool1d", kernel_size, stride, padding)
    return _core._avg_pool1d(input, k, s, p, ceil_mode, count_include_pad)


def avg_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    _refuse("avg_pool2d", divisor_override=divisor_override is not None)
    k, s, p, _ = _windows("avg_pool2d", kernel_size, stride, padding)
    return _core._avg_pool2d(input, k, s, p, ceil_mode, count_include_pad)


def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """None keeps a side."""
    sizes = output_size if isinstance(output_size, Sequence) else (output_size,) * 2
    sides = [input.size(d - len(sizes)) if size is None else size for d, size in enumerate(sizes)]
    (pair,) = _pairs("adaptive_avg_pool2d", output_size=sides)
    return _core._adaptive_avg_pool2d(input, pair)


def interpolate(
    input: Tensor,
    size: Size | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    _refuse("interpolate", antialias=antialias)
    count = input.ndim - 2
    sizes = [] if size is None else size if isinstance(size, Sequence) else [size]
    factors = [] if scale_factor is None else scale_factor
    if not isinstance(factors, Sequence):
        factors = [factors] * max(count, 1)
    if recompute_scale_factor and not sizes and len(factors) == count:
        sizes = [math.floor(n * factor) for n, factor in zip(input.shape[2:], factors, strict=True)]
        factors = []
    return _core._interpolate(input, sizes, factors, mode, bool(align_corners))


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    return _core._group_norm(input, num_groups, weight, bias, eps)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    return _core._batch_norm(
        input, running_mean, running_var, weight, bias, training, momentum, eps
    )
