#!/usr/bin/env python3
"""Runs wick and llama.cpp in turns on the CPU, on the same GGUF files of random weights.

It needs llama-cpp-python compiled for this processor, as bench/requirements.txt has it.
The files are kept in --folder. llama.cpp's decode steps leave out sampling, and each round
counts the faster of its runs with and without flash attention.
"""

import argparse
import json
import platform
import statistics
import subprocess
import sys
import time
from pathlib import Path

import llama_cpp
from common import ROOT, make_parser, print_headline, run_with_peak_rss
from random_blocks import write_random_blocks

TYPES = ["q4_0", "q4_k_m", "q8_0", "f16"]
BLOCKS = """iq4_xs iq4_nl iq3_s iq3_xxs iq2_s iq2_xs iq2_xxs iq1_m iq1_s mxfp4 nvfp4
    q2_k q3_k q4_k q5_k q6_k q4_0 q4_1 q5_0 q5_1 q8_0"""
STAGES = ["prefill", "decode"]
Speeds = dict[str, float]


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__, devices=["cpu"])
    parser.set_defaults(config=ROOT / "bench/configs/tinyllama-1.1b.json", prompt_tokens=128)
    add = parser.add_argument
    files = parser.add_mutually_exclusive_group().add_argument
    files("--types", nargs="+", default=TYPES, help="as `wick quantize` names them")
    files(
        "--blocks", nargs="*", help="GGUF's block types, each in every matrix; all if none follow"
    )
    add("--new-tokens", type=int, default=32, help="length of the reply")
    add("--threads", type=int, default=2, help="of both")
    add("--folder", type=Path, default=ROOT / "build/bench", help="where the files are kept")
    return parser.parse_args()


def quantized_file(args: argparse.Namespace, kind: str) -> Path:
    source: Path = args.folder / args.config.stem
    path = source.with_name(f"{source.name}-{kind}.gguf")
    if not path.exists():
        if not (source / "tokenizer.json").exists():
            # Apart, since PyTorch may bring another OpenMP than llama.cpp's.
            subprocess.check_call(
                [sys.executable, ROOT / "bench/checkpoint.py", args.config, source]
            )
        subprocess.check_call([args.wick, "quantize", "-m", source, "--type", kind, "-o", path])
    return path


def file_of_blocks(args: argparse.Namespace, kind: str) -> Path:
    path: Path = args.folder / f"{args.config.stem}-{kind}-blocks.gguf"
    if not path.exists():
        write_random_blocks(quantized_file(args, "q8_0"), kind, path)
    return path


class Wick:
    def __init__(self, args: argparse.Namespace, model: Path) -> None:
        self.args = args
        self.flags = ["--json", "-m", str(model), "--device", "cpu", "--threads", str(args.threads)]

    def run(self) -> Speeds:
        command = [str(self.args.wick), "bench", *self.flags]
        command += ["--prompt-tokens", str(self.args.prompt_tokens)]
        command += ["--new-tokens", str(self.args.new_tokens), "--repeats", "1"]
        result = json.loads(subprocess.check_output(command))
        return {stage: result[f"{stage}_tokens_per_s"] for stage in STAGES}

    def peak_bytes(self) -> int:
        """Of `wick generate`, since `wick bench` takes 1 GiB to measure the bandwidth."""
        prompt = ",".join(map(str, range(self.args.prompt_tokens)))
        command = [str(self.args.wick), "generate", *self.flags, "--prompt-ids", prompt]
        return run_with_peak_rss([*command, "-n", str(self.args.new_tokens), "--ignore-eos"])[1]


class LlamaCpp:
    def __init__(self, args: argparse.Namespace, model: Path) -> None:
        self.args = args
        self.variants = [
            llama_cpp.Llama(
                str(model),
                n_ctx=args.prompt_tokens + args.new_tokens,
                n_threads=args.threads,
                n_threads_batch=args.threads,
                flash_attn=flash_attention,
                verbose=False,
            )
            for flash_attention in (False, True)
        ]
        self.run()

    def run(self) -> Speeds:
        runs = [self.measure(model) for model in self.variants]
        return {stage: max(speeds[stage] for speeds in runs) for stage in STAGES}

    def measure(self, model: llama_cpp.Llama) -> Speeds:
        model.reset()
        start = time.perf_counter()
        model.eval(list(range(self.args.prompt_tokens)))
        prefilled = time.perf_counter()
        for token in range(self.args.new_tokens):
            model.eval([token])
        return {
            "prefill": self.args.prompt_tokens / (prefilled - start),
            "decode": self.args.new_tokens / (time.perf_counter() - prefilled),
        }


def compare(args: argparse.Namespace, kind: str, model: Path) -> None:
    wick, peer = Wick(args, model), LlamaCpp(args, model)
    rounds = [(wick.run(), peer.run()) for _ in range(args.rounds)]
    for stage in STAGES:
        ours, theirs = ([speeds[stage] for speeds in side] for side in zip(*rounds, strict=True))
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        print(
            f"{kind:8}{stage:8}{statistics.median(ours):8.1f}{statistics.median(theirs):11.1f}"
            f"{statistics.median(ratios):7.2f}  ({min(ratios):.2f} to {max(ratios):.2f})"
        )
        if kind == "q4_k_m":
            work = f"{args.config.stem}, Q4_K_M, {stage}"
            print_headline(work, {"wick": 1, "llama.cpp": statistics.median(ratios)})

    peak = wick.peak_bytes()
    print(
        f"{kind:8}peak RSS {peak >> 20} MiB, {peak / model.stat().st_size:.2f} of the file",
        flush=True,
    )


def main() -> None:
    args = parse_arguments()
    features = llama_cpp.llama_print_system_info().decode()
    print(f"llama-cpp-python {llama_cpp.__version__}: {features}")
    if platform.machine() == "x86_64" and "AVX2 = 1" not in features:
        sys.exit("this llama.cpp does not use AVX2; compile llama-cpp-python on this machine")
    print(f"tokens/s, medians of {args.rounds} rounds\n{'wick':>24}{'llama.cpp':>11}{'ratio':>7}")
    if args.blocks is None:
        for kind in args.types:
            compare(args, kind, quantized_file(args, kind))
    else:
        for kind in args.blocks or BLOCKS.split():
            compare(args, kind, file_of_blocks(args, kind))


if __name__ == "__main__":
    main()
