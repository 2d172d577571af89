"""The layers of transformers, over packed tokens.

They load from Weights, under transformers' names, and divide themselves among any ranks.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from wick import _core
from wick._core import Batch, Rope, Share, Tensor, Weights
from wick.fast import ClampedSwiglu, Rotation
from wick.nn._layers import Embedding, Linear
from wick.nn._loading import Loadable
from wick.nn._norms import Norm, as_stage

__all__ = [
    "Attention",
    "CrossAttention",
    "GatedDeltaNet",
    "LatentAttention",
    "LmHead",
    "Mamba2",
    "MixtureOfExperts",
    "Mlp",
    "RelativeBias",
    "RotaryEmbedding",
]

T = TypeVar("T")


class _Layer(Loadable):
    def _load(self, kind: Callable[..., T], weights: Weights, *args: Any) -> T:
        """The layer of C++. The trainable tensors that it takes become this one's parameters."""
        if not isinstance(weights, Weights):
            given = type(weights).__name__
            raise TypeError(f"{type(self).__name__}: expected Weights first, but got a {given}")
        before = dict(weights.named_parameters())
        layer = kind(weights, *args)
        taken = [(path, x) for path, x in weights.named_parameters() if path not in before]
        self._adopt((path.removeprefix(weights._prefix), x) for path, x in taken)
        self._fix()
        return layer


def _loaded(owner: str, name: str, layer: T | None) -> T:
    if layer is None:
        raise _core.Error(f"{owner}: {name} must have been loaded from Weights")
    return layer


class RotaryEmbedding(_Layer):
    """A Rope's frequencies on a device."""

    def __init__(self, weights: Weights, rope: Rope, head_dim: int) -> None:
        self._layer = self._load(_core._RotaryEmbedding, weights, rope, head_dim)

    def forward(self, batch: Batch) -> Rotation:
        """For all layers of one forward."""
        return Rotation(*self._layer(batch))


class RelativeBias(_Layer):
    """T5's relative position bias: what each head adds to a score, by the key's distance."""

    def __init__(
        self,
        weights: Weights,
        heads: int,
        *,
        buckets: int = 32,
        max_distance: int = 128,
        causal: bool = True,
    ) -> None:
        self._layer = self._load(_core._RelativeBias, weights, heads, buckets, max_distance, causal)

    def forward(self) -> Tensor:
        """For all layers of one forward."""
        return self._layer()


class _Heads(_Layer):
    _layer: _core._Attention | _core._CrossAttention

    @property
    def queries(self) -> Share:
        """The outputs of the query projection."""
        return self._layer.queries

    @property
    def keys(self) -> Share:
        """The outputs of the key projection, and of the value projection."""
        return self._layer.keys


class Attention(_Heads):
    """Self-attention with a paged KV cache, between a layer's input and output projections.

    A query sees `window` tokens, its own included, or all if that is 0. With `head_norm_eps`, q and
    k go through the RMSNorms `q_norm` and `k_norm` first: head by head, or all of a token's heads
    together if `norms_across_heads`. Unless `causal`, it takes whole sequences and has no cache.
    """

    _layer: _core._Attention

    def __init__(
        self,
        weights: Weights,
        heads: int,
        kv_heads: int,
        head_dim: int,
        *,
        window: int = 0,
        scale: float | None = None,
        softcap: float = 0.0,
        head_norm_eps: float | None = None,
        causal: bool = True,
        norms_across_heads: bool = False,
        has_sinks: bool = False,
    ) -> None:
        options = window, scale, softcap, head_norm_eps, causal, norms_across_heads, has_sinks
        self._layer = self._load(_core._Attention, weights, heads, kv_heads, head_dim, *options)

    def forward(
        self,
        qkv: Tensor | tuple[Tensor, Tensor, Tensor],
        batch: Batch,
        rotation: Rotation | None = None,
        relative_bias: Tensor | None = None,
    ) -> Tensor:
        """From q, k and v, side by side or apart, to [tokens, heads * head_dim]."""
        return self._layer(qkv, batch, rotation, relative_bias)


class LatentAttention(_Layer):
    """DeepSeek's multi-head latent attention, with `kv_a_layernorm` and `kv_b_proj`.

    A head of the queries has `plain_dim` elements, and then `rope_dim` that are rotated. Only the
    latent of `rank` elements and one rotated key are cached.
    """

    def __init__(
        self,
        weights: Weights,
        heads: int,
        rank: int,
        plain_dim: int,
        rope_dim: int,
        value_dim: int,
        *,
        scale: float,
        rotates_neighbours: bool = True,
        norm_eps: float = 1e-6,
    ) -> None:
        sizes = heads, rank, plain_dim, rope_dim, value_dim
        options = rotates_neighbours, scale, norm_eps
        self._layer = self._load(_core._LatentAttention, weights, *sizes, *options)

    @property
    def queries(self) -> Share:
        """The outputs of the query projection."""
        return self._layer.queries

    @property
    def values(self) -> Share:
        """The inputs of the output projection."""
        return self._layer.values

    def forward(self, q: Tensor, kv: Tensor, batch: Batch, rotation: Rotation) -> Tensor:
        """`kv` is [tokens, rank + rope_dim]."""
        return self._layer(q, kv, batch, rotation)


class CrossAttention(_Heads):
    """Attention to what `Model.encode` made of each sequence's source, which it caches."""

    _layer: _core._CrossAttention

    def __init__(
        self,
        weights: Weights,
        heads: int,
        kv_heads: int,
        head_dim: int,
        *,
        scale: float | None = None,
    ) -> None:
        self._layer = self._load(_core._CrossAttention, weights, heads, kv_heads, head_dim, scale)

    def forward(self, q: Tensor, kv: Linear, batch: Batch) -> Tensor:
        """`kv` has the key and the value projection as its parts. It runs on new sources only."""
        return self._layer(q, _loaded("CrossAttention", "kv", kv._layer), batch)


class _FeedForward(_Layer):
    _layer: _core._Mlp | _core._MixtureOfExperts

    def forward(
        self, input: Tensor, *, norm: Norm | None = None, residual: Tensor | None = None
    ) -> Tensor:
        """The `norm` of the input and the sum with `residual` run in the layer's own kernels."""
        return self._layer(input, as_stage(norm, input), residual)


class Mlp(_FeedForward):
    """`gate`, `up` and `down` name its projections. Unless told, it has the stored biases."""

    def __init__(
        self,
        weights: Weights,
        width: int,
        hidden: int,
        activation: str | None = "silu",
        *,
        gated: bool = True,
        bias: bool | None = None,
        gate: str = "gate_proj",
        up: str = "up_proj",
        down: str = "down_proj",
    ) -> None:
        options = activation, gated, bias, gate, up, down
        self._layer = self._load(_core._Mlp, weights, width, hidden, *options)


class MixtureOfExperts(_FeedForward):
    """The `count` MLPs under `experts`, of which the router `gate` chooses some as in `fast.route`.

    If it `corrects_scores`, the router has an `e_score_correction_bias`. With a `shared_hidden`
    width, every token also goes through `shared_experts`; or if it `weighs_shared`, through
    `shared_expert` and the sigmoid of `shared_expert_gate`.
    """

    def __init__(
        self,
        weights: Weights,
        width: int,
        hidden: int,
        activation: str | None = "silu",
        *,
        count: int,
        active: int,
        renormalize: bool = True,
        score: str = "softmax",
        groups: int = 1,
        active_groups: int = 1,
        group_scores: int = 1,
        scale: float = 1.0,
        corrects_scores: bool = False,
        gated: bool = True,
        has_biases: bool = False,
        clamped: ClampedSwiglu | None = None,
        shared_hidden: int = 0,
        weighs_shared: bool = False,
    ) -> None:
        routing = active, score, groups, active_groups, group_scores, renormalize, scale
        sizes = width, hidden, activation, count
        options = routing, corrects_scores, gated, has_biases, clamped, shared_hidden, weighs_shared
        self._layer = self._load(_core._MixtureOfExperts, weights, *sizes, *options)


class _RecurrentMixer(_Layer):
    _layer: _core._GatedDeltaNet | _core._Mamba2

    def forward(
        self,
        input: Tensor,
        batch: Batch,
        *,
        norm: Norm | None = None,
        residual: Tensor | None = None,
    ) -> Tensor:
        """The `norm` of the input and the sum with `residual` run in the layer's own kernels."""
        return self._layer(input, batch, as_stage(norm, input), residual)


class GatedDeltaNet(_RecurrentMixer):
    """The linear attention of Qwen3.5 and its kin, with its input and output projections."""

    def __init__(
        self,
        weights: Weights,
        width: int,
        key_heads: int,
        value_heads: int,
        key_dim: int,
        value_dim: int,
        *,
        taps: int = 4,
        norm_eps: float = 1e-6,
        activation: str | None = "silu",
        has_sigmoid_gate: bool = False,
    ) -> None:
        sizes = width, key_heads, value_heads, key_dim, value_dim
        options = taps, norm_eps, activation, has_sigmoid_gate
        self._layer = self._load(_core._GatedDeltaNet, weights, *sizes, *options)


class Mamba2(_RecurrentMixer):
    """A Mamba2 mixer, with its input and output projections."""

    def __init__(
        self,
        weights: Weights,
        width: int,
        heads: int,
        head_dim: int,
        groups: int,
        state_size: int,
        *,
        taps: int = 4,
        norm_eps: float = 1e-5,
        activation: str | None = "silu",
        has_conv_bias: bool = True,
        has_projection_bias: bool = False,
    ) -> None:
        sizes = width, heads, head_dim, groups, state_size
        options = taps, norm_eps, activation, has_conv_bias, has_projection_bias
        self._layer = self._load(_core._Mamba2, weights, *sizes, *options)


class LmHead(_Layer):
    """The projection onto the vocabulary of `embedding`.

    If `tied`, it uses the embedding's table, unless a `weight` of its own is stored.
    """

    def __init__(self, weights: Weights, embedding: Embedding, tied: bool) -> None:
        table = _loaded("LmHead", "the embedding", embedding._layer)
        self._layer = self._load(_core._LmHead, weights, table, tied)

    def forward(self, input: Tensor, *, norm: Norm | None = None) -> Tensor:
        """float32 [rows, vocabulary], whole on every rank."""
        return self._layer(input, as_stage(norm, input))
