"""Modules that hold others."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, TypeVar, overload

from wick._core import Tensor
from wick.nn._module import Module
from wick.nn._parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterList", "Sequential"]

L = TypeVar("L", bound="ModuleList")


class ModuleList(Module):
    """Its modules are named "0", "1" and so on."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(modules or ())

    def append(self: L, module: Module) -> L:
        # A slice of a Sequential keeps its names, so the next number may be taken.
        free = (str(i) for i in itertools.count(len(self)) if str(i) not in vars(self))
        self.add_module(next(free), module)
        return self

    def extend(self: L, modules: Iterable[Module]) -> L:
        for module in modules:
            self.append(module)
        return self

    def __iadd__(self: L, modules: Iterable[Module]) -> L:
        return self.extend(modules)

    def __len__(self) -> int:
        return len(self._members(Module))

    def __iter__(self) -> Iterator[Module]:
        return (module for _, module in self._members(Module))

    @overload
    def __getitem__(self, index: int) -> Module: ...
    @overload
    def __getitem__(self: L, index: slice) -> L: ...
    def __getitem__(self, index: int | slice) -> Module:
        if not isinstance(index, slice):
            return list(self)[index]
        if isinstance(self, Sequential):
            return Sequential(dict(self._members(Module)[index]))
        return ModuleList(list(self)[index])

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._members(Module)[index][0], module)


class Sequential(ModuleList):
    """Gives each module what the one before it returned. One mapping may name them all."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        for item in modules:
            if isinstance(item, Mapping) and not isinstance(item, Module):
                for name, module in item.items():
                    self.add_module(name, module)
            else:
                self.append(item)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleDict(Module, MutableMapping[str, Module]):
    # Modules are compared by identity, unlike mappings.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        self.update(modules or {})

    def __getitem__(self, name: str) -> Module:
        return dict(self._members(Module))[name]

    def __setitem__(self, name: str, module: Module) -> None:
        self.add_module(name, module)

    def __delitem__(self, name: str) -> None:
        del vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._members(Module))

    def __len__(self) -> int:
        return len(self._members(Module))


class ParameterList(Module):
    """Its parameters are named "0", "1" and so on. A plain tensor becomes a Parameter."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        self.extend(() if values is None else values)

    def append(self, value: Tensor) -> "ParameterList":
        parameter = value if isinstance(value, Parameter) else Parameter(value)
        self.register_parameter(str(len(self)), parameter)
        return self

    def extend(self, values: Iterable[Tensor]) -> "ParameterList":
        for value in values:
            self.append(value)
        return self

    def __len__(self) -> int:
        return len(self._members(Parameter))

    def __iter__(self) -> Iterator[Parameter]:
        return (parameter for _, parameter in self._members(Parameter))

    def __getitem__(self, index: int) -> Parameter:
        return list(self)[index]
