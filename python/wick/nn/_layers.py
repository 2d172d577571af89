"""The plain layers."""

from collections.abc import Mapping, Sequence
from typing import Any, overload

from wick import _core, fast
from wick._core import Tensor, Weights
from wick._creation import Device, randn
from wick.nn import functional as F
from wick.nn._loading import Loadable, Size, starts_with_weights, whole
from wick.nn._module import Module
from wick.nn._norms import Norm, as_stage
from wick.nn._parameter import Parameter, draw_initial_values, empty_parameter

__all__ = ["Dropout", "Dropout2d", "Embedding", "Flatten", "Identity", "Linear", "Unflatten"]


class Linear(Loadable):
    """Given sizes, it starts as PyTorch's does. Given Weights first, it loads from those.

    Then `out_features` may name up to three projections of the same input, which run as one, and
    unless told, each has the bias that is stored.
    """

    _layer: _core._Linear | None = None

    @overload
    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Device = None,
        dtype: _core.dtype | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self,
        weights: Weights,
        /,
        in_features: Size,
        out_features: Size | Mapping[str, Size],
        bias: bool | None = None,
    ) -> None: ...
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        (self._load if starts_with_weights(args) else self._initialize)(*args, **kwargs)

    def _load(
        self,
        weights: Weights,
        in_features: Size,
        out_features: Size | Mapping[str, Size],
        bias: bool | None = None,
    ) -> None:
        parts = out_features if isinstance(out_features, Mapping) else {"": out_features}
        self._layer = _core._Linear(weights, in_features, [(*part, bias) for part in parts.items()])
        self.in_features, self.out_features = whole(in_features), sum(map(whole, parts.values()))
        self._adopt(self._layer.tensors())
        vars(self).setdefault("bias", None)
        self._fix()

    def _initialize(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Device = None,
        dtype: _core.dtype | None = None,
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = empty_parameter((out_features, in_features), device, dtype)
        self.bias = empty_parameter((out_features,), device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        draw_initial_values((self.weight, self.bias), self.weight.shape[1])

    def forward(
        self,
        input: Tensor,
        *,
        norm: Norm | None = None,
        activation: str | None = None,
        gated: bool = False,
        residual: Tensor | None = None,
        f32_output: bool = False,
    ) -> Tensor:
        """The stages run in one kernel with the product, as in `fast.linear`."""
        stage = None if norm is None else as_stage(norm, input)
        if self._layer is not None:
            return self._layer(input, stage, activation, gated, residual, f32_output)
        if norm is None and residual is None and not (activation or gated or f32_output):
            return F.linear(input, self.weight, self.bias)
        return fast.linear(
            input,
            self.weight,
            norm=stage,
            bias=self.bias,
            activation=activation,
            gated=gated,
            residual=residual,
            f32_output=f32_output,
        )

    def split(self, output: Tensor) -> Sequence[Tensor]:
        """Views of each projection in an output."""
        return [output] if self._layer is None else self._layer.split(output)


class Embedding(Loadable):
    """The row `padding_idx` starts as zeros, and gets no gradient.

    Given Weights first, it loads from those.
    """

    _layer: _core._Embedding | None = None
    padding_idx: int | None

    @overload
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: Device = None,
        dtype: _core.dtype | None = None,
    ) -> None: ...
    @overload
    def __init__(self, weights: Weights, /, num_embeddings: Size, embedding_dim: int) -> None: ...
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        (self._load if starts_with_weights(args) else self._initialize)(*args, **kwargs)

    def _load(self, weights: Weights, num_embeddings: Size, embedding_dim: int) -> None:
        self._layer = _core._Embedding(weights, num_embeddings, embedding_dim)
        self.num_embeddings, self.embedding_dim = whole(num_embeddings), embedding_dim
        self.padding_idx = None
        self._adopt(self._layer.tensors())
        self._fix()

    def _initialize(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: Device = None,
        dtype: _core.dtype | None = None,
    ) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_idx
        self.weight = empty_parameter((num_embeddings, embedding_dim), device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self.weight.detach().copy_(randn(self.weight.shape))
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            self.weight.detach().select(0, self.padding_idx).zero_()

    @classmethod
    def from_pretrained(
        cls, embeddings: Tensor, freeze: bool = True, padding_idx: int | None = None
    ) -> "Embedding":
        """Shares the rows, and draws no random numbers."""
        if embeddings.ndim != 2:
            raise _core.Error(f"Embedding: expected a matrix, but got {list(embeddings.shape)}")
        layer = cls.__new__(cls)
        layer.num_embeddings, layer.embedding_dim = embeddings.shape
        layer.padding_idx = padding_idx
        layer.weight = Parameter(embeddings, requires_grad=not freeze)
        return layer

    def forward(self, input: Tensor) -> Tensor:
        if self._layer is not None:
            return self._layer(input)
        return F.embedding(input, self.weight, self.padding_idx)


class Dropout(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        if not 0 <= p <= 1:
            raise _core.Error(f"Dropout: p must be from 0 to 1, but is {p}")
        self.p = p
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)


class Dropout2d(Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.inplace)


class Identity(Module):
    def __init__(self, *args: object, **kwargs: object) -> None:
        """Takes the arguments of the layer that it stands in for."""

    def forward(self, input: Tensor) -> Tensor:
        return input


class Flatten(Module):
    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)


class Unflatten(Module):
    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.dim, self.unflattened_size)
