"""Attention as it is written on paper, and how close wick has to come."""

import math

import torch

HEADS, KV_HEADS = 4, 2


def plain(q, k, v, causal=False, window_left=-1, window_right=-1, softcap=0, scale=None, **tensors):
    """Attention as it is written on paper, in the inputs' dtype, and its log-sum-exp."""
    k, v = (x.repeat_interleave(HEADS // KV_HEADS, 2) for x in (k, v))
    scores = torch.einsum("bqhd,bkhd->bhqk", q, k) * (scale or q.shape[-1] ** -0.5)
    queries, keys = scores.shape[-2:]
    ahead = torch.arange(keys) - torch.arange(keys - queries, keys)[:, None]
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    if "alibi_slopes" in tensors:
        scores = scores - (tensors["alibi_slopes"].double()[:, None, None] * ahead.abs()).to(q)
    mask = tensors.get("mask", torch.tensor(True))
    scores = scores.where(mask, -math.inf) if mask.dtype == torch.bool else scores + mask.to(q)
    if window_left >= 0:
        scores = scores.where(-ahead <= window_left, -math.inf)
    if causal or window_right >= 0:
        scores = scores.where(ahead <= (0 if causal else window_right), -math.inf)
    # A sink far below every score changes nothing, but gives a fully masked row zeros.
    sinks = tensors.get("sinks", torch.full([HEADS], -1e4)).to(q)
    scores = torch.cat([scores, sinks[:, None, None].expand(*scores.shape[:3], 1)], -1)
    out = torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1)[..., :-1], v)
    return out, scores.logsumexp(-1)


def plain_passes(dtype, q, k, v, grad_out, **options):
    """out, and the gradients of q, k and v."""
    leaves = [x.to(dtype).detach().requires_grad_() for x in (q, k, v)]
    out, _ = plain(*leaves, **options)
    return [out.detach(), *torch.autograd.grad(out, leaves, grad_out.to(dtype))]


def draw(dtype, batch, queries, keys, dim=64, value_dim=64):
    """q, k, v and the gradient of out."""
    shapes = [
        (queries, HEADS, dim),
        (keys, KV_HEADS, dim),
        (keys, KV_HEADS, value_dim),
        (queries, HEADS, value_dim),
    ]
    return [torch.randn(batch, *shape).to(dtype) for shape in shapes]


def assert_as_good_as_plain(results, inputs, **options):
    """Within twice the error of PyTorch in the same dtype, plus two ulps of the largest value."""
    dtype = inputs[0].dtype
    exact, same = (plain_passes(t, *inputs, **options) for t in (torch.float64, dtype))
    for i, found in enumerate(results):
        ulp = torch.finfo(dtype).eps * 2 ** math.floor(math.log2(exact[i].abs().max()))
        bound = 2 * (same[i] - exact[i]).abs().max() + 2 * ulp
        error = (found.cpu().view_as(exact[i]) - exact[i]).abs().max()
        assert error <= bound, ["out", "grad_q", "grad_k", "grad_v"][i]
