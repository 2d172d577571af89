"""Times wick's attention beside PyTorch's SDPA backends, in one process, on random data.

  forward   fixed lengths, beside cuDNN and FlashAttention-2
  varlen    packed (equal and mixed lengths) and paged causal prefill, beside wick's fixed lengths
  fp8       FP8 inputs, beside wick's bf16
  backward  the backward pass alone, counted as 2.5 forward passes, beside the same peers
  decode    paged decoding with a cold L2, beside a plain copy

A causal mask counts half the operations. The error is the worst row's relative distance from the
result of SDPA's flash backend. WICK_CUDA_ARCH=80 in the environment times wick's sm_80 path.
"""

import argparse
import math
import os
import random
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, product
from pathlib import Path

import torch
from common import BUILD, print_headline
from race import Contender, as_graph, race, row_error
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as sdpa
from wick_c import Library

PAGE_SIZE = 64
# Rounding alone stays several times below these.
MAX_ERROR = 0.05
MAX_FP8_ERROR = 0.15
# Each peer's backend, and whether it is fastest with [batch, heads, tokens, dim] in memory.
PEERS = {
    "cuda": {
        "cuDNN": (SDPBackend.CUDNN_ATTENTION, True),
        "FlashAttention-2": (SDPBackend.FLASH_ATTENTION, False),
    },
    "cpu": {"PyTorch": (SDPBackend.FLASH_ATTENTION, True)},
}


@dataclass
class Row:
    contenders: dict[str, Contender]
    # Pairs of contenders whose speeds are divided.
    ratios: list[tuple[str, str]]
    # Called once the contenders have run.
    error: Callable[[], float]
    max_error: float = MAX_ERROR


def unwritten(like: torch.Tensor) -> torch.Tensor:
    return torch.full_like(like, math.nan)


def for_sdpa(x: torch.Tensor, heads_first: bool = False) -> torch.Tensor:
    return x.transpose(1, 2).contiguous() if heads_first else x.transpose(1, 2)


def reference(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool) -> torch.Tensor:
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return sdpa(for_sdpa(q), for_sdpa(k), for_sdpa(v), is_causal=causal).transpose(1, 2)


def shuffle_into_pages(*dense: torch.Tensor) -> tuple[list[torch.Tensor], torch.Tensor]:
    """[batch, keys, heads, dim] tensors as pages in one random order, and their block table."""
    batch, keys, heads, dim = dense[0].shape
    table = torch.randperm(batch * keys // PAGE_SIZE, device=dense[0].device)
    sources = table.argsort()
    pages = [x.reshape(-1, PAGE_SIZE, heads, dim)[sources] for x in dense]
    return pages, table.int().view(batch, -1)


def mixed_lengths(batch: int, length: int) -> list[int]:
    """From a quarter of `length` to seven quarters, with the same total."""
    draw = random.Random(0)
    lengths = [length] * batch
    for i in range(0, batch - 1, 2):
        moved = draw.randint(0, length * 3 // 4)
        lengths[i : i + 2] = length + moved, length - moved
    draw.shuffle(lengths)
    return lengths


class Sections:
    """Each public method sets up one row."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.wick = Library(args.library)
        self.dtype = torch.bfloat16 if args.device == "cuda" else torch.float32
        self.peers = {} if args.no_peers else PEERS[args.device]

    def _random(self, *shape: int) -> torch.Tensor:
        return torch.randn(shape, dtype=self.dtype, device=self.args.device)

    def _integers(self, values: list[int]) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.int32, device=self.args.device)

    def _inputs(self, dim: int, length: int, count: int = 3) -> list[torch.Tensor]:
        batch, heads = max(self.args.tokens // length, 1), max(self.args.width // dim, 1)
        if self.args.heads_first:
            return [self._random(batch, heads, length, dim).transpose(1, 2) for _ in range(count)]
        return [self._random(batch, length, heads, dim) for _ in range(count)]

    @staticmethod
    def _operations(q: torch.Tensor, causal: bool, lengths: list[int] | None = None) -> float:
        batch, length, heads, dim = q.shape
        scores = sum(n * n for n in lengths or [length] * batch)
        return float((2 if causal else 4) * scores * heads * dim)

    def forward(self, dim: int, length: int, causal: bool) -> Row:
        q, k, v = inputs = self._inputs(dim, length)
        out, work = unwritten(q), self._operations(q, causal)
        contenders = {"wick": Contender(self.wick.attention(q, k, v, out, causal=causal), work)}
        for name, (backend, heads_first) in self.peers.items():
            own = [for_sdpa(x, heads_first) for x in inputs]
            call = partial(sdpa, own[0], own[1], own[2], is_causal=causal)
            contenders[name] = Contender(call, work, partial(sdpa_kernel, backend))
        ratios = [("wick", name) for name in self.peers]
        return Row(contenders, ratios, lambda: row_error((out, reference(q, k, v, causal))))

    def varlen(self, dim: int, length: int, causal: bool) -> Row:
        q, k, v = dense = self._inputs(dim, length)
        packed = [x.flatten(0, 1) for x in dense]
        equal, mixed = [length] * len(q), mixed_lengths(len(q), length)
        (k_pages, v_pages), table = shuffle_into_pages(k, v)
        contenders, outs = {}, {}

        def add(name: str, x: list[torch.Tensor], lengths: list[int], **options: object) -> None:
            outs[name] = unwritten(x[0])
            offsets = self._integers([0, *accumulate(lengths)])
            if x[0].dim() == 3:
                options.update(query_offsets=offsets, max_queries=max(lengths))
            if x[1].dim() == 3:
                options.update(key_offsets=offsets)
            call = self.wick.attention(x[0], x[1], x[2], outs[name], causal=causal, **options)
            contenders[name] = Contender(call, self._operations(q, causal, lengths))

        add("fixed", dense, equal)
        add("packed", packed, equal)
        add("mixed", packed, mixed)
        paging = {"block_table": table, "key_lengths": self._integers(equal)}
        add("paged", [packed[0], k_pages, v_pages], equal, **paging)

        def error() -> float:
            expected = dict.fromkeys(outs, reference(q, k, v, causal))
            sequences = zip(*(x[None].split(mixed, 1) for x in packed), strict=True)
            expected["mixed"] = torch.cat([reference(a, b, c, causal) for a, b, c in sequences], 1)
            return row_error(*((outs[name], expected[name]) for name in outs))

        return Row(contenders, [(name, "fixed") for name in ("packed", "mixed", "paged")], error)

    def fp8(self, dim: int, length: int, causal: bool) -> Row:
        # With a power of two, bf16 holds the very same values.
        descale = torch.tensor(1 / 16, device=self.args.device)
        stored = [(x * 16).to(torch.float8_e4m3fn) for x in self._inputs(dim, length)]
        q, k, v = (x.bfloat16() / 16 for x in stored)
        out, wide_out, work = unwritten(q), unwritten(q), self._operations(q, causal)
        descales = dict.fromkeys(["q_descale", "k_descale", "v_descale"], descale)
        call = self.wick.attention(stored[0], stored[1], stored[2], out, causal=causal, **descales)
        contenders = {
            "fp8": Contender(call, work),
            "bf16": Contender(self.wick.attention(q, k, v, wide_out, causal=causal), work),
        }

        def error() -> float:
            expected = reference(q, k, v, causal)
            return row_error((out, expected), (wide_out, expected))

        return Row(contenders, [("fp8", "bf16")], error, MAX_FP8_ERROR)

    def backward(self, dim: int, length: int, causal: bool) -> Row:
        q, k, v, grad_out = self._inputs(dim, length, 4)
        out, grad_q, grad_k, grad_v = (unwritten(q) for _ in range(4))
        totals = torch.empty(len(q), q.shape[2], length, device=q.device)
        work = 2.5 * self._operations(q, causal)
        self.wick.attention(q, k, v, out, totals, causal=causal)()
        call = self.wick.attention_backward(
            q, k, v, out, totals, grad_out, grad_q, grad_k, grad_v, causal=causal
        )

        def peer(backend: SDPBackend, heads_first: bool) -> Callable[[], list[torch.Tensor]]:
            leaves = [for_sdpa(x, heads_first).detach().requires_grad_() for x in (q, k, v)]
            with sdpa_kernel(backend):
                result = sdpa(leaves[0], leaves[1], leaves[2], is_causal=causal)
            gradient = torch.empty_like(result).copy_(for_sdpa(grad_out))
            return partial(torch.autograd.grad, result, leaves, gradient, retain_graph=True)

        contenders = {"wick": Contender(call, work)}
        for name, choice in self.peers.items():
            try:
                contenders[name] = Contender(peer(*choice), work)
            except RuntimeError as failure:
                print(f"  {name} failed: {failure}")

        def error() -> float:
            expected = peer(SDPBackend.FLASH_ATTENTION, False)()
            return row_error(*zip(map(for_sdpa, (grad_q, grad_k, grad_v)), expected, strict=True))

        return Row(contenders, [("wick", name) for name in self.peers], error)

    def decode(self, batch: int, keys: int) -> Row:
        heads, kv_heads, dim = 32, 8, 128
        q = self._random(batch, 1, heads, dim)
        cache_bytes = 2 * batch * keys * kv_heads * dim * q.element_size()
        cold_bytes = self.args.cold_mib << 20
        lengths = self._integers([keys] * batch)
        # The heads that share a KV head attend to it as so many queries would.
        grouped = q.view(batch, kv_heads, -1, dim).transpose(1, 2)
        calls, results = [], []
        for _ in range(math.ceil(cold_bytes / cache_bytes) + 1):
            k, v = (self._random(batch, keys, kv_heads, dim) for _ in range(2))
            out = unwritten(q)
            results.append((out, reference(grouped, k, v, False).transpose(1, 2)))
            (k, v), table = shuffle_into_pages(k, v)
            calls.append(
                self.wick.attention(
                    q, k, v, out, causal=True, block_table=table, key_lengths=lengths
                )
            )

        def step() -> None:
            for call in calls:
                call()

        replay: Callable[[], object] = step
        if q.is_cuda:
            try:
                replay = as_graph(step)
            except RuntimeError as failure:
                print(f"  no graph, so the host's time may count: {failure}")
        source = self._random(cold_bytes // q.element_size())
        contenders = {
            "wick": Contender(replay, cache_bytes * len(calls)),
            "copy": Contender(partial(torch.empty_like(source).copy_, source), 2 * cold_bytes),
        }
        return Row(contenders, [("wick", "copy")], lambda: row_error(*results))


def plan(name: str, sections: Sections) -> dict[str, Callable[[], Row]]:
    """A section's rows, by their labels."""
    args = sections.args
    if name == "decode":
        return {f"{b:3} x {n:6} keys": partial(sections.decode, b, n) for b, n in args.decode}
    dims = args.dims or ([128, 256] if name == "fp8" else [64, 128, 256])
    usual = {"fp8": [16384], "backward": [4096]}.get(name, [1024, 4096, 16384])
    lengths = args.lengths or (usual if args.device == "cuda" else [512, 4096])
    masks = args.masks or (["causal"] if name == "varlen" else ["none", "causal"])
    return {
        f"dim {dim:3} {mask:6} {n:5}": partial(getattr(sections, name), dim, n, mask == "causal")
        for dim, mask, n in product(dims, masks, lengths)
    }


def run_section(name: str, sections: Sections) -> bool:
    """Prints each row as it is measured. Returns whether all gave the right result."""
    args = sections.args
    prefix, unit = ("T", 1e12) if args.device == "cuda" and name != "decode" else ("G", 1e9)
    print(f"\n{name}, in {prefix}{'B' if name == 'decode' else 'FLOP'}/s")
    ratios = defaultdict(list)
    all_right = True
    for label, set_up in plan(name, sections).items():
        try:
            row = set_up()
            speeds = race(row.contenders, args.device, args.rounds)
            error = row.error()
        except RuntimeError as failure:
            print(f"{label}  FAILED: {failure}")
            all_right = False
            continue
        right = error <= row.max_error
        all_right &= right
        cells = [f"{who} {speed / unit:6.1f}" for who, speed in speeds.items()]
        for a, b in row.ratios:
            if a in speeds and b in speeds:
                ratios[f"{a}/{b}"].append(speeds[a] / speeds[b])
                cells.append(f"{a}/{b} {speeds[a] / speeds[b]:.3f}")
        print(label, *cells, f"error {error:.1e}" + ("" if right else " WRONG"), sep="  ")
    for pair, values in ratios.items():
        mean, lowest = statistics.geometric_mean(values), min(values)
        print(f"{pair}: geometric mean {mean:.3f}, minimum {lowest:.3f}, of {len(values)} rows")
    if name == "forward" and ratios and "WICK_CUDA_ARCH" not in os.environ:
        means = {pair.split("/")[1]: statistics.geometric_mean(v) for pair, v in ratios.items()}
        print_headline("Attention", {"wick": 1, **means})
    return all_right


SECTIONS = ["forward", "varlen", "fp8", "backward", "decode"]


def batch_by_keys(text: str) -> tuple[int, int]:
    batch, keys = map(int, text.split("x"))
    return batch, keys


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("sections", nargs="*", help="default: all on a GPU, forward on the CPU")
    add("--library", type=Path, default=BUILD / "lib/libwick_c.so")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="bf16 on a GPU, f32 on the CPU")
    add("--dims", type=int, nargs="+", help="head dims")
    add("--lengths", type=int, nargs="+", help="tokens in a sequence")
    add("--masks", choices=["none", "causal"], nargs="+")
    add("--tokens", type=int, help="in a batch; default 16384, or 4096 on the CPU")
    add("--width", type=int, help="heads x head dim; default 2048, or 512 on the CPU")
    add("--decode", type=batch_by_keys, nargs="+", default=[(64, 4096), (1, 32768)], metavar="BxN")
    add("--cold-mib", type=int, default=1024, help="read before a decode cache is read again")
    add("--heads-first", action="store_true", help="give wick [batch, heads, tokens, dim] memory")
    add("--no-peers", action="store_true", help="time only wick; results are still checked")
    add("--rounds", type=int, default=5, help="how often each contender is timed")
    args = parser.parse_args()
    on_gpu = args.device == "cuda"
    args.sections = args.sections or (SECTIONS if on_gpu else ["forward"])
    args.tokens = args.tokens or (16384 if on_gpu else 4096)
    args.width = args.width or (2048 if on_gpu else 512)
    if not set(args.sections) <= set(SECTIONS):
        parser.error(f"the sections are {', '.join(SECTIONS)}")
    if not args.library.exists():
        parser.error(f"{args.library} is missing: build the wick_c target, or pass --library")
    if on_gpu and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; try --device cpu")
    return args


def main() -> int:
    args = parse_arguments()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    torch.manual_seed(0)
    if args.device == "cuda":
        arch = os.environ.get("WICK_CUDA_ARCH")
        path = f"WICK_CUDA_ARCH={arch}, that architecture's kernels" if arch else "native kernels"
        machine = f"{torch.cuda.get_device_name()}, cuDNN {torch.backends.cudnn.version()}, {path}"
    else:
        machine = f"CPU, {torch.get_num_threads()} threads"
    print(f"{machine}; PyTorch {torch.__version__}; {args.tokens} tokens x {args.width}")
    begin = time.perf_counter()
    sections = Sections(args)
    right = [run_section(name, sections) for name in args.sections]
    print(f"\n{time.perf_counter() - begin:.0f} s")
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())
