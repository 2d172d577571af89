"""Times f32 matrix products and convolutional nets' training steps on the CPU, beside PyTorch.

Needs the wick package on the path: PYTHONPATH=build/dev/python, or `pip install .`.
"""

import argparse
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import wick
from race import Contender, race

BATCH = 64
LEARNING_RATE = 0.01

# Both libraries run the same code, so these take the module, and its tensors.
Net = Callable[[Any, Any, list[Any]], Any]


def mnist_net(lib: Any, x: Any, p: list[Any]) -> Any:
    f = lib.nn.functional
    x = f.relu(f.conv2d(x, p[0], p[1]))
    x = f.max_pool2d(f.relu(f.conv2d(x, p[2], p[3])), 2)
    return f.linear(f.relu(f.linear(x.flatten(1), p[4], p[5])), p[6], p[7])


def cifar_net(lib: Any, x: Any, p: list[Any]) -> Any:
    f = lib.nn.functional
    for i in range(0, 12, 3):
        x = f.conv2d(x, p[i], padding=1)
        x = f.relu(f.batch_norm(x, None, None, p[i + 1] + 1, p[i + 2], training=True))
        x = f.max_pool2d(x, 2) if i < 9 else f.adaptive_avg_pool2d(x, 1)
    return f.linear(x.flatten(1), p[12], p[13])


def layer(*weight: int, vectors: int = 1) -> list[tuple[int, ...]]:
    return [weight] + [weight[:1]] * vectors


# The net, an image's shape, and those of the parameters.
NETS: dict[str, tuple[Net, tuple[int, ...], list[tuple[int, ...]]]] = {
    "mnist": (
        mnist_net,
        (1, 28, 28),
        layer(32, 1, 3, 3) + layer(64, 32, 3, 3) + layer(128, 9216) + layer(10, 128),
    ),
    "cifar": (
        cifar_net,
        (3, 32, 32),
        [
            s
            for i, o in [(3, 32), (32, 64), (64, 128), (128, 128)]
            for s in layer(o, i, 3, 3, vectors=2)
        ]
        + layer(10, 128),
    ),
}


def training_step(name: str, lib: Any, channels_last: bool = False) -> Callable[[], float]:
    """A step of SGD that gives its loss. Every call of this starts from the same values."""
    net, image, shapes = NETS[name]
    rng = np.random.default_rng(0)

    def draw(shape: tuple[int, ...], bound: float) -> Any:
        x = lib.tensor(rng.uniform(-bound, bound, shape).astype(np.float32))
        return x.to(memory_format=torch.channels_last) if channels_last and x.ndim == 4 else x

    images = draw((BATCH, *image), 1)
    labels = lib.tensor(rng.integers(10, size=BATCH))
    parameters = [draw(s, math.prod(s[1:] or s) ** -0.5).requires_grad_() for s in shapes]

    def step() -> float:
        loss = lib.nn.functional.cross_entropy(net(lib, images, parameters), labels)
        loss.backward()
        with lib.no_grad():
            for parameter in parameters:
                parameter.sub_(parameter.grad.mul_(LEARNING_RATE))
                parameter.grad = None
        return float(loss.item())

    return step


def steps(name: str) -> dict[str, Callable[[], Any]]:
    calls = {
        "wick": training_step(name, wick),
        "torch": training_step(name, torch),
        "torch, channels last": training_step(name, torch, channels_last=True),
    }
    losses = np.array([[call() for _ in range(3)] for call in calls.values()])
    np.testing.assert_allclose(losses, losses[[1] * len(calls)], rtol=1e-4)
    return calls


def products(size: int) -> dict[str, Callable[[], Any]]:
    values = np.random.default_rng(0).standard_normal((2, size, size), dtype=np.float32)
    a, b = wick.tensor(values)
    c, d = torch.tensor(values)
    np.testing.assert_allclose((a @ b).numpy(), (c @ d).numpy(), atol=1e-3)
    calls = {"wick": lambda: a @ b, "torch": lambda: c @ d}
    if torch.backends.mkldnn.is_available():
        # On some processors oneDNN beats the BLAS behind `@`.
        e, f = c.to_mkldnn(), d.T.contiguous().to_mkldnn()
        calls["torch, oneDNN"] = lambda: torch.nn.functional.linear(e, f)
    return calls


@contextmanager
def after_a_pause() -> Iterator[None]:
    """OpenMP's threads spin for up to 0.2 s after a call, and would slow the next contender."""
    time.sleep(0.25)
    yield


def compare(title: str, calls: dict[str, Callable[[], Any]], rounds: int) -> None:
    contenders = {name: Contender(call, 1, after_a_pause) for name, call in calls.items()}
    rates = race(contenders, "cpu", rounds)
    ours = rates.pop("wick")
    peers = "".join(f"; {name} {1000 / r:.2f} ms ({ours / r:.2f}x)" for name, r in rates.items())
    print(f"{title}: wick {1000 / ours:.2f} ms{peers}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--threads", type=int, default=2, help="for both libraries")
    add("--sizes", type=int, nargs="*", default=[256, 512, 1024, 2048], help="of the products")
    add("--nets", nargs="*", choices=NETS, default=list(NETS), help=f"at a batch of {BATCH}")
    add("--rounds", type=int, default=11, help="turns that each contender gets")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    wick.set_num_threads(args.threads)
    for size in args.sizes:
        compare(f"matmul {size}", products(size), args.rounds)
    for name in args.nets:
        compare(f"{name} step", steps(name), args.rounds)


if __name__ == "__main__":
    main()
