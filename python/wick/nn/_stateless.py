"""Functions as modules, mostly for Sequential."""

from collections.abc import Callable
from typing import Any, ClassVar

from wick import _core
from wick._core import Tensor
from wick.nn import functional as F
from wick.nn._module import Module

__all__ = [
    "ELU",
    "GELU",
    "AdaptiveAvgPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "Dropout",
    "Flatten",
    "Identity",
    "L1Loss",
    "LeakyReLU",
    "LogSoftmax",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "ReLU",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "Upsample",
]


class Dropout(Module):
    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p <= 1:
            raise _core.Error(f"Dropout: p must be from 0 to 1, but is {p}")
        self.p = p

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training)


class Identity(Module):
    def forward(self, input: Tensor) -> Tensor:
        return input


class Flatten(Module):
    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)


class _Function(Module):
    """It is made with those of a function's arguments that follow the tensors it is called with."""

    _function: ClassVar[Callable[..., Tensor]]

    def __init__(self, *args: Any, inplace: bool = False, **kwargs: Any) -> None:
        """`inplace` only permits a change in place, so it is ignored."""
        self._args, self._kwargs = args, kwargs

    def forward(self, *tensors: Tensor) -> Tensor:
        return type(self)._function(*tensors, *self._args, **self._kwargs)


class ReLU(_Function):
    _function = F.relu


class LeakyReLU(_Function):
    _function = F.leaky_relu


class ELU(_Function):
    _function = F.elu


class GELU(_Function):
    _function = F.gelu


class SiLU(_Function):
    _function = F.silu


class Sigmoid(_Function):
    _function = F.sigmoid


class Tanh(_Function):
    _function = F.tanh


class Softplus(_Function):
    _function = F.softplus


class Softmax(_Function):
    _function = F.softmax


class LogSoftmax(_Function):
    _function = F.log_softmax


class MaxPool1d(_Function):
    _function = F.max_pool1d


class MaxPool2d(_Function):
    _function = F.max_pool2d


class AvgPool1d(_Function):
    _function = F.avg_pool1d


class AvgPool2d(_Function):
    _function = F.avg_pool2d


class AdaptiveAvgPool2d(_Function):
    _function = F.adaptive_avg_pool2d


class Upsample(_Function):
    _function = F.interpolate


class CrossEntropyLoss(_Function):
    _function = F.cross_entropy


class MSELoss(_Function):
    _function = F.mse_loss


class L1Loss(_Function):
    _function = F.l1_loss


class BCELoss(_Function):
    _function = F.binary_cross_entropy


class BCEWithLogitsLoss(_Function):
    _function = F.binary_cross_entropy_with_logits
