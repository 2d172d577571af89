"""Times kernels side by side, and checks their results."""

import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

ROUND_SECONDS = 0.02


@dataclass
class Contender:
    call: Callable[[], Any]
    # The operations or the bytes of one call.
    work: float
    # Entered around the calls, outside the timing.
    context: Callable[[], AbstractContextManager[Any]] = nullcontext

    def seconds(self, device: str, calls: int) -> float:
        """Of one call. An untimed call comes first, so that a GPU's queue is never empty."""
        with self.context():
            self.call()
            if device == "cpu":
                begin = time.perf_counter()
                for _ in range(calls):
                    self.call()
                return (time.perf_counter() - begin) / calls
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            for _ in range(calls):
                self.call()
            end.record()
            end.synchronize()
            return float(start.elapsed_time(end)) / 1000 / calls


def race(contenders: dict[str, Contender], device: str, rounds: int) -> dict[str, float]:
    """The median work per second of each. One that fails is reported and left out.

    They take turns in short rounds, each begun by the next, so that throttling hits all alike.
    """
    calls = {}
    for name, contender in contenders.items():
        try:
            calls[name] = max(round(ROUND_SECONDS / contender.seconds(device, 1)), 1)
        except RuntimeError as error:
            print(f"  {name} failed: {error}")
    names = list(calls)
    times: dict[str, list[float]] = {name: [] for name in names}
    for first in range(rounds):
        for turn in range(len(names)):
            name = names[(first + turn) % len(names)]
            times[name].append(contenders[name].seconds(device, calls[name]))
    return {name: contenders[name].work / statistics.median(times[name]) for name in names}


def as_graph(step: Callable[[], None]) -> Callable[[], Any]:
    """Does what `step` does, from a CUDA graph."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()  # Compiles the kernels.
    stream.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return lambda: graph.replay()


def row_error(*pairs: tuple[torch.Tensor, torch.Tensor]) -> float:
    """For (found, expected) pairs: the worst row's distance, as a share of its length.

    A row counts as no shorter than the mean, since some gradients are zero. NaN stays NaN.
    """
    errors = []
    for found, expected in pairs:
        expected = expected.float().reshape(found.shape)
        lengths = expected.norm(dim=-1)
        distances = (found.float() - expected).norm(dim=-1)
        errors.append((distances / lengths.maximum(lengths.mean())).max())
    return float(torch.stack(errors).max())
