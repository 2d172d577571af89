"""The fused ops that layers are made of.

Each also has a definition in primitive ops, which runs where a backend has no kernel for it. An
activation is "relu", "silu", "gelu", "gelu_tanh", "relu_squared" or None.
"""

from collections.abc import Sequence
from typing import NamedTuple

from wick import _core
from wick._core import Tensor
from wick._creation import Device

__all__ = [
    "CacheWrite",
    "ChosenKeys",
    "ClampedSwiglu",
    "LoraStack",
    "Mixture",
    "Norm",
    "Rotation",
    "Routing",
    "Sequences",
    "causal_conv",
    "choose_keys",
    "decode_attention",
    "embedding",
    "grouped_linear",
    "linear",
    "linear_attention",
    "mix_experts",
    "normalize",
    "pack",
    "rotate",
    "rotate_and_cache",
    "route",
]


class Norm(NamedTuple):
    """RMSNorm over the last dimension, or LayerNorm if `centered`."""

    weight: Tensor
    bias: Tensor | None = None
    eps: float = 0.0
    centered: bool = False


class Rotation(NamedTuple):
    """Element i of a head turns with element i + pairs, by position * inverse_frequencies[i].

    The frequencies are float32 [pairs] or [tokens, pairs]. `magnitude` multiplies the sine and the
    cosine, as YaRN asks.
    """

    inverse_frequencies: Tensor
    magnitude: float = 1.0


class CacheWrite(NamedTuple):
    """Two caches of [pages, page size, kv heads, dim], and `Batch.Paging.rows`."""

    keys: Tensor
    values: Tensor
    rows: Tensor


class LoraStack(NamedTuple):
    """The factors of several LoRA adapters for one weight: [ranks, in], and [ranks, out], which is
    each B transposed and times its scale. Adapter i has the rows from offsets[i] to offsets[i + 1].
    """

    a: Tensor
    b: Tensor
    offsets: Tensor
    max_rank: int


class Routing(NamedTuple):
    """Each token's experts, best first, and their weights: int32 and float32 [tokens, active]."""

    experts: Tensor
    weights: Tensor


class ClampedSwiglu(NamedTuple):
    """gpt-oss's activation: g * sigmoid(alpha * g) * (up + 1), with g and up within the limit."""

    limit: float = 7.0
    alpha: float = 1.702


class Mixture(NamedTuple):
    """MLPs, with or without a gate: [experts, hidden, width] twice, and [experts, width, hidden].

    A bias is [experts, out]. `clamped` stands in for the activation.
    """

    gate: Tensor | None
    up: Tensor
    down: Tensor
    activation: str | None = "silu"
    gate_bias: Tensor | None = None
    up_bias: Tensor | None = None
    down_bias: Tensor | None = None
    clamped: ClampedSwiglu | None = None


class Sequences(NamedTuple):
    """Packed sequences, and where a recurrent op keeps its state; see `State.sequences`.

    Each starts from its entry of `states`, and ends in it. With `token_slots`, the state after each
    token goes to that entry instead, or nowhere for -1. Without states, each starts from zeros.
    """

    offsets: Tensor
    max_tokens: int
    states: Tensor | None = None
    slots: Tensor | None = None
    token_slots: Tensor | None = None


_SequencesFields = tuple[Tensor, int, Tensor | None, Tensor | None, Tensor | None]


class ChosenKeys(NamedTuple):
    """Each token's keys in order, and how many of those entries count."""

    positions: Tensor
    counts: Tensor


def normalize(x: Tensor, norm: Norm, residual: Tensor | None = None) -> Tensor:
    """The normalized x, plus `residual`."""
    return _core._normalize(x, norm, residual)


def pack(weight: Tensor, device: Device = None) -> Tensor:
    """A quantized matrix, or [experts, rows, in] in any dtype, laid out for a device's kernels.

    The other ops do this on every call to a weight that has not been through it.
    """
    return _core._pack(weight, device)


def linear(
    x: Tensor,
    weights: Tensor | Sequence[Tensor],
    *,
    norm: Norm | None = None,
    bias: Tensor | None = None,
    activation: str | None = None,
    gated: bool = False,
    residual: Tensor | None = None,
    f32_output: bool = False,
    loras: Sequence[LoraStack] = (),
    adapters: Tensor | None = None,
) -> Tensor:
    """activation(norm(x) @ weights.T + bias) + residual, for up to three weights side by side.

    If `gated`, there are two weights, and the first one's activated output is multiplied by the
    second one's. With a stack of `loras` for each weight, each row also gets the term of its own
    among the int32 `adapters`, or none for -1.
    """
    parts = [weights] if isinstance(weights, Tensor) else weights
    stages = norm, bias, activation, gated, residual, f32_output
    return _core._fused_linear(x, parts, *stages, loras, adapters)


def embedding(table: Tensor, ids: Tensor, dtype: _core.dtype) -> Tensor:
    """The rows of a [vocabulary, width] table, which may be quantized."""
    return _core._look_up(table, ids, dtype)


def rotate(x: Tensor, positions: Tensor, rotation: Rotation) -> Tensor:
    """Rotates [tokens, heads, dim] by int32 [tokens] positions."""
    return _core._rotate(x, positions, rotation)


def rotate_and_cache(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    positions: Tensor,
    rotation: Rotation,
    cache: CacheWrite,
    norms: tuple[Norm, Norm] | None = None,
) -> Tensor:
    """Stores the rotated k and the plain v in a paged cache, and returns the rotated q.

    The RMSNorms of q and k come first: over each head, or across a token's heads if their weights
    are that long.
    """
    return _core._rotate_and_cache((q, k, v, positions, rotation, cache, norms))


def decode_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    positions: Tensor,
    rotation: Rotation,
    cache: CacheWrite,
    norms: tuple[Norm, Norm] | None = None,
    *,
    key_lengths: Tensor,
    block_table: Tensor,
    window: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    sinks: Tensor | None = None,
) -> Tensor:
    """`rotate_and_cache` and then causal attention, for one new token of each sequence.

    A GPU reads early: all but q, k, v and frequencies that differ from token to token must have
    been complete by the latest upload or wait, as the tensors of a Batch are.
    """
    tokens = q, k, v, positions, rotation, cache, norms
    return _core._decode_attention(tokens, key_lengths, block_table, window, scale, softcap, sinks)


def route(
    logits: Tensor,
    active: int,
    *,
    score: str = "softmax",
    bias: Tensor | None = None,
    groups: int = 1,
    active_groups: int = 1,
    group_scores: int = 1,
    renormalize: bool = True,
    scale: float = 1.0,
    temperature: float = 1.0,
    expert_scales: Tensor | None = None,
) -> Routing:
    """The `active` experts with the highest "softmax" or "sigmoid" of [tokens, experts] logits.

    `bias` counts for the choice only. Experts are taken from the `active_groups` best of `groups`,
    each of which counts as the sum of its highest 1 or 2 `group_scores`. The weights are the chosen
    scores, divided by their sum if `renormalize`, times `scale` and any `expert_scales`.
    `temperature` divides the logits.
    """
    options = score, bias, groups, active_groups, group_scores, renormalize, scale
    return Routing(*_core._route(logits, active, *options, temperature, expert_scales))


def grouped_linear(x: Tensor, weights: Tensor, experts: Tensor) -> Tensor:
    """[tokens, active, out]: the products with the chosen ones of [experts, out, in] weights.

    x is [tokens, in] or [tokens, active, in].
    """
    return _core._grouped_linear(x, weights, experts)


def mix_experts(
    x: Tensor,
    routing: Routing,
    mixture: Mixture,
    residual: Tensor | None = None,
    norm: Norm | None = None,
) -> Tensor:
    """Takes norm(x) through its experts, and adds their weighted results to `residual`."""
    return _core._mix_experts(x, routing, mixture, residual, norm)


def causal_conv(
    x: Tensor,
    weight: Tensor,
    sequences: Sequences | _SequencesFields,
    *,
    bias: Tensor | None = None,
    dilation: int = 1,
    activation: str | None = None,
) -> Tensor:
    """A depthwise convolution of [tokens, channels] along each sequence.

    The last of the weight's [taps, channels] meets the token itself. A state is the latest inputs:
    [(taps - 1) * dilation, channels].
    """
    return _core._causal_conv(x, weight, sequences, bias, dilation, activation)


def linear_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    sequences: Sequences | _SequencesFields,
    *,
    dt: Tensor,
    dt_bias: Tensor,
    a_log: Tensor,
    key_heads: Tensor,
    beta: Tensor | None = None,
    skip: Tensor | None = None,
) -> Tensor:
    """The recurrence of Mamba2, or with `beta` that of the gated delta net.

    q and k are [tokens, key heads, dim], and `key_heads` says which each head of v takes. At each
    token, with d = softplus(dt + dt_bias), a head's float32 state S of [value dim, dim] decays by
    exp(-d * exp(a_log)), gains outer(u, k), and gives S @ q + skip * v. In Mamba2 u is d * v. Under
    the delta rule it is sigmoid(beta) * (v - S @ k), k has length 1, and q length 1 / sqrt(dim).
    """
    return _core._linear_attention(q, k, v, sequences, dt, dt_bias, a_log, beta, skip, key_heads)


def choose_keys(
    q: Tensor,
    keys: Tensor,
    *,
    query_offsets: Tensor,
    max_queries: int,
    block_table: Tensor,
    positions: Tensor,
    budget: int,
    head_weights: Tensor | None = None,
    group: int = 1,
) -> ChosenKeys:
    """For sparse attention: the `budget` keys with the highest sum of weight * relu(q @ key).

    q is [tokens, heads, dim], and the keys [pages, page size, dim]. `group` neighbours are chosen
    together, by the key of the last, and those after the last whole group are always taken.
    """
    packing = query_offsets, max_queries, block_table, positions
    return ChosenKeys(*_core._choose_keys(q, keys, *packing, head_weights, budget, group))
