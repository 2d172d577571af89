"""A module's `state_dict` as a checkpoint holds it: tensors, and JSON for all else."""

import json
from collections.abc import Mapping
from typing import Any

from wick import _core
from wick._core import Tensor
from wick.nn import Module
from wick.nn._state import StateDict


def pack_state(model: Module) -> _core._ModelState:
    state = model.state_dict()
    tensors = {name: value for name, value in state.items() if isinstance(value, Tensor)}
    values = {
        name: _encode(value, name, tensors) for name, value in state.items() if name not in tensors
    }
    for names in model._tied_names():
        stored = [name for name in names if name in tensors]
        for name in stored[1:]:
            if tensors[name].data_ptr() == tensors[stored[0]].data_ptr():
                del tensors[name]
    versions = {
        prefix[:-1]: module._version
        for prefix, module in model._walk()
        if module._version != Module._version
    }
    described = json.dumps({"values": values, "versions": versions}) if values or versions else ""
    return _core._ModelState(tensors, described)


def unpack_state(model: Module, saved: _core._ModelState) -> StateDict:
    described = json.loads(saved.values or '{"values": {}, "versions": {}}')
    tensors = dict(saved.tensors)
    if model._overrides("load_state_dict") or model._has_loading_hooks():
        # They lie in the mapped file, and the model's own code may keep them.
        tensors = {name: x.clone() for name, x in tensors.items()}
    values = {name: _decode(value, tensors) for name, value in described["values"].items()}
    state = StateDict(tensors | values)
    for prefix, _ in model._walk():
        version = described["versions"].get(prefix[:-1], Module._version)
        state._metadata[prefix[:-1]] = {"version": version}
    return state


def _encode(value: Any, name: str, tensors: dict[str, Tensor]) -> Any:
    """What JSON lacks becomes an object with its kind as the only key. Tensors go to `tensors`."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, Tensor):
        tensors[name] = value
        return {"tensor": name}
    if isinstance(value, Mapping):
        return {"dict": _encode([[key, item] for key, item in value.items()], name, tensors)}
    if isinstance(value, list | tuple):
        items = [_encode(item, f"{name}.{i}", tensors) for i, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    raise TypeError(
        f"save_checkpoint: {name} may hold tensors, numbers, strings, None, lists, tuples and "
        f"dicts, but is a {type(value).__name__}"
    )


def _decode(value: Any, tensors: dict[str, Tensor]) -> Any:
    match value:
        case list():
            return [_decode(item, tensors) for item in value]
        case {"tensor": name}:
            return tensors.pop(name)
        case {"dict": pairs}:
            return dict(_decode(pairs, tensors))
        case {"tuple": items}:
            return tuple(_decode(items, tensors))
    return value
