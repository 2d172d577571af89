"""Times a training step of GPT-2 small beside PyTorch's eager mode, from one model's source.

Both multiply in bf16, clip the gradients, and keep f32 weights for a fused AdamW: PyTorch under
autocast, and wick as the optimizer's master weights. Each runs in a process of its own, whose
memory is what the GPU lacks once it has run, and they take turns.
"""

import argparse
import contextlib
import importlib
import multiprocessing
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import torch
from common import print_headline

# Padded to a multiple of 64, without which the last product is slow in both.
VOCABULARY = 50304
WIDTH, HEADS = 768, 12
STEPS = 10


def make_gpt(lib: Any, layers: int, tokens: int) -> Any:
    nn, functional = lib.nn, lib.nn.functional

    class Block(nn.Module):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            super().__init__()
            self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
            self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
            self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

        def forward(self, x: Any) -> Any:
            parts = self.qkv(self.norm1(x)).split(WIDTH, 2)
            q, k, v = (
                part.view(-1, tokens, HEADS, WIDTH // HEADS).transpose(1, 2) for part in parts
            )
            heads = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.out(heads.transpose(1, 2).reshape(x.shape))
            return x + self.down(functional.gelu(self.up(self.norm2(x)), approximate="tanh"))

    class Gpt(nn.Module):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            super().__init__()
            self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(tokens, WIDTH)
            self.blocks = nn.Sequential(*(Block() for _ in range(layers)))
            self.norm = nn.LayerNorm(WIDTH)

        def forward(self, ids: Any, targets: Any) -> Any:
            x = self.words(ids) + self.places(lib.arange(tokens, device=ids.device))
            logits = functional.linear(self.norm(self.blocks(x)), self.words.weight)
            return functional.cross_entropy(logits.view(-1, VOCABULARY), targets.view(-1))

    return Gpt()


def make_step(name: str, args: argparse.Namespace) -> Callable[[], Any]:
    lib = importlib.import_module(name.split(",")[0])
    torch.manual_seed(0)
    weights = make_gpt(torch, args.layers, args.tokens).state_dict()
    for table in "words.weight", "places.weight":
        weights[table] *= 0.02
    ids, targets = (
        lib.from_dlpack(x).to(args.device)
        for x in torch.randint(VOCABULARY, (2, args.batch, args.tokens))
    )
    model = make_gpt(lib, args.layers, args.tokens)
    model.load_state_dict({key: lib.from_dlpack(value) for key, value in weights.items()})
    model.to(args.device)
    uses_autocast = name == "torch, autocast"
    if not uses_autocast:
        model.to(lib.bfloat16)
    parameters = list(model.parameters())
    optimizer = lib.optim.AdamW(parameters, lr=3e-4, **({"fused": True} if lib is torch else {}))

    def step() -> Any:
        with (
            torch.autocast(args.device, torch.bfloat16)
            if uses_autocast
            else contextlib.nullcontext()
        ):
            loss = model(ids, targets)
        loss.backward()
        lib.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


def serve(name: str, args: argparse.Namespace, parent: Connection) -> None:
    """For each count that it is sent, runs that many steps, and sends their time and last loss."""
    step = make_step(name, args)
    while count := parent.recv():
        start = time.perf_counter()
        for _ in range(count):
            loss = step()
        last = loss.item()
        parent.send(((time.perf_counter() - start) / count, last))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--device", choices=("cpu", "cuda"), default="cuda")
    add("--layers", type=int, default=12)
    add("--batch", type=int, default=8)
    add("--tokens", type=int, default=1024)
    add("--rounds", type=int, default=5, help="of which the median counts")
    args = parser.parse_args()

    def free_bytes() -> int:
        return int(torch.cuda.mem_get_info()[0]) if args.device == "cuda" else 0

    context = multiprocessing.get_context("spawn")
    workers, memory, losses = {}, {}, {}
    # The last has no f32 weights at all, so it does less than the other two.
    for name in "wick", "torch, autocast", "torch, all in bf16":
        before = free_bytes()
        workers[name], theirs = context.Pipe()
        context.Process(target=serve, args=(name, args, theirs), daemon=True).start()
        theirs.close()
        workers[name].send(STEPS)
        losses[name] = workers[name].recv()[1]
        memory[name] = before - free_bytes()
    if abs(losses["wick"] / losses["torch, autocast"] - 1) > 0.02:
        raise SystemExit(f"the losses differ after {STEPS} steps: {losses}")

    times: dict[str, list[float]] = {name: [] for name in workers}
    for _ in range(args.rounds):
        for name, worker in workers.items():
            worker.send(STEPS)
            times[name].append(worker.recv()[0])
    seconds = {name: statistics.median(each) for name, each in times.items()}
    for name, worker in workers.items():
        worker.send(0)
        ratio = seconds[name] / seconds["wick"]
        print(
            f"{name:20}{1000 * seconds[name]:8.2f} ms   wick is {ratio:.2f}x"
            f"{memory[name] / 2**20:9.0f} MiB   loss {losses[name]:.3f}"
        )
    print_headline("GPT-2 small, a training step", seconds)


if __name__ == "__main__":
    main()
