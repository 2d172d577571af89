"""wick.flash_attn against attention as it is written on paper."""

import itertools

import pytest
import torch
from plain_attention import HEADS, KV_HEADS, assert_as_good_as_plain, draw, plain
from python_support import every_torch_device, needs_torch_gpu
from wick import Error
from wick.flash_attn import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def passes(function, device, q, k, v, grad_out):
    """out, and the gradients of q, k and v."""
    leaves = [x.to(device).detach().requires_grad_() for x in (q, k, v)]
    out = function(*leaves)
    return [out.detach(), *torch.autograd.grad(out, leaves, grad_out.to(device))]


def offsets(lengths, device):
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device=device)


# The dtype, the sizes for `draw`, flash-attn's options, and the same for `plain`.
CASES = {
    "causal": (BF16, (2, 70, 131), {"causal": True}, {"causal": True}),
    "window": (F16, (2, 70, 70), {"window_size": (9, 3)}, {"window_left": 9, "window_right": 3}),
    "capped": (
        F32,
        (1, 33, 20),
        {"softcap": 2, "softmax_scale": 0.3},
        {"softcap": 2, "scale": 0.3},
    ),
    "odd_dim": (BF16, (2, 40, 40, 59, 59), {}, {}),
}


@every_torch_device
@pytest.mark.parametrize("case", CASES)
def test_both_passes(device, case):
    dtype, sizes, options, on_paper = CASES[case]
    inputs = draw(dtype, *sizes)
    results = passes(lambda *x: flash_attn_func(*x, **options), device, *inputs)
    assert_as_good_as_plain(results, inputs, **on_paper)


@every_torch_device
def test_any_strides_with_alibi_and_the_log_sum_exp(device):
    q, k, v, grad_out = inputs = draw(BF16, 2, 30, 50)
    grad_out.fill_(1)
    slopes = torch.rand(HEADS) / 4
    q, k, v = (x.to(device).requires_grad_() for x in (q.clone(), k.clone(), v.clone()))
    heads_first = q.transpose(1, 2).contiguous().transpose(1, 2)
    misaligned = torch.nn.functional.pad(k, (1, 0))[..., 1:]
    out, log_sum_exp, _ = flash_attn_func(
        heads_first,
        misaligned,
        v.mT.contiguous().mT,
        alibi_slopes=slopes.to(device),
        return_attn_probs=True,
    )
    out.sum().backward()
    assert_as_good_as_plain([out.detach(), q.grad, k.grad, v.grad], inputs, alibi_slopes=slopes)
    _, expected = plain(*(x.float() for x in inputs[:3]), alibi_slopes=slopes)
    torch.testing.assert_close(log_sum_exp.cpu(), expected, rtol=0, atol=1e-2)


@every_torch_device
@pytest.mark.parametrize("page", [None, 16, 24])
def test_packed_sequences(device, page):
    queries, keys = [5, 40, 17], [33, 40, 48]
    sequences = [draw(BF16, 1, *lengths) for lengths in zip(queries, keys, strict=True)]
    packed = [torch.cat(parts, 1)[0] for parts in zip(*sequences, strict=True)]

    def paged(x):
        """Each sequence fills 48 rows, and the pages lie in reverse."""
        rows = [
            torch.nn.functional.pad(part, (0, 0, 0, 0, 0, 48 - len(part))) for part in x.split(keys)
        ]
        return torch.cat(rows).unflatten(0, (-1, page)).flip(0)

    def attend(q, k, v):
        lengths = offsets(queries, device), offsets(keys, device), 40, 48
        if page is None:
            return flash_attn_varlen_func(q, k, v, *lengths, causal=True)
        table = torch.arange(144 // page, dtype=torch.int32, device=device).flip(0).view(3, -1)
        return flash_attn_varlen_func(
            q, paged(k), paged(v), *lengths, causal=True, block_table=table
        )

    results = passes(attend, device, *packed)
    with torch.no_grad():
        unrecorded = attend(*(x.to(device) for x in packed[:3]))
    parts = [x.split(n) for x, n in zip(results, (queries, queries, keys, keys), strict=True)]
    for inputs, out, *found in zip(sequences, unrecorded.split(queries), *parts, strict=True):
        assert_as_good_as_plain(found, inputs, causal=True)
        assert_as_good_as_plain([out], inputs, causal=True)


def rotated(x, angles, interleaved):
    """By complex multiplication. x is [positions, heads, dim]."""
    half = angles.shape[-1]
    real, imaginary = (
        (slice(0, 2 * half, 2), slice(1, 2 * half, 2))
        if interleaved
        else (slice(half), slice(half, 2 * half))
    )
    turned = torch.complex(x[..., real], x[..., imaginary]) * torch.exp(1j * angles)[:, None]
    x = x.clone()
    x[..., real], x[..., imaginary] = turned.real, turned.imag
    return x


@every_torch_device
@pytest.mark.parametrize("layout", ["rows", "picked", "paged"])
@pytest.mark.parametrize(("interleaved", "causal"), [(None, True), (True, True), (False, False)])
def test_appending_to_a_cache(device, layout, interleaved, causal):
    lengths, added, rows = [0, 45, 15], 3, [0, 1, 2] if layout == "rows" else [3, 0, 2]
    q, k, v, _ = draw(F32, 3, added, added)
    caches = torch.randn(2, 4, 48, KV_HEADS, 64)
    for row, length in zip(rows, lengths, strict=True):
        caches[:, row, length:] = torch.nan
    angles = torch.rand(48, 16) * 6
    options = {"cache_seqlens": torch.tensor(lengths).int()}
    if interleaved is not None:
        options |= {"rotary_cos": angles.cos(), "rotary_sin": angles.sin()}
    ours = caches.clone().to(device)
    if layout == "picked":
        options["cache_batch_idx"] = torch.tensor(rows).int()
    elif layout == "paged":
        options["block_table"] = torch.arange(12).view(4, 3)[rows].int()
    out = flash_attn_with_kvcache(
        q.to(device),
        *(ours.view(2, 12, 16, KV_HEADS, 64) if layout == "paged" else ours),
        k.to(device),
        v.to(device),
        causal=causal,
        rotary_interleaved=bool(interleaved),
        **{name: x.to(device) for name, x in options.items()},
    )
    for i, (row, length) in enumerate(zip(rows, lengths, strict=True)):
        queries, keys, end = q[i], k[i], length + added
        if interleaved is not None:
            queries = rotated(queries, angles[length : end if causal else length + 1], interleaved)
            keys = rotated(keys, angles[length:end], interleaved)
        caches[:, row, length:end] = torch.stack([keys, v[i]])
        expected, _ = plain(queries[None], *caches[:, row : row + 1, :end], causal=causal)
        torch.testing.assert_close(out[i].cpu(), expected[0], rtol=0, atol=1e-5)
    torch.testing.assert_close(ours.cpu(), caches, equal_nan=True)


@every_torch_device
def test_gradients_through_a_cache(device):
    inputs = draw(BF16, 2, 4, 30)

    def attend(q, k, v):
        caches = [torch.nn.functional.pad(x[:, :26], (0, 0, 0, 0, 0, 22)) for x in (k, v)]
        return flash_attn_with_kvcache(
            q, *caches, k[:, 26:], v[:, 26:], cache_seqlens=26, causal=True
        )

    assert_as_good_as_plain(passes(attend, device, *inputs), inputs, causal=True)


@needs_torch_gpu
def test_on_the_current_stream_and_in_a_graph():
    inputs = draw(BF16, 2, 70, 131)
    with torch.cuda.stream(torch.cuda.Stream()):
        given = [x.cuda() for x in inputs]
        passes(flash_attn_func, "cuda", *given)  # Compiles the kernels.
        late = [torch.zeros_like(x) for x in given]
        torch.cuda._sleep(100_000_000)
        torch._foreach_copy_(late, given)
        assert_as_good_as_plain(passes(flash_attn_func, "cuda", *late), inputs)
    graph, q = torch.cuda.CUDAGraph(), torch.zeros_like(given[0])
    with torch.cuda.graph(graph):
        out = flash_attn_func(q, *given[1:3])
    q.copy_(given[0])
    graph.replay()
    assert_as_good_as_plain([out], inputs)
    with pytest.raises(NotImplementedError, match="deterministic"):
        flash_attn_func(q.requires_grad_(), *given[1:3], deterministic=True)


def test_what_cannot_be_honoured_is_named():
    q, k, v, _ = draw(F32, 1, 2, 4)
    with pytest.raises(NotImplementedError, match="dropout_p"):
        flash_attn_func(q, k, v, dropout_p=0.1)
    with pytest.raises(NotImplementedError, match="cache_leftpad"):
        flash_attn_with_kvcache(q, k, v, cache_leftpad=torch.zeros(1).int())
    with pytest.raises(Error, match="q must be .*float64"):
        flash_attn_func(q.double(), k, v)
    with pytest.raises(Error, match="cu_seqlens_q must be torch.int32"):
        flash_attn_varlen_func(q[0], k[0], v[0], torch.tensor([0, 2]), offsets([4], "cpu"), 2, 4)
    before = k.clone()
    with pytest.raises(Error, match="cache_seqlens must be from 0 to 2, but holds 3"):
        flash_attn_with_kvcache(q, k, v, v[:, :2], v[:, :2], cache_seqlens=3)
    assert torch.equal(k, before)
