"""Ops with a gradient of their own, and gradient checkpointing."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from wick import _core
from wick._core import Tensor

__all__ = ["Function", "FunctionCtx", "checkpoint"]

R = TypeVar("R")

# Whether a checkpoint's function is running again, and so must not count as another batch.
_is_replaying = ContextVar("is_replaying", default=False)


class FunctionCtx:
    """What a Function's forward leaves for its backward. It takes any attribute."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._saved: Sequence[Tensor | None] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Unlike attributes, these are checked for changes in place, and dropped by checkpoint."""
        for x in tensors:
            if not isinstance(x, Tensor | None):
                raise TypeError(f"save_for_backward: expected tensors, but got {type(x).__name__}")
        self._saved = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Has nothing to do: the tape sees which of the inputs that forward returns it changed."""

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        return tuple(self._saved)

    def _take_saved(self) -> Sequence[Tensor | None]:
        saved, self._saved = self._saved, ()
        return saved


class Function:
    """Subclasses define a static `forward` and `backward`, and are called through `apply`."""

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        """Gives a tensor, or a tuple. Nothing in it is recorded."""
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """From a gradient for each result, gives one for each argument. None stands for zeros."""
        raise NotImplementedError(
            "a Function must define backward, or take no input that requires a gradient"
        )

    @classmethod
    def apply(cls, *args: Any) -> Any:
        inputs, input_places = _find_tensors(args)
        records = _core.is_grad_enabled()
        ctx = FunctionCtx(
            tuple(records and isinstance(x, Tensor) and x.requires_grad for x in args)
        )
        rule = _Backward(cls, ctx, input_places)
        returned: Any = None

        def forward() -> tuple[list[Tensor], Sequence[Tensor | None]]:
            nonlocal returned
            returned = cls.forward(ctx, *args)
            results, rule.result_places = _find_tensors(_as_tuple(returned))
            rule.result_count = len(_as_tuple(returned))
            return results, ctx._take_saved()

        recorded = _core._apply_function(cls.__name__, inputs, forward, rule)
        results = _replaced(_as_tuple(returned), rule.result_places, recorded)
        return tuple(results) if isinstance(returned, tuple) else results[0]


class _Backward:
    """What the tape keeps of a call. It holds no argument and no result."""

    def __init__(self, function: type[Function], ctx: FunctionCtx, input_places: list[int]) -> None:
        self.function = function
        self.ctx = ctx
        self.input_places = input_places
        self.result_places: list[int] = []
        self.result_count = 0

    def __call__(
        self, gradients: Sequence[Tensor], saved: Sequence[Tensor | None]
    ) -> list[Tensor | None]:
        incoming = _replaced([None] * self.result_count, self.result_places, gradients)
        self.ctx._saved = saved
        try:
            parts = _as_tuple(self.function.backward(self.ctx, *incoming))
        finally:
            self.ctx._take_saved()
        name, count = self.function.__name__, len(self.ctx.needs_input_grad)
        if len(parts) < count or any(part is not None for part in parts[count:]):
            raise _core.Error(
                f"{name}: backward must give a gradient for each of the {count} arguments, "
                f"but gave {len(parts)}"
            )
        for part in parts:
            if not isinstance(part, Tensor | None):
                raise TypeError(
                    f"{name}: backward must give tensors or None, but gave {type(part).__name__}"
                )
        return [parts[place] for place in self.input_places]


def checkpoint(function: Callable[..., R], /, *inputs: Any, **keywords: Any) -> R:
    """Gives `function(*inputs, **keywords)`, but keeps only the inputs for backward.

    Backward calls the function again, with the same random numbers.
    """
    tensors, places = _find_tensors(inputs)
    others = _replaced(inputs, places, [None] * len(places))
    first_result: list[R] = []
    is_first = True

    def run(given: Sequence[Tensor]) -> None:
        nonlocal is_first
        token = _is_replaying.set(_is_replaying.get() or not is_first)
        try:
            result = function(*_replaced(others, places, given), **keywords)
        finally:
            _is_replaying.reset(token)
        if is_first:
            first_result.append(result)
            is_first = False

    _core._checkpoint(run, tensors)
    # The tape keeps `run`, and the result keeps the tape: a cycle that Python could not see.
    return first_result.pop()


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return values if isinstance(values, tuple) else (values,)


def _find_tensors(values: Sequence[Any]) -> tuple[list[Tensor], list[int]]:
    places = [i for i, x in enumerate(values) if isinstance(x, Tensor)]
    return [values[i] for i in places], places


def _replaced(values: Sequence[Any], places: list[int], replacements: Sequence[Any]) -> list[Any]:
    changed = list(values)
    for place, replacement in zip(places, replacements, strict=True):
        changed[place] = replacement
    return changed
