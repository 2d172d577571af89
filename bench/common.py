"""What the benchmarks share."""

import argparse
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--config", type=Path, default=ROOT / "bench/configs/llama-2-7b.json", help="the shapes")
    add("--wick", type=Path, default=ROOT / "build/release/bin/wick", help="the binary")
    add("--device", choices=["cpu", "cuda"], default="cuda", help="where to run")
    add("--prompt-tokens", type=int, default=502, help="length of the prompt")
    add("--rounds", type=int, default=3, help="how often to measure")
    return parser
