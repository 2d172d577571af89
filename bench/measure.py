"""Measures the figures of docs/performance.md on this machine, and draws the README's chart.

Each measurement leaves a report in --reports. The chart has the headlines of all reports there, so
runs add up, and reports may be brought from another machine.
"""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from fnmatch import fnmatch
from pathlib import Path
from typing import TextIO

from chart import draw_chart, read_headlines
from common import BUILD, ROOT
from measurements import MEASUREMENTS, Measurement


def machine_name(device: str) -> str | None:
    """None if there is no such device."""
    if device == "cpu":
        info = Path("/proc/cpuinfo").read_text()
        model = re.search(r"model name\s*: (.*)", info)
        return f"{model[1] if model else platform.machine()}, two threads"
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "--id=0"]
    answer = subprocess.run(query, capture_output=True, text=True)
    return answer.stdout.strip() if answer.returncode == 0 else None


def reason_to_skip(measurement: Measurement) -> str | None:
    if machine_name(measurement.device) is None:
        return "there is no NVIDIA GPU"
    needs = " ".join(measurement.commands)
    if "{data}" in needs and not os.environ.get("WICK_TEST_DATA"):
        return "WICK_TEST_DATA is not set"
    if "libkernel_trace" in needs and not (BUILD / "lib/libkernel_trace.so").exists():
        return "the build found no CUPTI"
    if "test_llama_cpp" in needs and not shutil.which("llama-quantize"):
        return "llama.cpp's programs are not on the PATH"
    return None


def run(command: str, scratch: str, report: TextIO) -> bool:
    """Shows what the command prints, and adds it to the report."""
    folders = {"bin": BUILD / "bin", "lib": BUILD / "lib", "scratch": scratch}
    folders["data"] = os.environ.get("WICK_TEST_DATA", "")
    words = [sys.executable if w == "python" else w.format(**folders) for w in command.split()]
    paths = [str(BUILD / "python"), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "PYTHONUNBUFFERED": "1"}
    env["TQDM_DISABLE"] = "1"
    print(f"\n$ {command}", file=report)
    with subprocess.Popen(
        words, cwd=ROOT, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        for line in process.stdout or ():
            for stream in sys.stdout, report:
                stream.write(line)
                stream.flush()
    return process.returncode == 0


def measure(name: str, reports: Path, scratch: str) -> str:
    """Says how it went. Only a whole report takes the place of the last one."""
    measurement = MEASUREMENTS[name]
    if reason := reason_to_skip(measurement):
        return f"skipped: {reason}"
    print(f"\n== {name}, for the section {measurement.section!r}", flush=True)
    start = time.perf_counter()
    log = reports / f"{name}.log"
    with log.open("w") as report:
        print(machine_name(measurement.device), file=report)
        try:
            if not all(run(command, scratch, report) for command in measurement.commands):
                return f"FAILED: see {log}"
        except OSError as error:
            return f"FAILED: {error}"
    log.replace(log.with_suffix(".txt"))
    return f"{time.perf_counter() - start:.0f} s"


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/measure",
        description=__doc__,
        epilog="measurements:\n"
        + "\n".join(f"  {n:16}{m.section}" for n, m in MEASUREMENTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="or a pattern such as 'gpu-*'")
    add("--reports", type=Path, default=ROOT / "build/reports", help="default: build/reports")
    add("--chart", type=Path, help="default: docs/speed.svg, or with a NAME one among the reports")
    add("--only-draw", action="store_true", help="measure nothing")
    args = parser.parse_args()
    for pattern in args.names:
        if not any(fnmatch(name, pattern) for name in MEASUREMENTS):
            parser.error(f"no measurement is named {pattern!r}; --help lists them")

    args.reports.mkdir(parents=True, exist_ok=True)
    chart = args.chart or (args.reports if args.names else ROOT / "docs") / "speed.svg"
    names = [n for n in MEASUREMENTS if any(fnmatch(n, each) for each in args.names or ["*"])]
    with tempfile.TemporaryDirectory() as scratch:
        outcomes = {n: measure(n, args.reports, scratch) for n in names if not args.only_draw}
    print("", *(f"{name:16}{outcome}" for name, outcome in outcomes.items()), sep="\n")
    if headlines := read_headlines(args.reports / f"{name}.txt" for name in MEASUREMENTS):
        draw_chart(headlines, chart)
        print(f"The reports are in {args.reports}, and the chart is {chart}.")
    return int(any(outcome.startswith("FAILED") for outcome in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
