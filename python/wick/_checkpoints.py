"""One safetensors file with all that a run needs to go on. C++ reads and writes the same."""

import functools
import os
from collections.abc import Mapping

from wick import _core
from wick._core import CheckpointInfo
from wick._model_state import pack_state, unpack_state
from wick.nn import Module
from wick.optim import Optimizer

__all__ = ["load_checkpoint", "save_checkpoint"]


def _check(op: str, model: object, optimizer: object) -> None:
    if not isinstance(model, Module) or not isinstance(optimizer, Optimizer | None):
        raise TypeError(
            f"{op}: expected a Module and an Optimizer of wick after the path, but got "
            f"{type(model).__name__} and {type(optimizer).__name__}"
        )


def save_checkpoint(
    path: str | os.PathLike[str],
    model: Module,
    optimizer: Optimizer,
    *,
    step: int = 0,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Saves the random state too. An existing file is replaced only by a complete one."""
    _check("save_checkpoint", model, optimizer)
    for key, value in (metadata or {}).items():
        if not isinstance(value, str):
            raise TypeError(f"save_checkpoint: metadata holds strings, but {key!r} is {value!r}")
    optimizer._send_groups("save_checkpoint")
    _core._save_checkpoint(
        path, model._native(), pack_state(model), optimizer._native, step, dict(metadata or {})
    )


def load_checkpoint(
    path: str | os.PathLike[str], model: Module, optimizer: Optimizer | None = None
) -> CheckpointInfo:
    """Changes nothing unless all of it fits. With an optimizer, the random state is loaded too."""
    _check("load_checkpoint", model, optimizer)
    load_model = functools.partial(_load_model, path, model)
    if optimizer is None:
        return _core._load_checkpoint(path, model._native(), load_model, None)
    optimizer._send_groups("load_checkpoint")
    info = _core._load_checkpoint(path, model._native(), load_model, optimizer._native)
    optimizer._receive_groups()
    return info


def _load_model(path: str | os.PathLike[str], model: Module, saved: _core._ModelState) -> None:
    try:
        model.load_state_dict(unpack_state(model, saved))
    except _core.Error as error:
        raise _core.Error(f"{path}: {error}") from error
