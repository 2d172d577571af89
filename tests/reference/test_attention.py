"""Attention and its gradients through the C API, against PyTorch in float64.

WICK_C_LIBRARY names the shared library.
"""

import math
import os
import subprocess
import sys
from itertools import accumulate
from pathlib import Path

import pytest
import torch
from plain_attention import HEADS, KV_HEADS, assert_as_good_as_plain, draw, plain
from wick_c import Library, WickError

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = os.environ.get("WICK_C_LIBRARY", ROOT / "build/dev/lib/libwick_c.so")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")
every_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
F32, F16, BF16, FP8 = torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn


@pytest.fixture(scope="module")
def library():
    return Library(LIBRARY)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def moved(options, device):
    return {name: x.to(device) if torch.is_tensor(x) else x for name, x in options.items()}


def prepare_passes(library, q, k, v, grad_out, **options):
    """A function that runs both passes, and the tensors that it fills: out and the gradients."""
    out, *gradients = results = [torch.full_like(x, math.nan) for x in (grad_out, q, k, v)]
    totals = torch.empty(*q.shape[:-3], HEADS, q.shape[-3], device=q.device)
    forward = library.attention(q, k, v, out, totals, **options)
    backward = library.attention_backward(q, k, v, out, totals, grad_out, *gradients, **options)
    return lambda: (forward(), backward()), results


def wick_passes(library, device, inputs, **options):
    run, results = prepare_passes(
        library, *(x.to(device) for x in inputs), **moved(options, device)
    )
    run()
    return results


def integers(values):
    return torch.tensor(values, dtype=torch.int32)


# The dtype, the sizes for `draw`, and a function that gives the options.
CASES = {
    "f32": (F32, (2, 70, 131), dict),
    "causal": (BF16, (2, 200, 200, 128, 128), lambda: {"causal": True}),
    "more_queries_than_keys": (F16, (1, 150, 65), lambda: {"causal": True, "scale": 0.2}),
    "window": (F16, (2, 129, 300), lambda: {"window_left": 40, "window_right": 7}),
    "softcap": (BF16, (1, 97, 97, 256, 256), lambda: {"softcap": 2.0}),
    "value_dim": (BF16, (1, 130, 130, 192, 128), lambda: {"causal": True}),
    "alibi_and_sinks": (
        F16,
        (2, 33, 140),
        lambda: {"alibi_slopes": torch.rand(HEADS) / 4, "sinks": torch.randn(HEADS) + 2},
    ),
    "bool_mask": (BF16, (2, 64, 90), lambda: {"mask": torch.rand(2, 1, 64, 90) > 0.3}),
    "added_mask": (F32, (2, 64, 90), lambda: {"mask": torch.randn(HEADS, 1, 90)}),
}


@every_device
@pytest.mark.parametrize("case", CASES)
def test_both_passes(library, device, case):
    dtype, sizes, make_options = CASES[case]
    inputs, options = draw(dtype, *sizes), make_options()
    assert_as_good_as_plain(wick_passes(library, device, inputs, **options), inputs, **options)


@every_device
def test_packed_sequences(library, device):
    queries, keys = [70, 5, 129], [100, 33, 129]
    sequences = [draw(BF16, 1, *lengths) for lengths in zip(queries, keys, strict=True)]
    results = wick_passes(
        library,
        device,
        [torch.cat(parts, 1)[0] for parts in zip(*sequences, strict=True)],
        causal=True,
        query_offsets=integers([0, *accumulate(queries)]),
        key_offsets=integers([0, *accumulate(keys)]),
        max_queries=max(queries),
    )
    parts = [x.split(n) for x, n in zip(results, [queries, queries, keys, keys], strict=True)]
    for inputs, *own in zip(sequences, *parts, strict=True):
        assert_as_good_as_plain(own, inputs, causal=True)


@every_device
def test_shuffled_pages_with_nan_in_unused_slots(library, device):
    q, k, v, _ = inputs = draw(BF16, 2, 3, 300)
    table = torch.randperm(10)
    caches = []
    for x in (k, v):
        padded = torch.nn.functional.pad(x, (0, 0, 0, 0, 0, 20), value=math.nan)
        caches.append(padded.view(10, 64, KV_HEADS, -1)[table.argsort()].to(device))
    paging = {"block_table": table.int().view(2, 5), "key_lengths": integers([300, 300])}
    out = torch.empty_like(q, device=device)
    library.attention(q.to(device), *caches, out, causal=True, **moved(paging, device))()
    assert_as_good_as_plain([out], inputs, causal=True)


@every_device
def test_fp8_with_descales(library, device):
    stored = [(x * 32).to(FP8) for x in draw(F32, 2, 130, 260, 128, 128)[:3]]
    descales = {f"{name}_descale": (torch.rand(2, KV_HEADS) + 0.5) / 32 for name in "qkv"}
    q, k, v = (
        x.double() * factors.repeat_interleave(x.shape[2] // KV_HEADS, 1)[:, None, :, None]
        for x, factors in zip(stored, descales.values(), strict=True)
    )
    out = torch.empty(q.shape, dtype=BF16, device=device)
    totals = torch.empty(2, HEADS, 130, device=device)
    library.attention(*(x.to(device) for x in stored), out, totals, **moved(descales, device))()
    exact, exact_totals = plain(q, k, v)
    # Rounding moves each weight by at most 2^-4 of itself, and the errors add up at random.
    assert ((out.cpu() - exact).abs() <= 2**-4 * plain(q, k, v.abs())[0]).all()
    assert (out.cpu() - exact).norm() <= 2**-4 * exact.norm()
    torch.testing.assert_close(totals.cpu().double(), exact_totals, atol=0.02, rtol=0)


def test_an_error_names_the_argument(library):
    q, k, v, out = draw(F32, 1, 2, 2)
    with pytest.raises(WickError, match="attention: out must be f32, but is f16"):
        library.attention(q, k, v, out.half())()


@needs_gpu
def test_work_waits_its_turn_on_a_side_stream(library):
    inputs = draw(BF16, 2, 200, 200, 128, 128)
    ready = [x.cuda() for x in inputs]
    late = [torch.zeros_like(x) for x in ready]
    run, results = prepare_passes(library, *late, causal=True)
    run()
    busy = torch.zeros(4096, 4096, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # On any other stream, the kernels would run while the inputs are still zeros.
        for _ in range(20):
            busy = busy @ busy
        for target, source in zip(late, ready, strict=True):
            target.copy_(source)
        run()
        seen = [x.cpu() for x in results]
    assert_as_good_as_plain(seen, inputs, causal=True)


@needs_gpu
@pytest.mark.parametrize("lengths", [(200, 200), (1, 4000)], ids=["prompt", "decode"])
def test_a_captured_graph_follows_its_inputs(library, lengths):
    static = [x.cuda() for x in draw(BF16, 2, *lengths, 128, 128)]
    run, results = prepare_passes(library, *static, causal=True)
    run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    for _ in range(2):
        inputs = draw(BF16, 2, *lengths, 128, 128)
        for target, source in zip(static, inputs, strict=True):
            target.copy_(source)
        graph.replay()
        assert_as_good_as_plain(results, inputs, causal=True)


def test_every_section_of_the_benchmark_runs():
    flags = "--device cpu --dims 64 --lengths 64 --tokens 256 --width 128 --rounds 1"
    sections = "forward varlen fp8 backward decode --decode 2x128 --cold-mib 1"
    script = [sys.executable, ROOT / "bench/attention.py", "--library", LIBRARY]
    result = subprocess.run(
        [*script, *sections.split(), *flags.split()], capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("geometric mean") == 7
