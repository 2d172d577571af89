"""What models are made of."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from wick import _core
from wick._core import Tensor
from wick._creation import as_tensor

__all__ = ["Module", "Parameter"]

T = TypeVar("T")
M = TypeVar("M", bound="Module")


class Parameter(Tensor):
    """A tensor that a module trains, once it is one of the module's attributes."""

    def __init__(self, data: Tensor, requires_grad: bool = True) -> None:
        super().__init__(data.detach().requires_grad_(requires_grad))

    def __deepcopy__(self, memo: object) -> "Parameter":
        return Parameter(self.detach().clone(), self.requires_grad)


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def _distinct(named: Iterable[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    """What is tied keeps only its first name."""
    seen: set[int] = set()
    for name, value in named:
        if id(value) not in seen:
            seen.add(id(value))
            yield name, value


def _as_native(tensors: Iterable[tuple[str, Tensor]]) -> _core._Module:
    """Handles to the same tensors, for what C++ does to a module."""
    return _core._Module(list(tensors))


class Module:
    """Attributes that are Parameters or Modules belong to it. Subclasses define `forward`."""

    forward: Callable[..., Any]
    training = True
    # The names of the buffers, and whether each is saved.
    _buffers: Mapping[str, bool] = MappingProxyType({})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        # A computed tensor in a parameter's place would silently drop out of training.
        if isinstance(vars(self).get(name), Parameter) and not isinstance(value, Parameter | None):
            raise TypeError(f"{name} must stay a Parameter, but was given a {type(value).__name__}")
        super().__setattr__(name, value)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        setattr(self, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """For what moves with the module but is not trained. Only a persistent one is saved."""
        setattr(self, name, tensor)
        self._buffers = {**self._buffers, name: persistent}

    def add_module(self, name: str, module: "Module") -> None:
        if not isinstance(module, Module):
            raise TypeError(f"{name} must be a Module, but is a {type(module).__name__}")
        if hasattr(type(self), name):
            raise KeyError(f"{name} is taken by an attribute of {type(self).__name__}")
        setattr(self, name, module)

    def _members(self, kind: type[T]) -> list[tuple[str, T]]:
        return [(name, value) for name, value in vars(self).items() if isinstance(value, kind)]

    def _walk(self, prefix: str = "") -> Iterator[tuple[str, "Module"]]:
        """This module and those inside, each with what its names start with."""
        yield prefix, self
        for name, child in self._members(Module):
            yield from child._walk(f"{prefix}{name}.")

    def _own_buffers(self) -> list[tuple[str, Tensor]]:
        return [(name, tensor) for name, tensor in self._members(Tensor) if name in self._buffers]

    def _state(self) -> Iterator[tuple[str, Tensor]]:
        """What is saved, under all its names."""
        for prefix, module in self._walk():
            for name, tensor in module._members(Tensor):
                if isinstance(tensor, Parameter) or module._buffers.get(name):
                    yield prefix + name, tensor

    def _native(self) -> _core._Module:
        return _as_native(self._state())

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        return _distinct(self._members(Module))

    def named_modules(self) -> Iterator[tuple[str, "Module"]]:
        return _distinct((prefix[:-1], module) for prefix, module in self._walk())

    def named_parameters(self) -> Iterator[tuple[str, Parameter]]:
        return _distinct(
            (prefix + name, parameter)
            for prefix, module in self._walk()
            for name, parameter in module._members(Parameter)
        )

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        return _distinct(
            (prefix + name, buffer)
            for prefix, module in self._walk()
            for name, buffer in module._own_buffers()
        )

    def children(self) -> Iterator["Module"]:
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator["Module"]:
        return (module for _, module in self.named_modules())

    def parameters(self) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters())

    def buffers(self) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers())

    def state_dict(self) -> dict[str, Tensor]:
        """Detached views of the parameters and the persistent buffers."""
        return {name: tensor.detach() for name, tensor in self._state()}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Takes PyTorch's and NumPy's tensors too, and changes nothing if it fails."""
        state = {name: as_tensor(value) for name, value in state_dict.items()}
        self._native().load_state_dict(state, strict)
        own = dict(self._state())
        loaded = {id(own[name]) for name in state if name in own}
        missing = [name for name, tensor in own.items() if id(tensor) not in loaded]
        return IncompatibleKeys(missing, [name for name in state if name not in own])

    def apply(self: M, fn: Callable[["Module"], object]) -> M:
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def zero_grad(self) -> None:
        for parameter in self.parameters():
            parameter.grad = None

    def requires_grad_(self: M, requires_grad: bool = True) -> M:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def train(self: M, mode: bool = True) -> M:
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self: M) -> M:
        return self.train(False)

    def to(
        self: M,
        device: str | _core.device | _core.dtype | None = None,
        dtype: _core.dtype | None = None,
    ) -> M:
        """Changes the tensors in place, and drops their gradients. Only floats take the dtype."""
        if isinstance(device, _core.dtype):
            device, dtype = None, device
        _as_native([*self.named_parameters(), *self.named_buffers()]).to(device, dtype)
        return self

    def cpu(self: M) -> M:
        return self.to("cpu")

    def cuda(self: M) -> M:
        return self.to("cuda")

    def half(self: M) -> M:
        return self.to(_core.dtype.float16)

    def bfloat16(self: M) -> M:
        return self.to(_core.dtype.bfloat16)

    def float(self: M) -> M:
        return self.to(_core.dtype.float32)

    def double(self: M) -> M:
        return self.to(_core.dtype.float64)

    def __repr__(self) -> str:
        own = ", ".join(f"{name}={list(x.shape)}" for name, x in self._members(Parameter))
        lines = "".join(f"\n({name}): {child!r}" for name, child in self._members(Module))
        inner = lines.replace("\n", "\n  ") + "\n" if lines else ""
        return f"{type(self).__name__}({own}{inner})"
