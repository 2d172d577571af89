"""wick's attention kernels as a differentiable PyTorch op, on PyTorch's current stream."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from wick import _core

# As the C API numbers them.
DTYPES = {torch.float32: 1, torch.float16: 2, torch.bfloat16: 3, torch.int32: 5}
# On a GPU, rows start on a multiple of this many bytes.
ROW_ALIGNMENT = 16


class Scores(NamedTuple):
    """What changes the scores."""

    scale: float
    causal: bool
    window_left: int
    window_right: int
    softcap: float
    max_queries: int = 0


class Extras(NamedTuple):
    """The tensors beside q, k and v."""

    alibi_slopes: torch.Tensor | None = None
    query_offsets: torch.Tensor | None = None
    key_offsets: torch.Tensor | None = None
    key_lengths: torch.Tensor | None = None
    block_table: torch.Tensor | None = None


def _describe(x: torch.Tensor | None) -> Any:
    if x is None:
        return None
    return x.data_ptr(), DTYPES[x.dtype], x.shape, x.stride(), x.get_device()


def _run(
    tensors: Sequence[torch.Tensor], scores: Scores, extras: Sequence[torch.Tensor | None]
) -> None:
    q = tensors[0]
    stream = torch.cuda.current_stream(q.device).cuda_stream if q.is_cuda else 0
    _core._attend_in_place([*map(_describe, tensors)], stream, *scores, *map(_describe, extras))


def _with_aligned_rows(x: torch.Tensor) -> torch.Tensor:
    """x itself, if the kernels can read it where it is."""
    *steps, last = x.stride()
    size = x.element_size()
    fits = all(step > 0 and step * size % ROW_ALIGNMENT == 0 for step in steps)
    if last == 1 and fits and x.data_ptr() % ROW_ALIGNMENT == 0:
        return x
    return x.clone(memory_format=torch.contiguous_format)


def _forward(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scores: Scores, extras: Extras
) -> tuple[torch.Tensor, ...]:
    """q, k and v as the kernels read them, the result, and the log-sum-exp."""
    q, k, v = map(_with_aligned_rows, (q, k, v))
    *batch, queries, heads, _ = q.shape
    out = q.new_empty(*batch, queries, heads, v.shape[-1])
    log_sum_exp = q.new_empty(*batch, heads, queries, dtype=torch.float32)
    tensors = q, k, v, out, log_sum_exp
    _run(tensors, scores, extras)
    return tensors


class _Attention(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        ctx: Any, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scores: Scores, extras: Extras
    ) -> tuple[torch.Tensor, torch.Tensor]:
        *inputs, out, log_sum_exp = _forward(q, k, v, scores, extras)
        ctx.save_for_backward(*inputs, out, log_sum_exp, *extras)
        ctx.scores = scores
        ctx.mark_non_differentiable(log_sum_exp)
        ctx.set_materialize_grads(False)
        return out, log_sum_exp

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(
        ctx: Any, grad_out: torch.Tensor | None, _: None
    ) -> tuple[torch.Tensor | None, ...]:
        if grad_out is None:
            return (None,) * 5
        q, k, v, out, log_sum_exp, *extras = ctx.saved_tensors
        gradients = [x.new_empty(x.shape) for x in (q, k, v)]
        tensors = q, k, v, out, log_sum_exp, _with_aligned_rows(grad_out), *gradients
        _run(tensors, ctx.scores, extras)
        return *gradients, None, None


def is_recorded(*tensors: torch.Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


def _padded(x: torch.Tensor) -> torch.Tensor:
    """Zeros change no score, and give each row an aligned start."""
    missing = -x.shape[-1] % (ROW_ALIGNMENT // x.element_size())
    return torch.nn.functional.pad(x, (0, missing)) if missing else x


def _with_power_of_two_pages(
    k: torch.Tensor, v: torch.Tensor, table: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    size = k.shape[1]
    pieces = size // (size & -size) if size else 1
    if pieces == 1:
        return k, v, table
    k, v = (x.unflatten(1, (pieces, -1)).flatten(0, 1) for x in (k, v))
    within = torch.arange(pieces, dtype=table.dtype, device=table.device)
    return k, v, (table[..., None] * pieces + within).flatten(1)


def attend(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scores: Scores, extras: Extras
) -> tuple[torch.Tensor, torch.Tensor]:
    """The result and the log-sum-exp. Pages may have any size, and have gradients."""
    recorded = is_recorded(q, k, v)
    if (table := extras.block_table) is not None:
        if recorded:
            # The backward kernel takes no pages. Entries beyond a length may hold anything.
            k, v = (x[table.clamp(0, len(x) - 1)].flatten(1, 2) for x in (k, v))
            table = None
        else:
            k, v, table = _with_power_of_two_pages(k, v, table)
        extras = extras._replace(block_table=table)
    run = _Attention.apply if recorded else _forward
    *_, out, log_sum_exp = run(_padded(q), _padded(k), _padded(v), scores, extras)
    return out if out.shape[-1] == v.shape[-1] else out[..., : v.shape[-1]], log_sum_exp
