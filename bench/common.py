"""What the benchmarks share."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def make_parser(
    description: str | None, devices: Sequence[str] = ("cpu", "cuda")
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--config", type=Path, default=ROOT / "bench/configs/llama-2-7b.json", help="the shapes")
    add("--wick", type=Path, default=ROOT / "build/release/bin/wick", help="the binary")
    add("--device", choices=devices, default=devices[-1], help="where to run")
    add("--prompt-tokens", type=int, default=502, help="length of the prompt")
    add("--rounds", type=int, default=3, help="how often to measure")
    return parser


def take_turns(runners: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median seconds of each, after three runs to warm up. A runner waits for its result."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for run in runners.values():
        for _ in range(3):
            run()
    for _ in range(rounds):
        for name, run in runners.items():
            time.sleep(0.2)  # The last one's threads stop spinning.
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) for name, each in times.items()}


def run_with_peak_rss(command: list[str]) -> tuple[bytes, int]:
    """What a command prints, and its peak RSS in bytes.

    It is started from a small process, because a child's peak RSS begins at its parent's.
    """
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[2:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=open(sys.argv[1], 'w'))"
    )
    with tempfile.TemporaryDirectory() as folder:
        peak = Path(folder) / "peak"
        output = subprocess.check_output([sys.executable, "-c", measure, str(peak), *command])
        return output, int(peak.read_text()) * 1024
