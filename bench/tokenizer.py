"""Times wick's tokenizer beside the `tokenizers` package, on one thread.

    python bench/tokenizer.py --text FILE TOKENIZER_JSON...

Each tokenizer encodes 1 MB and 10 MB of the text, and of one repeated character. Figures are the
best CPU time of several runs, in milliseconds. Needs `cmake --build --preset dev`.
"""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from common import BUILD, ROOT
from tokenizers import Tokenizer

MEGABYTE = 1_000_000
REPEATED = {"letter": "a", "space": " ", "digit": "1", "dash": "-", "CJK": "中"}


def fill(unit: str, size: int) -> str:
    """`unit`, repeated and cut to `size` bytes."""
    data = unit.encode()
    return (data * (size // len(data) + 1))[:size].decode(errors="ignore")


def time_wick(driver: Path, tokenizer: Path, request: dict[str, str], runs: int) -> Any:
    """The fastest of the driver's replies to `request`."""
    requests = [{"load": str(tokenizer)}, *[request] * runs]
    lines = "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in requests)
    output = subprocess.run([driver], input=lines.encode(), stdout=subprocess.PIPE, check=True)
    replies = [json.loads(line) for line in output.stdout.splitlines()]
    for reply in replies:
        if "error" in reply:
            raise SystemExit(reply["error"])
    return min(replies[1:], key=lambda reply: reply["seconds"])


def time_reference(work: Callable[[], Any], runs: int) -> tuple[float, Any]:
    """The least time that `work` takes, and its result."""
    best, result = float("inf"), None
    for _ in range(runs):
        del result  # Freeing the last result is not part of the next run.
        start = time.process_time()
        result = work()
        best = min(best, time.process_time() - start)
    return best, result


def compare(driver: Path, path: Path, texts: dict[str, str], runs: int) -> None:
    loading = time_wick(driver, path, {"load": str(path)}, runs)["seconds"]
    reference_loading, reference = time_reference(partial(Tokenizer.from_file, str(path)), runs)
    reference.no_padding()
    reference.no_truncation()
    print(f"\n{path} ({type(reference.model).__name__})")
    print(f"{'':8}{'tokenizers':>12}{'wick':>9}{'speed-up':>10}{'wick 10 MB':>12}{'/ 1 MB':>8}")

    def row(name: str, theirs: float, ours: float) -> str:
        return f"{name:8}{theirs * 1e3:12.1f}{ours * 1e3:9.1f}{theirs / ours:10.1f}"

    print(row("load", reference_loading, loading))
    for name, unit in texts.items():
        text = fill(unit, MEGABYTE)
        small = time_wick(driver, path, {"time": text}, runs)
        large = time_wick(driver, path, {"time": fill(unit, 10 * MEGABYTE)}, runs)["seconds"]
        # This call skips offsets, as wick does, and is the package's fastest.
        seconds, encodings = time_reference(partial(reference.encode_batch_fast, [text]), runs)
        if len(encodings[0]) != small["count"]:
            raise SystemExit(f"{name}: {small['count']} tokens, expected {len(encodings[0])}")
        growth = f"{large * 1e3:12.1f}{large / small['seconds']:8.1f}"
        print(row(name, seconds, small["seconds"]) + growth, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tokenizers", nargs="+", type=Path, metavar="TOKENIZER_JSON")
    parser.add_argument("--text", type=Path, default=ROOT / "README.md", help="repeated as needed")
    parser.add_argument("--driver", type=Path, default=BUILD / "bin/tokenizer_driver")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    texts = {"text": args.text.read_text(encoding="utf-8"), **REPEATED}
    for path in args.tokenizers:
        compare(args.driver, path, texts, args.runs)


if __name__ == "__main__":
    main()
