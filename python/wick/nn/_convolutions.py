"""Convolutions, which pad with zeros."""

import math
from collections.abc import Sequence
from typing import ClassVar, TypeAlias

from wick import _core
from wick._core import Tensor
from wick._creation import Device
from wick.nn import functional as F
from wick.nn._module import Module
from wick.nn._parameter import draw_initial_values, empty_parameter

__all__ = ["Conv1d", "Conv2d", "ConvTranspose1d", "ConvTranspose2d"]

Size: TypeAlias = int | Sequence[int]


class _Filters(Module):
    _rank: ClassVar[int]
    in_channels: int
    out_channels: int
    groups: int

    def _per_dimension(self, size: Size) -> tuple[int, ...]:
        return tuple(size) if isinstance(size, Sequence) else (size,) * self._rank

    def _add_filters(
        self,
        rows: int,
        columns: int,
        kernel_size: Size,
        bias: bool,
        device: Device,
        dtype: _core.dtype | None,
    ) -> None:
        name = type(self).__name__
        kernel = self._per_dimension(kernel_size)
        if len(kernel) != self._rank or min(kernel) < 1:
            raise _core.Error(f"{name}: expected {self._rank} positive kernel sizes, not {kernel}")
        if self.groups < 1 or rows % self.groups or columns % self.groups:
            raise _core.Error(
                f"{name}: {self.in_channels} and {self.out_channels} channels do not divide into "
                f"{self.groups} groups"
            )
        self.kernel_size = kernel
        self.weight = empty_parameter((rows, columns // self.groups, *kernel), device, dtype)
        self.bias = empty_parameter((self.out_channels,), device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        draw_initial_values((self.weight, self.bias), math.prod(self.weight.shape[1:]))


class _Conv(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        device: Device = None,
        dtype: _core.dtype | None = None,
    ) -> None:
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.stride, self.dilation = map(self._per_dimension, (stride, dilation))
        self.padding = padding if isinstance(padding, str) else self._per_dimension(padding)
        self._add_filters(out_channels, in_channels, kernel_size, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        op = F.conv1d if self._rank == 1 else F.conv2d
        return op(
            input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class _ConvTranspose(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        *,
        device: Device = None,
        dtype: _core.dtype | None = None,
    ) -> None:
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.stride, self.dilation = map(self._per_dimension, (stride, dilation))
        self.padding, self.output_padding = map(self._per_dimension, (padding, output_padding))
        self._add_filters(in_channels, out_channels, kernel_size, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        op = F.conv_transpose1d if self._rank == 1 else F.conv_transpose2d
        geometry = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return op(input, self.weight, self.bias, *geometry)


class Conv1d(_Conv):
    _rank = 1


class Conv2d(_Conv):
    _rank = 2


class ConvTranspose1d(_ConvTranspose):
    _rank = 1


class ConvTranspose2d(_ConvTranspose):
    _rank = 2
