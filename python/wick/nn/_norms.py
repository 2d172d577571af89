"""Norms."""

from collections.abc import Sequence
from typing import Any, ClassVar, overload

from wick import _core, fast
from wick._core import Tensor, Weights
from wick._creation import Device, ones, zeros
from wick.autograd import _is_replaying
from wick.nn import functional as F
from wick.nn import init
from wick.nn._loading import Loadable, starts_with_weights
from wick.nn._module import Module
from wick.nn._parameter import empty_parameter

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "GroupNorm", "LayerNorm", "RMSNorm"]


def _as_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(shape) if isinstance(shape, Sequence) else (shape,)


class _Affine(Module):
    def __init__(
        self,
        shape: int | Sequence[int],
        weight: bool,
        bias: bool,
        device: Device,
        dtype: _core.dtype | None,
    ) -> None:
        self.weight = empty_parameter(_as_shape(shape), device, dtype) if weight else None
        self.bias = empty_parameter(_as_shape(shape), device, dtype) if bias else None

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class Norm(_Affine, Loadable):
    """A LayerNorm or an RMSNorm. Given Weights first, it loads from those."""

    normalized_shape: tuple[int, ...]
    elementwise_affine: bool

    def _take(self, width: int, tensors: list[tuple[str, Tensor]]) -> None:
        self.normalized_shape, self.elementwise_affine = (width,), bool(tensors)
        self._adopt(tensors)
        for name in ("weight", "bias"):
            vars(self).setdefault(name, None)

    def _fused(self, weight: Tensor) -> fast.Norm:
        raise NotImplementedError

    def _plain(self, input: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, input: Tensor, residual: Tensor | None = None) -> Tensor:
        """`residual` is added to the result."""
        if len(self.normalized_shape) == 1 and residual is not None:
            return fast.normalize(input, self._for_input(input), residual)
        return self._plain(input) if residual is None else self._plain(input) + residual

    def _for_input(self, input: Tensor) -> fast.Norm:
        if self.weight is not None:
            return self._fused(self.weight)
        return self._fused(ones(self.normalized_shape, dtype=input.dtype, device=input.device))


def as_stage(norm: Norm | None, input: Tensor) -> fast.Norm | None:
    """For a layer that runs the norm of its input in its own kernel."""
    if not isinstance(norm, Norm | None):
        raise TypeError(f"norm must be an RMSNorm or a LayerNorm, but is a {type(norm).__name__}")
    return None if norm is None else norm._for_input(input)


class LayerNorm(Norm):
    @overload
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Device = None,
        dtype: _core.dtype | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self,
        weights: Weights,
        /,
        width: int,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None: ...
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        (self._load if starts_with_weights(args) else self._initialize)(*args, **kwargs)

    def _load(
        self,
        weights: Weights,
        width: int,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        self._take(width, _core._load_layer_norm(weights, width, elementwise_affine, bias))
        self.eps = eps

    def _initialize(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Device = None,
        dtype: _core.dtype | None = None,
    ) -> None:
        super().__init__(
            normalized_shape, elementwise_affine, elementwise_affine and bias, device, dtype
        )
        self.normalized_shape, self.eps = _as_shape(normalized_shape), eps
        self.elementwise_affine = elementwise_affine
        self.reset_parameters()

    def _fused(self, weight: Tensor) -> fast.Norm:
        return fast.Norm(weight, self.bias, self.eps, centered=True)

    def _plain(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Norm):
    eps: float | None

    @overload
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Device = None,
        dtype: _core.dtype | None = None,
    ) -> None: ...
    @overload
    def __init__(self, weights: Weights, /, width: int, eps: float) -> None: ...
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        (self._load if starts_with_weights(args) else self._initialize)(*args, **kwargs)

    def _load(self, weights: Weights, width: int, eps: float) -> None:
        self._take(width, _core._load_rms_norm(weights, width))
        self.eps = eps

    def _initialize(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Device = None,
        dtype: _core.dtype | None = None,
    ) -> None:
        super().__init__(normalized_shape, elementwise_affine, False, device, dtype)
        self.normalized_shape, self.eps = _as_shape(normalized_shape), eps
        self.elementwise_affine = elementwise_affine
        self.reset_parameters()

    def _fused(self, weight: Tensor) -> fast.Norm:
        return fast.Norm(weight, eps=F._rms_eps(self.eps, weight))

    def _plain(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Affine):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Device = None,
        dtype: _core.dtype | None = None,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise _core.Error(
                f"GroupNorm: {num_channels} channels do not divide into {num_groups} groups"
            )
        super().__init__(num_channels, affine, affine, device, dtype)
        self.num_groups, self.num_channels, self.eps = num_groups, num_channels, eps
        self.affine = affine
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _BatchNorm(_Affine):
    _ranks: ClassVar[tuple[int, ...]]
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: _core.dtype | None = None,
    ) -> None:
        super().__init__(num_features, affine, affine, device, dtype)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        statistics = {
            "running_mean": zeros(num_features, device=device, dtype=dtype),
            "running_var": ones(num_features, device=device, dtype=dtype),
            "num_batches_tracked": zeros((), device=device, dtype=_core.dtype.int64),
        }
        for name, tensor in statistics.items():
            self.register_buffer(name, tensor if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        for statistic, start in (
            (self.running_mean, 0),
            (self.running_var, 1),
            (self.num_batches_tracked, 0),
        ):
            if statistic is not None and self.track_running_stats:
                init.constant_(statistic, start)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def _factor(self) -> float:
        """Without a momentum, all batches weigh the same."""
        if self.momentum is not None:
            return self.momentum
        if not self.training or self.num_batches_tracked is None:
            return 0.0
        return 1 / (int(self.num_batches_tracked) + 1)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self._ranks:
            raise _core.Error(
                f"{type(self).__name__}: input must have {' or '.join(map(str, self._ranks))} "
                f"dimensions, but is {list(input.shape)}"
            )
        mean, var = self.running_mean, self.running_var
        if self.training and not self.track_running_stats:
            mean = var = None
        uses_batch = self.training or mean is None
        out = F.batch_norm(
            input, mean, var, self.weight, self.bias, uses_batch, self._factor(), self.eps
        )
        is_new_batch = self.training and mean is not None and not _is_replaying.get()
        if is_new_batch and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
        return out


class BatchNorm1d(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    _ranks = (5,)
