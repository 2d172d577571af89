"""The GPUs."""

from wick import _core

__all__ = ["is_available", "synchronize"]


def is_available() -> bool:
    """Whether the first GPU can be used. If one is there and cannot, a warning says why."""
    return _core.device("auto").type == "cuda"


def synchronize(device: str | _core.device = "cuda") -> None:
    """Waits for the work that wick has queued."""
    _core.device(device).synchronize()
