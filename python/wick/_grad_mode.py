"""Whether a thread records for gradients."""

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, ParamSpec, TypeVar, cast

from wick import _core

__all__ = ["enable_grad", "inference_mode", "no_grad", "set_grad_enabled"]

P = ParamSpec("P")
R = TypeVar("R")


class _GradMode:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        self._outer.append(_core.is_grad_enabled())
        _core._set_grad_enabled(self._enabled)

    def __exit__(self, *exception: object) -> None:
        _core._set_grad_enabled(self._outer.pop())

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            with _GradMode(self._enabled):
                result = function(*args, **kwargs)
            return cast(R, self._resume(result)) if inspect.isgenerator(result) else result

        return call

    def _resume(self, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """A generator's body runs after its function has returned."""
        step: Callable[[Any], Any] = generator.send
        argument: Any = None
        while True:
            try:
                with _GradMode(self._enabled):
                    item = step(argument)
            except StopIteration as stop:
                return stop.value
            try:
                step, argument = generator.send, (yield item)
            except BaseException as error:
                step, argument = generator.throw, error


class no_grad(_GradMode):
    """A context, or a decorator, in which this thread records nothing."""

    def __init__(self) -> None:
        super().__init__(False)


class inference_mode(no_grad):
    """The same as `no_grad`."""


class enable_grad(_GradMode):
    """Records again, inside `no_grad`."""

    def __init__(self) -> None:
        super().__init__(True)


class set_grad_enabled:
    """Takes effect at once. As a context, it also restores the earlier mode."""

    def __init__(self, mode: bool) -> None:
        self._outer = _core.is_grad_enabled()
        _core._set_grad_enabled(mode)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _core._set_grad_enabled(self._outer)
