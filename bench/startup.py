#!/usr/bin/env python3
"""Times `wick generate` from the start of the process to its first token, with the checkpoint in
the page cache, and with an empty and then a full kernel cache."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from checkpoint import write_checkpoint
from common import make_parser


def seconds_to_first_token(args: argparse.Namespace, model: Path, cache: Path) -> float:
    ids = ",".join(str(i) for i in range(args.prompt_tokens))
    command = [str(args.wick), "generate", "-m", str(model), "--device", args.device]
    command += ["--prompt-ids", ids, "-n", "1", "--json"]
    # The driver has a cache of its own, which must start empty too.
    env = os.environ | {"WICK_CACHE_DIR": str(cache), "CUDA_CACHE_PATH": str(cache / "driver")}
    start = time.perf_counter()
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        reply = process.stdout.readline()
        seconds = time.perf_counter() - start
        reply += process.stdout.read()
    if process.returncode != 0 or len(json.loads(reply)["tokens"]) != 1:
        raise SystemExit("wick generate failed")
    return seconds


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument(
        "--model", type=Path, help="a folder to use, written first if it is missing"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        model = args.model or Path(scratch) / "model"
        if not model.exists():
            write_checkpoint(args.config, model)
        # This brings the checkpoint and the libraries into the page cache.
        seconds_to_first_token(args, model, Path(scratch) / "untimed")

        cache = Path(scratch) / "kernels"
        cold = seconds_to_first_token(args, model, cache)
        warm = [seconds_to_first_token(args, model, cache) for _ in range(args.rounds)]
    print(f"empty kernel cache  {cold:6.2f} s")
    print(f"full kernel cache   {statistics.median(warm):6.2f} s  (median of {args.rounds})")


if __name__ == "__main__":
    main()
