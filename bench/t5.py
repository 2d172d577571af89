#!/usr/bin/env python3
"""Has wick and transformers answer prompts with a T5, in turns, and compares their tokens."""

import argparse
import os

import torch
import wick
from common import print_headline, take_turns
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

PROMPT = (
    "translate English to German: The old bridge was closed for repairs last spring, so the people "
    "of the village now take a small ferry to reach the market on the other side of the river. "
    "Many of them say that they will miss the boat when the work is finished in {weeks} weeks."
)


def compare(name: str, args: argparse.Namespace) -> None:
    tokenizer = AutoTokenizer.from_pretrained(name)
    dtype = "float32" if args.device == "cpu" else "bfloat16"
    model = AutoModelForSeq2SeqLM.from_pretrained(name, dtype=dtype).to(args.device)
    generator = wick.Generator(name, device=args.device, dtype=getattr(wick, dtype), draft="none")
    replies: dict[str, list[list[int]]] = {"wick": [], "transformers": []}

    def next_prompt(side: str) -> str:
        """Each is new, so that no cache helps."""
        return PROMPT.format(weeks=2 + len(replies[side]))

    def ours() -> None:
        reply = generator.generate(next_prompt("wick"), max_tokens=args.new_tokens)
        replies["wick"].append(reply.tokens)

    def theirs() -> None:
        inputs = tokenizer(next_prompt("transformers"), return_tensors="pt").to(args.device)
        output = model.generate(**inputs, max_new_tokens=args.new_tokens)
        replies["transformers"].append(output[0, 1:].tolist())

    seconds = take_turns({"wick": ours, "transformers": theirs}, args.rounds)
    for side, tokens in replies.items():
        print(f"{name}, {side}: {len(tokens[-1])} tokens in {seconds[side]:.3f} s")
    verdict = "agree" if replies["wick"] == replies["transformers"] else "differ"
    print(f"{name}: the tokens {verdict}")
    print_headline(name, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=["google-t5/t5-small", "google/flan-t5-base"])
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="CPU threads of both")
    add("--new-tokens", type=int, default=100, help="the longest reply")
    add("--rounds", type=int, default=5, help="how often to measure")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    wick.set_num_threads(args.threads)
    for name in args.models:
        compare(name, args)


if __name__ == "__main__":
    main()
