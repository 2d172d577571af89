"""What modules train."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from wick import _core
from wick._core import Tensor
from wick._creation import Device, empty

__all__ = ["Parameter"]


class Parameter(Tensor):
    """A tensor that a module trains, once it is one of the module's attributes."""

    def __init__(self, data: Tensor, requires_grad: bool = True) -> None:
        super().__init__(data.detach().requires_grad_(requires_grad))

    def __deepcopy__(self, memo: object) -> "Parameter":
        return type(self)(self.detach().clone(), self.requires_grad)


def _keeping_the_parameter(convert: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A plain handle to the same tensor would not be trained by the module that is given it."""

    def method(self: Parameter, *args: Any, **kwargs: Any) -> Tensor:
        result = convert(self, *args, **kwargs)
        is_same = (result.dtype, result.device) == (self.dtype, self.device)
        return self if is_same and result.data_ptr() == self.data_ptr() else result

    return method


for _name in ("to", "type_as", "cpu", "cuda", "float", "half", "bfloat16", "double", "contiguous"):
    setattr(Parameter, _name, _keeping_the_parameter(getattr(Tensor, _name)))


def shared_parameter(tensor: Tensor) -> Parameter:
    """Another handle to a leaf that a model of C++ computes with, so it has the same gradient."""
    parameter = Parameter.__new__(Parameter)
    Tensor.__init__(parameter, tensor)
    return parameter


def empty_parameter(shape: Sequence[int], device: Device, dtype: _core.dtype | None) -> Parameter:
    """For a layer's `reset_parameters` to fill."""
    return Parameter(empty(shape, device=device, dtype=dtype))


def draw_initial_values(parameters: Iterable[Tensor | None], fan_in: int) -> None:
    """As the layers of C++ do, so a seed gives the same in both languages and in every dtype."""
    for parameter in parameters:
        if parameter is not None:
            parameter.detach().copy_(_core._initial_values(parameter.shape, fan_in))
