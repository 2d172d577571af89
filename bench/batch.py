#!/usr/bin/env python3
"""Times a batch of prompts through Python's Generator, against the same prompts one by one."""

import random
import tempfile
import time
from pathlib import Path

import wick
from checkpoint import write_checkpoint
from common import make_parser

LONE_PROMPTS = 4


def main() -> None:
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("--model", help="a real model, in place of random weights of the config's shapes")
    add("--batch", type=int, default=64, help="prompts at once")
    add("--new-tokens", type=int, default=200, help="length of each reply")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        if not args.model:
            write_checkpoint(args.config, Path(folder))
        model = wick.Generator(args.model or folder, device=args.device, draft="none")
        options = {"max_tokens": args.new_tokens, "temperature": 1, "ignore_eos": True}
        draw = random.Random(0)

        def tokens_per_second(count: int, together: bool) -> float:
            """The prompts are new each time, so that none is found in the cache."""
            ids = range(model.tokenizer.vocab_size)
            prompts = [draw.choices(ids, k=args.prompt_tokens) for _ in range(count)]
            start = time.perf_counter()
            for group in [prompts] if together else [[prompt] for prompt in prompts]:
                model.generate_batch(group, **options)
            return float(count * args.new_tokens / (time.perf_counter() - start))

        for name, count, together in [
            ("one by one", LONE_PROMPTS, False),
            ("the first batch, which enlarges the cache", args.batch, True),
            *[("a batch", args.batch, True)] * args.rounds,
            ("one by one, afterwards", LONE_PROMPTS, False),
        ]:
            print(f"{name:44}{tokens_per_second(count, together):10.1f} new tokens/s")


if __name__ == "__main__":
    main()
