"""What models are made of."""

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

from wick import _core
from wick._core import Tensor
from wick._grad_mode import no_grad
from wick.nn import _state
from wick.nn._parameter import Parameter

__all__ = ["Module"]

T = TypeVar("T")
M = TypeVar("M", bound="Module")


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


def _conversion(
    device: str | _core.device | None = None, dtype: _core.dtype | None = None
) -> Callable[[Tensor], Tensor]:
    if dtype is not None and not dtype.is_floating_point:
        raise _core.Error(f"Module: to takes a float dtype, but was given {dtype}")
    target = None if device is None else _core.device(device)
    # So that a tied buffer stays one. Holding the originals would keep both models in memory.
    converted: dict[int, tuple[weakref.ref[Tensor], Tensor]] = {}

    def convert(x: Tensor) -> Tensor:
        kind = dtype if dtype is not None and x.is_floating_point() else x.dtype
        if (target or x.device, kind) == (x.device, x.dtype):
            return x
        if id(x) not in converted or converted[id(x)][0]() is not x:
            converted[id(x)] = weakref.ref(x), x.to(target, kind)
        return converted[id(x)][1]

    return convert


class Module:
    """Attributes that are Parameters or Modules belong to it. Subclasses define `forward`."""

    forward: Callable[..., Any]
    training = True
    # The names of the buffers, and whether each is saved.
    _buffer_names: Mapping[str, bool] = MappingProxyType({})
    # A state tells `_load_from_state_dict` which version of the class saved it.
    _version = 1

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        earlier = vars(self).get(name)
        # Anything else in a member's place would silently drop out of training and saving.
        if isinstance(earlier, Parameter):
            _require(Parameter, name, value, "stay")
        elif isinstance(earlier, Module) and not isinstance(value, Parameter):
            _require(Module, name, value, "stay")
        elif name in self._buffer_names:
            _require(Tensor, name, value, "stay")
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._buffer_names = {
            other: saved for other, saved in self._buffer_names.items() if other != name
        }

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        _require(Parameter, name, param)
        setattr(self, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """For what moves with the module but is not trained. Only a persistent one is saved."""
        _require(Tensor, name, tensor)
        setattr(self, name, Tensor(tensor) if isinstance(tensor, Parameter) else tensor)
        self._buffer_names = {**self._buffer_names, name: persistent}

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

    # PyTorch's names for a module's own members, which overrides read.

    @property
    def _parameters(self) -> Mapping[str, Parameter]:
        return MappingProxyType(dict(self._members(Parameter)))

    @property
    def _buffers(self) -> Mapping[str, Tensor]:
        plain = ((name, x) for name, x in self._members(Tensor) if not isinstance(x, Parameter))
        return MappingProxyType({name: x for name, x in plain if name in self._buffer_names})

    @property
    def _modules(self) -> Mapping[str, "Module"]:
        return MappingProxyType(dict(self._members(Module)))

    def _own_state(self, prefix: str) -> dict[str, Tensor]:
        saved = [(name, x) for name, x in self._buffers.items() if self._buffer_names[name]]
        return {prefix + name: x for name, x in (*self._members(Parameter), *saved)}

    def _named_state(self) -> Iterator[tuple[str, Tensor]]:
        """The parameters and the persistent buffers, under all their names."""
        for prefix, module in self._walk():
            yield from module._own_state(prefix).items()

    def _tied_names(self) -> list[list[str]]:
        """For each of those that has several."""
        by_tensor: dict[int, list[str]] = {}
        for name, tensor in self._named_state():
            by_tensor.setdefault(id(tensor), []).append(name)
        return [names for names in by_tensor.values() if len(names) > 1]

    def _native(self) -> _core._Module:
        """Handles to the same tensors, for what C++ does to a module."""
        return _core._Module(list(self._named_state()))

    def _overrides(self, method: str) -> bool:
        return getattr(getattr(self, method), "__func__", None) is not getattr(Module, method)

    def _has_loading_hooks(self) -> bool:
        hooks = "_load_from_state_dict", "set_extra_state"
        return any(module._overrides(hook) for module in self.modules() for hook in hooks)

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
            for name, buffer in module._buffers.items()
        )

    def children(self) -> Iterator["Module"]:
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator["Module"]:
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers())

    def get_extra_state(self) -> Any:
        """A subclass that defines this and `set_extra_state` has the result saved with it."""
        raise NotImplementedError(f"{type(self).__name__} has no get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no set_extra_state")

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Detached views of the parameters and the persistent buffers, and any extra state."""
        state = _state.StateDict() if destination is None else destination
        if isinstance(state, _state.StateDict):
            state._metadata[prefix[:-1]] = {"version": self._version}
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, child in self._members(Module):
            child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return state

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        for name, tensor in self._own_state(prefix).items():
            destination[name] = tensor if keep_vars else tensor.detach()
        if self._overrides("get_extra_state"):
            destination[prefix + _state.EXTRA_STATE] = self.get_extra_state()

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> _state.IncompatibleKeys:
        """Takes PyTorch's and NumPy's tensors too, and changes no tensor if it fails."""
        if not isinstance(state_dict, Mapping):
            given = type(state_dict).__name__
            raise TypeError(f"load_state_dict: expected names with tensors, but got a {given}")
        if self._has_loading_hooks():
            return _state.load_by_modules(self, state_dict, strict)
        return _state.load_by_names(self, state_dict, strict)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Loads what `_save_to_state_dict` saved: this module's own, but not its children's."""
        own = self._own_state(prefix)
        _state.copy_into(own, {key: state_dict[key] for key in own if key in state_dict}, False)
        expected = list(own)
        if self._overrides("set_extra_state"):
            expected.append(prefix + _state.EXTRA_STATE)
            if expected[-1] in state_dict:
                self.set_extra_state(state_dict[expected[-1]])
        if strict:
            inner = tuple(f"{prefix}{name}." for name in self._modules)
            here = [
                key for key in state_dict if key.startswith(prefix) and not key.startswith(inner)
            ]
            missing_keys += [key for key in expected if key not in state_dict]
            unexpected_keys += [key for key in here if key not in expected]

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

    def _apply(self: M, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> M:
        """Every conversion goes through this. Parameters change in place, with their gradients."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        with no_grad():
            for parameter in self._parameters.values():
                gradient = parameter.grad if parameter.requires_grad else None
                parameter.data = fn(parameter)
                if gradient is not None:
                    parameter.grad = fn(gradient)
        # Buffers are replaced, since the tensor that was registered may have other users.
        for name, buffer in self._buffers.items():
            setattr(self, name, fn(buffer))
        return self

    def to(
        self: M,
        device: str | _core.device | _core.dtype | None = None,
        dtype: _core.dtype | None = None,
    ) -> M:
        """Only floats take a dtype."""
        if isinstance(device, _core.dtype):
            device, dtype = None, device
        return self._apply(_conversion(device, dtype))

    def cpu(self: M) -> M:
        return self._apply(_conversion(device="cpu"))

    def cuda(self: M) -> M:
        return self._apply(_conversion(device="cuda"))

    def half(self: M) -> M:
        return self._apply(_conversion(dtype=_core.dtype.float16))

    def bfloat16(self: M) -> M:
        return self._apply(_conversion(dtype=_core.dtype.bfloat16))

    def float(self: M) -> M:
        return self._apply(_conversion(dtype=_core.dtype.float32))

    def double(self: M) -> M:
        return self._apply(_conversion(dtype=_core.dtype.float64))

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={list(x.shape)}" for name, x in self._members(Parameter))

    def __repr__(self) -> str:
        lines = "".join(f"\n({name}): {child!r}" for name, child in self._members(Module))
        inner = lines.replace("\n", "\n  ") + "\n" if lines else ""
        return f"{type(self).__name__}({self.extra_repr()}{inner})"
