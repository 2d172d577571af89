"""Layers and losses as functions, with the arguments of torch.nn.functional."""

import math
from collections.abc import Sequence

import numpy as np

from wick import _core
from wick._core import Tensor, log_softmax, sigmoid, softmax, tanh
from wick._creation import ones
from wick.nn import _image_functions, _loss_functions
from wick.nn._image_functions import *  # noqa: F403
from wick.nn._loss_functions import *  # noqa: F403

__all__ = [
    "cosine_similarity",
    "dropout",
    "dropout2d",
    "elu",
    "embedding",
    "gelu",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "normalize",
    "one_hot",
    "pad",
    "relu",
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]
__all__ += _image_functions.__all__
__all__ += _loss_functions.__all__


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise _core.Error(f'gelu: approximate must be "none" or "tanh", but is {approximate!r}')
    return _core._gelu_tanh(input) if approximate == "tanh" else _core._gelu(input)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return input.relu_() if inplace else input.relu()


def _stored(result: Tensor, input: Tensor, inplace: bool) -> Tensor:
    return input.copy_(result) if inplace else result


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    keeps_input = inplace and input.requires_grad and _core.is_grad_enabled()
    return _stored(_core._silu(input.clone() if keeps_input else input), input, inplace)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return _stored(_core._leaky_relu(input, negative_slope), input, inplace)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return _stored(_core._elu(input, alpha), input, inplace)


def softplus(input: Tensor, beta: float = 1.0) -> Tensor:
    return _core._softplus(input) if beta == 1 else _core._softplus(input * beta) / beta


def logsigmoid(input: Tensor) -> Tensor:
    return -_core._softplus(-input)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return _stored(_core._dropout(input, p, training), input, inplace and training and p != 0)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Drops whole channels of [batch, channels, ...]."""
    if input.ndim not in (3, 4):
        raise _core.Error(
            f"dropout2d: input must have 3 or 4 dimensions, but is {list(input.shape)}"
        )
    if not training or p == 0:
        return input
    factors = dropout(input.new_ones(*input.shape[:2], *[1] * (input.ndim - 2)), p)
    return input.mul_(factors) if inplace else input * factors


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return _core._linear(input, weight, bias)


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The row `padding_idx` gets no gradient."""
    rows = _core._embedding(input, weight)
    if padding_idx is None:
        return rows
    is_padding = input == range(len(weight))[padding_idx]
    return _core.where(is_padding.unsqueeze(-1), rows.detach(), rows)


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    return _core._one_hot(tensor, int(tensor.max()) + 1 if num_classes == -1 else num_classes)


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    return _core._pad(input, pad, mode, 0 if value is None else value)


def normalize(input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    return input / input.norm(p, dim, keepdim=True).clamp(min=eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    shape = np.broadcast_shapes(x1.shape, x2.shape)
    x1, x2 = x1.expand(shape), x2.expand(shape)
    return (normalize(x1, dim=dim, eps=eps) * normalize(x2, dim=dim, eps=eps)).sum(dim)


def _rows(op: str, input: Tensor, shape: int | Sequence[int]) -> Tensor:
    """`input` with the dimensions that a norm works over as one."""
    sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if not sizes or input.shape[-len(sizes) :] != sizes:
        raise _core.Error(f"{op}: input must end in {list(sizes)}, but is {list(input.shape)}")
    return input.flatten(-len(sizes))


def _flat(parameter: Tensor | None) -> Tensor | None:
    return None if parameter is None else parameter.flatten()


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    rows = _rows("layer_norm", input, normalized_shape)
    return _core._layer_norm(rows, _flat(weight), _flat(bias), eps).reshape(input.shape)


def _rms_eps(eps: float | None, x: Tensor) -> float:
    return math.ldexp(1, -52 if x.dtype == _core.dtype.float64 else -23) if eps is None else eps


def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """`eps` defaults to the precision that the op computes in."""
    rows = _rows("rms_norm", input, normalized_shape)
    return _core._rms_norm(rows, _flat(weight), _rms_eps(eps, input)).reshape(input.shape)


def _as_batch(x: Tensor, batch: tuple[int, ...]) -> Tensor:
    """[..., heads, rows, columns] with exactly one dimension before the heads."""
    last = (1, 1, 1, *x.shape)[-3:]
    if x.ndim <= 3 or len(batch) == 1:
        return x if x.ndim == 4 else x.reshape(1, *last)
    return x.expand(*batch, *last).reshape(math.prod(batch), *last)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Over [..., heads, positions, dim]. With `is_causal`, the first query faces the first key."""
    name = "scaled_dot_product_attention"
    if min(query.ndim, key.ndim, value.ndim) < 2:
        raise _core.Error(f"{name}: query, key and value must have at least 2 dimensions")
    if query.ndim > 2 and not enable_gqa and key.shape[-3:-2] not in ((), (1,), query.shape[-3:-2]):
        raise _core.Error(f"{name}: key must have as many heads as query, unless enable_gqa is set")
    queries, keys = query.shape[-2], key.shape[-2]
    if is_causal and attn_mask is not None:
        raise _core.Error(f"{name}: give is_causal or attn_mask, but not both")
    if is_causal and keys > queries:
        key, value = key.narrow(-2, 0, queries), value.narrow(-2, 0, queries)
    batch = query.shape[:-3]
    q, k, v = (_as_batch(x, batch) for x in (query, key, value))
    k, v = (x.expand(len(q), -1, -1, -1) for x in (k, v))
    mask = None if attn_mask is None else _as_batch(attn_mask, batch)
    if dropout_p != 0:
        if is_causal:
            mask = ones(queries, k.shape[2], dtype=_core.dtype.bool, device=q.device).tril()
        out = _attend_with_dropout(q, k, v, mask, dropout_p, scale)
    else:
        # wick's last query faces the last key, so queries beyond the keys shift the window.
        reach = queries - k.shape[2] if is_causal else -1
        if q.dtype == _core.dtype.float64:  # The op's scale is an f32.
            q, scale = q * (q.shape[-1] ** -0.5 if scale is None else scale), 1.0
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        out = _core.attention(
            q, k, v, scale=scale, mask=mask, causal=reach == 0, window_right=reach or -1
        ).transpose(1, 2)
    return out.reshape(*query.shape[:-1], value.shape[-1])


def _attend_with_dropout(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, p: float, scale: float | None
) -> Tensor:
    """The fused kernels never hold the probabilities, so they cannot drop any."""
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is None:
        return dropout(scores.softmax(-1), p) @ v
    scores = (
        scores.masked_fill(~mask, -math.inf) if mask.dtype == _core.dtype.bool else scores + mask
    )
    sees_nothing = (scores == -math.inf).all(-1, keepdim=True)
    weights = scores.masked_fill(sees_nothing, 0).softmax(-1).masked_fill(sees_nothing, 0)
    return dropout(weights.to(v.dtype), p) @ v
