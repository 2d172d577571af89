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
BUILD = ROOT / "build/dev"


def make_parser(
    description: str | None, devices: Sequence[str] = ("cpu", "cuda")
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--config", type=Path, default=ROOT / "bench/configs/llama-2-7b.json", help="the shapes")
    add("--wick", type=Path, default=BUILD / "bin/wick", help="the binary")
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


def print_headline(work: str, seconds: Mapping[str, float]) -> None:
    """A line that chart.py draws: wick's speed beside the fastest of the others."""
    peer = min(seconds.keys() - {"wick"}, key=seconds.__getitem__)
    print(f"=> {work}: {seconds[peer] / seconds['wick']:.2f}x {peer}", flush=True)


def run_with_peak_gpu_mib(command: list[str]) -> tuple[bytes, int]:
    """What a command prints, and the most GPU memory that it takes, the driver's included."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--id=0"]
    before = int(subprocess.check_output(query))
    with tempfile.TemporaryFile() as samples:
        with subprocess.Popen([*query, "--loop-ms=50"], stdout=samples) as watcher:
            try:
                output = subprocess.check_output(command)
            finally:
                watcher.terminate()
        samples.seek(0)
        return output, max(map(int, samples.read().split())) - before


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
