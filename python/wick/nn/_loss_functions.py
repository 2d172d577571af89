"""The losses of wick.nn.functional."""

from wick import _core
from wick._core import Tensor

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "nll_loss",
    "smooth_l1_loss",
]


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return losses
    if reduction not in ("mean", "sum"):
        raise _core.Error(f'reduction must be "mean", "sum" or "none", but is {reduction!r}')
    return losses.mean() if reduction == "mean" else losses.sum()


def _require_shape(op: str, target: Tensor, shape: tuple[int, ...]) -> None:
    if target.shape != shape:
        raise _core.Error(f"{op}: target must be {list(shape)}, but is {list(target.shape)}")


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    return _core._cross_entropy(input, target, weight, ignore_index, reduction, label_smoothing)


def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    return _core._mse_loss(input, target, reduction)


def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    return _core._l1_loss(input, target, reduction)


def binary_cross_entropy(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    return _core._binary_cross_entropy(input, target, reduction)


def binary_cross_entropy_with_logits(
    input: Tensor, target: Tensor, *, reduction: str = "mean", pos_weight: Tensor | None = None
) -> Tensor:
    if pos_weight is None:
        return _core._binary_cross_entropy_with_logits(input, target, reduction)
    _require_shape("binary_cross_entropy_with_logits", target, input.shape)
    positive = pos_weight * target * _core._softplus(-input)
    return _reduced(positive + (1 - target) * _core._softplus(input), reduction)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """`input` holds log-probabilities: [classes], or [batch, classes, ...]."""
    dim = 1 if input.ndim > 1 else 0
    _require_shape("nll_loss", target, input.shape[:dim] + input.shape[dim + 1 :])
    if weight is not None and weight.shape != (input.size(dim),):
        raise _core.Error(
            f"nll_loss: weight must be [{input.size(dim)}], but is {list(weight.shape)}"
        )
    ignored = target == ignore_index
    classes = target.masked_fill(ignored, 0)
    picked = input.gather(dim, classes.unsqueeze(dim)).squeeze(dim).masked_fill(ignored, 0)
    # In f32 at least, since 16 bits cannot count a batch.
    shares = (~ignored).float() if weight is None else (~ignored).float() * weight[classes]
    losses = -picked * shares
    loss = losses.sum() / shares.sum() if reduction == "mean" else _reduced(losses, reduction)
    return loss.to(input.dtype)


def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    if beta < 0:
        raise _core.Error(f"smooth_l1_loss: beta must not be negative, but is {beta}")
    if beta == 0:
        return l1_loss(input, target, reduction=reduction)
    _require_shape("smooth_l1_loss", target, input.shape)
    distance = (input - target).abs()
    near = distance.clamp(max=beta)
    return _reduced(near * near / (2 * beta) + (distance - near), reduction)


def kl_div(
    input: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """`input` holds log-probabilities. "batchmean" divides the sum by the batch's size."""
    _require_shape("kl_div", target, input.shape)
    if log_target:
        losses = target.exp() * (target - input)
    else:
        losses = target * (target.masked_fill(target == 0, 1).log() - input)
    if reduction == "batchmean":
        return losses.sum() / (len(input) if input.ndim else 1)
    return _reduced(losses, reduction)
