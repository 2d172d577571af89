#!/usr/bin/env python3
"""Runs `wick bench` and transformers in turns, on one config with random weights.

wick's peak RSS is never below the 1 GiB that it reads, and frees again, to measure the CPU's
bandwidth, so it says nothing about smaller models.
"""

import argparse
import json
import os
import statistics
import time
from typing import Any

import torch
from common import make_parser, print_headline, run_with_peak_rss
from transformers import AutoConfig, AutoModelForCausalLM

TEMPERATURE = 2.0
Figures = dict[str, float]


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("--new-tokens", type=int, default=200, help="length of the reply")
    add("--batch", type=int, default=1, help="sequences at once")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="CPU threads of both")
    add("--compile", action="store_true", help="give transformers a static cache and torch.compile")
    return parser.parse_args()


class Wick:
    def __init__(self, args: argparse.Namespace) -> None:
        self.command = [str(args.wick), "bench", "--json", "-m", str(args.config)]
        for flag in ("device", "threads", "batch", "prompt_tokens", "new_tokens"):
            self.command += ["--" + flag.replace("_", "-"), str(getattr(args, flag))]

    def run(self) -> Figures:
        output, peak = run_with_peak_rss(self.command)
        result = json.loads(output)
        keys = ("prefill_ms", "prefill_tokens_per_s", "decode_tokens_per_s", "bandwidth_share")
        return {key: result[key] for key in keys} | {"peak_rss_mib": peak / 2**20}


class Transformers:
    """In the config's dtype on a GPU, and in f32, its fastest for prompts, on the CPU."""

    def __init__(self, args: argparse.Namespace) -> None:
        torch.set_num_threads(args.threads)
        # cuDNN's attention plans anew for every length, which halves the speed of generation.
        torch.backends.cuda.enable_cudnn_sdp(False)
        config = AutoConfig.from_pretrained(args.config)
        dtype = torch.float32 if args.device == "cpu" else config.dtype
        with torch.device(args.device):
            self.model = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
            self.prompt = torch.randint(config.vocab_size, (args.batch, args.prompt_tokens))
        self.args = args
        self.times: list[float] = []
        for _ in range(3 if args.compile else 1):
            self.run()

    def put(self, _tokens: Any) -> None:
        """As a streamer, this gets the prompt and then each step's tokens, on the host."""
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass

    def run(self) -> Figures:
        self.times.clear()
        self.model.generate(
            self.prompt,
            attention_mask=self.prompt.new_ones(self.prompt.shape),
            max_new_tokens=self.args.new_tokens,
            do_sample=True,
            temperature=TEMPERATURE,
            top_k=0,
            eos_token_id=None,
            streamer=self,
            # With a static cache, generate compiles its decode step.
            cache_implementation="static" if self.args.compile else None,
        )
        start, first, *rest = self.times
        return {
            "prefill_ms": 1000 * (first - start),
            "prefill_tokens_per_s": self.prompt.numel() / (first - start),
            "decode_tokens_per_s": self.args.batch * len(rest) / (rest[-1] - first),
        }


def main() -> None:
    args = parse_arguments()
    wick, peer = Wick(args), Transformers(args)
    rounds = [(wick.run(), peer.run()) for _ in range(args.rounds)]

    print(f"{'median of ' + str(args.rounds):24}{'wick':>12}{'transformers':>14}{'ratio':>8}")
    for key in rounds[0][0]:
        line = f"{key:24}{statistics.median(ours[key] for ours, _ in rounds):12.2f}"
        if key in rounds[0][1]:
            line += f"{statistics.median(theirs[key] for _, theirs in rounds):14.2f}"
            line += f"{statistics.median(ours[key] / theirs[key] for ours, theirs in rounds):8.2f}"
        print(line)
    peer_name = "transformers, compiled" if args.compile else "transformers"
    rates = [[each["decode_tokens_per_s"] for each in side] for side in zip(*rounds, strict=True)]
    seconds = {"wick": 1 / statistics.median(rates[0]), peer_name: 1 / statistics.median(rates[1])}
    if args.device == "cuda":
        print_headline(f"{args.config.stem.capitalize()}, decoding", seconds)


if __name__ == "__main__":
    main()
