#!/usr/bin/env python3
"""Has a trained model answer prompts with and without drafts, in turns."""

import argparse
import inspect
import statistics
import textwrap

import wick


def edit(function: object, change: str) -> str:
    assert callable(function)
    return f"{change} Reply with the whole code.\n\n```python\n{inspect.getsource(function)}```"


ORDERS = "\n".join(
    f"Order {1041 + 7 * i}: {count} {goods}, shipped to {town} on March {3 + 2 * i}, is {state}."
    for i, (count, goods, town, state) in enumerate(
        [
            (12, "oak chairs", "Lisbon", "delivered"),
            (3, "steel cabinets", "Tampere", "delayed at customs"),
            (40, "reading lamps", "Graz", "delivered"),
            (7, "standing desks", "Leeds", "waiting for payment"),
            (18, "wool carpets", "Ghent", "delayed by a storm"),
            (5, "glass tables", "Porto", "delivered"),
        ]
    )
)
NOTICE = (
    "The library will close on Friday for repairs to its roof, and opens again on the first Monday "
    "in June. Books that are due in that time may be returned to the box beside the town hall, and "
    "no fines will be charged. The reading room moves to the old school, where newspapers and two "
    "computers can be used from nine until noon. Story hour for children goes on in the park."
)
PROMPTS = {
    "code edits": [
        edit(statistics.median, "In this function, rename the variable n to count."),
        edit(statistics.fmean, "In this function, rename the variable total to amount."),
        edit(textwrap.indent, "Add type annotations to this function."),
    ],
    "extraction": [
        f"{ORDERS}\n\nCopy each of these orders word for word, as a numbered list.",
        f"{NOTICE}\n\nQuote each sentence of this notice exactly, as a bullet point.",
        f"{ORDERS}\n\nList each order's number, goods and town as JSON.",
    ],
    "open prompts": [
        "Write a short story about a lighthouse keeper.",
        "Why is the sky blue?",
        "What should I think about before I get a dog?",
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", nargs="?", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--quant", default="")
    add("--new-tokens", type=int, default=160, help="the longest reply")
    args = parser.parse_args()
    models = [
        wick.Generator(
            args.model, device=args.device, quantization=args.quant, context=2048, draft=draft
        )
        for draft in ("none", "ngram")
    ]
    for model in models:
        model.generate("Warm up.", max_tokens=8)

    for kind, prompts in PROMPTS.items():
        pairs = [
            [
                model.chat(
                    [{"role": "user", "content": prompt}], temperature=0, max_tokens=args.new_tokens
                )
                for model in models
            ]
            for prompt in prompts
        ]
        plain, drafted = zip(*pairs, strict=True)
        slow, fast = (
            sum(len(reply.tokens) - 1 for reply in side) / sum(r.decode_seconds for r in side)
            for side in (plain, drafted)
        )
        print(
            f"{kind}: {slow:.1f} tokens/s, and {fast:.1f} with drafts: {fast / slow:.2f}x; "
            f"{sum(reply.accepted_tokens for reply in drafted)} of "
            f"{sum(reply.drafted_tokens for reply in drafted)} accepted; "
            f"{sum(a.tokens == b.tokens for a, b in pairs)} of {len(pairs)} replies are equal"
        )


if __name__ == "__main__":
    main()
