"""Functions that only rearrange their arguments for other ops."""

from collections.abc import Sequence

from wick import _core
from wick._core import Tensor

__all__ = ["einsum", "is_tensor"]


def einsum(equation: str, *operands: Tensor | Sequence[Tensor]) -> Tensor:
    """Operands are contracted from left to right."""
    tensors: list[Tensor] = []
    for operand in operands:
        tensors.extend([operand] if isinstance(operand, Tensor) else operand)
    return _core._einsum(equation, tensors)


def is_tensor(obj: object) -> bool:
    return isinstance(obj, Tensor)
