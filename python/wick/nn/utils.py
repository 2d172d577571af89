"""Clipping gradients. Neither function waits for the device."""

from collections.abc import Iterable

from wick import _core
from wick._core import Tensor

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def _listed(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [parameters] if isinstance(parameters, Tensor) else list(parameters)


def clip_grad_norm_(parameters: Tensor | Iterable[Tensor], max_norm: float) -> Tensor:
    """Scales the gradients to a joint 2-norm of at most `max_norm`, and returns what it was."""
    return _core._clip_grad_norm(_listed(parameters), max_norm)


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    _core._clip_grad_value(_listed(parameters), clip_value)
