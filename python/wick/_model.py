"""Models of one's own, which the engine batches and serves."""

import operator
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from wick._core import Batch, Config, Error, Tensor, Weights


class Model(ABC):
    """All that the engine knows of a model. A subclass is made from `(config, weights)`.

    The engine builds it more than once: first on a device that only counts, to learn its sizes and
    the memory that it needs. On a GPU its methods are captured, and then run without Python. So
    they read no values on the host, and keep nothing between calls except in Pages and State.
    """

    class Source(NamedTuple):
        """What `encode` takes: text of up to `length` tokens, or audio of exactly `length` samples,
        which gives `positions`."""

        kind: Literal["text", "audio"]
        length: int
        positions: int = 0

    def __init__(
        self, *, context: int, has_last_position: bool = False, source: Source | None = None
    ) -> None:
        """`context` is the longest sequence that it was made for. With `has_last_position` it has
        no positions beyond that, as with a learned table of them."""
        if source is not None:
            source = Model.Source(source.kind, *map(operator.index, source[1:]))
        self._traits = operator.index(context), bool(has_last_position), source

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """The last layer's output, [tokens, width]."""

    @abstractmethod
    def logits(self, hidden: Tensor) -> Tensor:
        """[rows, vocabulary], from some rows of that."""

    def last_hidden_state(self, hidden: Tensor) -> Tensor:
        """What embeddings are pooled from: those rows after the final norm, if there is one."""
        return hidden

    def encode(self, media: Sequence[Tensor], batch: Batch) -> Tensor:
        """[positions, width] for all new sources of a step. `batch` has a sequence for each."""
        raise Error(f"{type(self).__name__} declares a source, but has no encode")


Family: TypeAlias = Callable[[Config, Weights], Model]


def build(family: Callable[..., Model], *args: Config | Weights) -> Model:
    if isinstance(family, Model) or not callable(family):
        given = type(family).__name__
        raise TypeError(f"family must be a subclass of wick.Model, but is an instance of {given}")
    model = family(*args)
    name = type(model).__name__
    if not isinstance(model, Model):
        raise TypeError(f"family must make a wick.Model, but makes a {name}")
    if not hasattr(model, "_traits"):
        raise TypeError(f"{name}.__init__ must call super().__init__(context=...)")
    return model


def describe(error: BaseException) -> str:
    """In one line, with the place in the user's code."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(__file__).parent not in Path(frame.filename).parents]
    place = f" ({Path(own[-1].filename).name}:{own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}".encode(errors="replace").decode()
