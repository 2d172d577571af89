"""Giving a module a state."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from wick import _core
from wick._core import Tensor
from wick._creation import as_tensor

if TYPE_CHECKING:
    from wick.nn._module import Module

EXTRA_STATE = "_extra_state"


class StateDict(OrderedDict[str, Any]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # By the name of each module, what its `_load_from_state_dict` is told.
        self._metadata: dict[str, dict[str, Any]] = {}


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def copy_into(own: Mapping[str, Tensor], state: Mapping[str, Any], strict: bool) -> None:
    """Checks all of the state before it changes anything."""
    tensors = {}
    for name, value in state.items():
        try:
            tensors[name] = as_tensor(value)
        except TypeError as error:
            given = type(value).__name__
            raise TypeError(
                f"load_state_dict: {name!r} must be a tensor, but is a {given}"
            ) from error
    _core._Module(list(own.items())).load_state_dict(tensors, strict)


def load_by_names(model: "Module", state: Mapping[str, Any], strict: bool) -> IncompatibleKeys:
    own = dict(model._named_state())
    copy_into(own, state, strict)
    loaded = {id(own[name]) for name in state if name in own}
    missing = [name for name, tensor in own.items() if id(tensor) not in loaded]
    return IncompatibleKeys(missing, [name for name in state if name not in own])


def load_by_modules(model: "Module", given: Mapping[str, Any], strict: bool) -> IncompatibleKeys:
    """Calls each module's `_load_from_state_dict`, parents first, with its part of the state."""
    metadata = getattr(given, "_metadata", {})
    state = {
        name: as_tensor(x) if hasattr(x, "__dlpack__") and not name.endswith(EXTRA_STATE) else x
        for name, x in given.items()
    }
    for names in model._tied_names():
        if found := [state[name] for name in names if name in state]:
            state = dict.fromkeys(names, found[0]) | state
    keys = IncompatibleKeys([], [])
    errors: list[str] = []

    def load(module: "Module", part: dict[str, Any], prefix: str) -> None:
        # As in PyTorch, modules always report the keys that do not fit.
        module._load_from_state_dict(
            part, prefix, metadata.get(prefix[:-1], {}), True, *keys, errors
        )
        for name, child in module._modules.items():
            start = f"{prefix}{name}."
            load(child, {key: x for key, x in part.items() if key.startswith(start)}, start)

    with _restored_on_failure(model):
        load(model, state, "")
        if errors:
            raise _core.Error(f"load_state_dict: {'; '.join(errors)}")
        if strict:
            _core._refuse_mismatch(*keys, "load_state_dict")
    return keys


@contextmanager
def _restored_on_failure(model: "Module") -> Iterator[None]:
    """An override may read what was just loaded, so the copies cannot wait for all the checks."""
    tensors = [x.detach() for x in (*model.parameters(), *model.buffers())]
    backups = [x.to("cpu", copy=True) for x in tensors]
    try:
        yield
    except BaseException:
        for x, backup in zip(tensors, backups, strict=True):
            with suppress(_core.Error):  # What is read-only has not changed.
                x.copy_(backup)
        raise
