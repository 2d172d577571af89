"""Tensors are [batch, positions, heads, dim], and the last query faces the last key."""

from typing import Any

import torch

from wick.flash_attn._arguments import Call
from wick.flash_attn._kernels import Extras, attend


def flash_attn_func(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: torch.Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """With `return_attn_probs`, gives the result, the log-sum-exp and an empty dropout mask."""
    call = Call("flash_attn_func", q, 4)
    call.keys_and_values(("k", "v"), k, v, len(q), None)
    call.training(dropout_p, deterministic, k, v)
    scores = call.scores(softmax_scale, causal, window_size, softcap)
    out, log_sum_exp = attend(q, k, v, scores, Extras(call.slopes(alibi_slopes)))
    return (out, log_sum_exp, q.new_empty(0)) if return_attn_probs else out


def flash_attn_varlen_func(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    cu_seqlens_q: torch.Tensor,
    cu_seqlens_k: torch.Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: torch.Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: torch.Tensor | None = None,
) -> Any:
    """Over packed sequences, [total, heads, dim]. With `block_table`, k and v are pages."""
    call = Call("flash_attn_varlen_func", q, 3)
    query_offsets = call.integers("cu_seqlens_q", cu_seqlens_q, None)
    key_offsets = call.integers("cu_seqlens_k", cu_seqlens_k, len(query_offsets))
    extras = Extras(call.slopes(alibi_slopes), query_offsets)
    if block_table is None:
        call.keys_and_values(("k", "v"), k, v, None)
        extras = extras._replace(key_offsets=key_offsets)
    else:
        call.keys_and_values(("k", "v"), k, v, None, None)
        table = call.integers("block_table", block_table, len(query_offsets) - 1, None)
        extras = extras._replace(key_lengths=key_offsets.diff(), block_table=table)
    call.training(dropout_p, deterministic, k, v)
    scores = call.scores(softmax_scale, causal, window_size, softcap)
    out, log_sum_exp = attend(q, k, v, scores._replace(max_queries=int(max_seqlen_q)), extras)
    return (out, log_sum_exp, q.new_empty(0)) if return_attn_probs else out


def flash_attn_with_kvcache(
    q: torch.Tensor,
    k_cache: torch.Tensor,
    v_cache: torch.Tensor,
    k: torch.Tensor | None = None,
    v: torch.Tensor | None = None,
    rotary_cos: torch.Tensor | None = None,
    rotary_sin: torch.Tensor | None = None,
    cache_seqlens: int | torch.Tensor | None = None,
    cache_batch_idx: torch.Tensor | None = None,
    cache_leftpad: torch.Tensor | None = None,
    block_table: torch.Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: torch.Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """Appends `k` and `v` to the caches in place, after `cache_seqlens`, and attends to them all.

    `num_splits` is a hint about speed, and wick makes its own choice.
    """
    call = Call("flash_attn_with_kvcache", q, 4)
    call.keys_and_values(("k_cache", "v_cache"), k_cache, v_cache, None, None)
    if cache_leftpad is not None:
        call.refuse("cache_leftpad", "keys start at the front of their cache")
    scores = call.scores(softmax_scale, causal, window_size, softcap)
    slopes = call.slopes(alibi_slopes)
    table = _pages(call, k_cache, block_table, cache_batch_idx)
    capacity = k_cache.shape[1] * (1 if table is None else table.shape[1])
    added = _count_added(call, k, v, k_cache, v_cache)
    lengths = _lengths(call, cache_seqlens, added, capacity)

    if (rotary_cos is not None or rotary_sin is not None) and k is None:
        call.reject("rotary_cos and rotary_sin", "come with k and v", "those are None")
    if k is not None:
        positions = lengths[:, None] + torch.arange(added, device=q.device)
        if rotary_cos is not None or rotary_sin is not None:
            rotate = _Rotation(call, rotary_cos, rotary_sin, rotary_interleaved)
            # Without a mask, flash-attn puts all queries where the first new key is.
            has_mask = scores.causal or max(scores.window_left, scores.window_right) >= 0
            steps = torch.arange(q.shape[1] if has_mask else 1, device=q.device)
            q, k = rotate(q, lengths[:, None] + steps), rotate(k, positions)
        if table is None:
            places = torch.arange(len(q), device=q.device)[:, None], positions
        else:
            size = k_cache.shape[1]
            places = table.gather(1, positions // size).long(), positions % size
        k_cache[places], v_cache[places] = k, v
        lengths = lengths + added

    if table is None:
        k_cache, v_cache = k_cache[: len(q)], v_cache[: len(q)]
    extras = Extras(slopes, key_lengths=lengths, block_table=table)
    out, log_sum_exp = attend(q, k_cache, v_cache, scores, extras)
    return (out, log_sum_exp) if return_softmax_lse else out


def _pages(
    call: Call, k_cache: torch.Tensor, block_table: torch.Tensor | None, rows: torch.Tensor | None
) -> torch.Tensor | None:
    """A row of the cache that `cache_batch_idx` picks is its sequence's only page."""
    batch = len(call.q)
    if block_table is not None and rows is not None:
        call.refuse("cache_batch_idx beside block_table", "put the pages into block_table")
    if block_table is not None:
        return call.integers("block_table", block_table, batch, None)
    if rows is not None:
        return call.integers("cache_batch_idx", rows, batch)[:, None]
    if len(k_cache) < batch:
        call.reject("k_cache", f"have a row for each of {batch} sequences", f"has {len(k_cache)}")
    return None


def _count_added(
    call: Call,
    k: torch.Tensor | None,
    v: torch.Tensor | None,
    k_cache: torch.Tensor,
    v_cache: torch.Tensor,
) -> int:
    if k is None and v is None:
        return 0
    added: int = call.tensor("k", k, (len(call.q), None, *k_cache.shape[2:])).shape[1]
    call.tensor("v", v, (len(call.q), added, *v_cache.shape[2:]))
    return added


def _lengths(
    call: Call, given: int | torch.Tensor | None, added: int, capacity: int
) -> torch.Tensor:
    """How many keys each sequence has so far. Lengths on a GPU are not read, and so not checked."""
    batch = len(call.q)
    if given is None and added > 0:
        call.reject("cache_seqlens", "say where k and v go", "is None")
    if given is None or isinstance(given, int):
        known = [capacity if given is None else given]
        lengths = call.q.new_full((batch,), known[0], dtype=torch.int32)
    else:
        lengths = call.integers("cache_seqlens", given, batch)
        known = lengths.tolist() if lengths.is_cpu else []
    for length in known:
        if not 0 <= length <= capacity - added:
            call.reject("cache_seqlens", f"be from 0 to {capacity - added}", f"holds {length}")
    return lengths


class _Rotation:
    """Rotates the first elements of each head, in pairs."""

    def __init__(
        self, call: Call, cos: torch.Tensor | None, sin: torch.Tensor | None, interleaved: bool
    ) -> None:
        dtypes = (call.q.dtype, torch.float32)
        self.cos = call.tensor("rotary_cos", cos, (None, None), dtypes)
        self.sin = call.tensor("rotary_sin", sin, tuple(self.cos.shape), dtypes)
        self.width = 2 * self.cos.shape[1]
        if self.width > call.q.shape[-1]:
            call.reject("rotary_cos", "have at most half of q's dim", f"has {self.cos.shape[1]}")
        self.interleaved = interleaved

    def __call__(self, x: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        cos, sin = (table[positions].unsqueeze(2).float() for table in (self.cos, self.sin))
        pairs, axis = ((-1, 2), -1) if self.interleaved else ((2, -1), -2)
        a, b = x[..., : self.width].unflatten(-1, pairs).unbind(axis)
        rotated = torch.stack([a * cos - b * sin, b * cos + a * sin], axis).flatten(-2)
        return torch.cat([rotated.to(x.dtype), x[..., self.width :]], -1)
