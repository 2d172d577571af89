"""What the layers that load from Weights share. They load, and run, through those of C++."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from wick._core import Error, Share, Tensor, Weights
from wick.nn._module import Module
from wick.nn._parameter import shared_parameter

Size: TypeAlias = int | Share


def whole(size: Size) -> int:
    return size.whole if isinstance(size, Share) else size


def starts_with_weights(args: tuple[object, ...]) -> bool:
    return bool(args) and isinstance(args[0], Weights)


class Loadable(Module):
    # What the layer of C++ holds too, and so would not follow.
    _fixed: frozenset[str] = frozenset()

    def _adopt(self, tensors: Iterable[tuple[str, Tensor]]) -> None:
        """As parameters if they are trainable, or else as buffers."""
        for name, tensor in tensors:
            if tensor.requires_grad:
                setattr(self, name, shared_parameter(tensor))
            else:
                self.register_buffer(name, tensor)

    def _fix(self) -> None:
        self._fixed = frozenset(name for name in vars(self) if not name.startswith("_"))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._fixed and value is not vars(self).get(name):
            raise Error(
                f"{type(self).__name__}: {name} came from Weights, and cannot be replaced; give "
                "those the tensors, the device and the dtype that you want"
            )
        super().__setattr__(name, value)
