"""What models are made of."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from wick import _core
from wick._core import Tensor
from wick._creation import as_tensor
from wick.nn._parameter import Parameter

__all__ = ["Module"]

T = TypeVar("T")
M = TypeVar("M", bound="Module")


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


def _require(kind: type, name: str, value: object, verb: str = "be") -> None:
    if value is not None and not isinstance(value, kind):
        given = type(value).__name__
        raise TypeError(f"{name} must {verb} a {kind.__name__}, but was given a {given}")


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
        earlier = vars(self).get(name)
        # Anything else in a member's place would silently drop out of training and saving.
        if isinstance(earlier, Parameter):
            _require(Parameter, name, value, "stay")
        elif isinstance(earlier, Module) and not isinstance(value, Parameter):
            _require(Module, name, value, "stay")
        elif name in self._buffers:
            _require(Tensor, name, value, "stay")
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._buffers = {other: saved for other, saved in self._buffers.items() if other != name}

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        _require(Parameter, name, param)
        setattr(self, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """For what moves with the module but is not trained. Only a persistent one is saved."""
        _require(Tensor, name, tensor)
        setattr(self, name, Tensor(tensor) if isinstance(tensor, Parameter) else tensor)
        self._buffers = {**self._buffers, name: persistent}

    def add_module(self, name: str, module: "Module") -> None:
        if not isinstance(module, Module):
            raise TypeError(f"{name} must be a Module, but is a {type(module).__name__}")
        if hasattr(type(self), name):
            raise KeyError(f"{name} is taken by an attribute of {type(self).__name__}")
        setattr(self, name, module)

    def get_submodule(self, target: str) -> "Module":
        """By its name in `named_modules`."""
        for prefix, module in self._walk():
            if prefix[:-1] == target:
                return module
        raise AttributeError(f"{type(self).__name__} has no module {target!r}")

    def _members(self, kind: type[T]) -> list[tuple[str, T]]:
        return [(name, value) for name, value in vars(self).items() if isinstance(value, kind)]

    def _walk(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, "Module"]]:
        """This module and those inside, each with what its names start with."""
        yield prefix, self
        for name, child in self._members(Module) if recurse else ():
            yield from child._walk(f"{prefix}{name}.")

    def _own_buffers(self) -> list[tuple[str, Tensor]]:
        return [
            (name, tensor)
            for name, tensor in self._members(Tensor)
            if name in self._buffers and not isinstance(tensor, Parameter)
        ]

    def _named_state(self) -> Iterator[tuple[str, Tensor]]:
        """What is saved, under all its names."""
        for prefix, module in self._walk():
            saved = [(name, x) for name, x in module._own_buffers() if module._buffers[name]]
            for name, tensor in (*module._members(Parameter), *saved):
                yield prefix + name, tensor

    def _native(self) -> _core._Module:
        return _as_native(self._named_state())

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        return _distinct(self._members(Module))

    def named_modules(self) -> Iterator[tuple[str, "Module"]]:
        return _distinct((prefix[:-1], module) for prefix, module in self._walk())

    def named_parameters(self, *, recurse: bool = True) -> Iterator[tuple[str, Parameter]]:
        return _distinct(
            (prefix + name, parameter)
            for prefix, module in self._walk(recurse=recurse)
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

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers())

    def state_dict(self) -> dict[str, Tensor]:
        """Detached views of the parameters and the persistent buffers."""
        return {name: tensor.detach() for name, tensor in self._named_state()}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Takes PyTorch's and NumPy's tensors too, and changes nothing if it fails."""
        if not isinstance(state_dict, Mapping):
            given = type(state_dict).__name__
            raise TypeError(f"load_state_dict: expected names with tensors, but got a {given}")
        state = {}
        for name, value in state_dict.items():
            try:
                state[name] = as_tensor(value)
            except TypeError as error:
                given = type(value).__name__
                raise TypeError(
                    f"load_state_dict: {name!r} must be a tensor, but is a {given}"
                ) from error
        self._native().load_state_dict(state, strict)
        own = dict(self._named_state())
        loaded = {id(own[name]) for name in state if name in own}
        missing = [name for name, tensor in own.items() if id(tensor) not in loaded]
        return IncompatibleKeys(missing, [name for name in state if name not in own])

    def apply(self: M, fn: Callable[["Module"], object]) -> M:
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad.zero_()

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
        """Changes the parameters in place, and drops their gradients. Only floats take a dtype."""
        if isinstance(device, _core.dtype):
            device, dtype = None, device
        _as_native(self.named_parameters()).to(device, dtype)
        # Buffers are replaced, since the tensor that was registered may have other users.
        places = [(m, name, x) for m in self.modules() for name, x in m._own_buffers()]
        converted: dict[int, Tensor] = {}
        for module, name, x in places:
            if id(x) not in converted:
                target = x.device if device is None else _core.device(device)
                kind = dtype if dtype is not None and x.is_floating_point() else x.dtype
                converted[id(x)] = (
                    x if (target, kind) == (x.device, x.dtype) else x.to(target, kind)
                )
            setattr(module, name, converted[id(x)])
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
