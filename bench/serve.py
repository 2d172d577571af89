#!/usr/bin/env python3
"""Times `wick serve` from outside: in each round, all clients at once stream one completion each,
over HTTP on loopback, from prompts that are all different."""

import argparse
import asyncio
import json
import random
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import aiohttp
from checkpoint import word, write_checkpoint
from common import make_parser

TEMPERATURE = 2.0


@dataclass
class Reply:
    sent: float
    arrivals: list[float]


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("--model", type=Path, help="a folder to use, written first if it is missing")
    add("--new-tokens", type=int, default=200, help="length of each reply")
    add("--clients", type=int, nargs="+", default=[1, 32, 256], help="clients at once")
    add("flags", nargs="*", help="for `wick serve`, after --")
    return parser.parse_args()


async def complete(session: aiohttp.ClientSession, prompt: str, args: argparse.Namespace) -> Reply:
    request = {
        "prompt": prompt,
        "max_tokens": args.new_tokens,
        "temperature": TEMPERATURE,
        "ignore_eos": True,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    sent = time.perf_counter()
    async with session.post("/v1/completions", json=request, raise_for_status=True) as response:
        lines = [(time.perf_counter(), line) async for line in response.content]
    # Parsed only now, so that the client keeps up with the server.
    chunks = [(at, json.loads(line[6:])) for at, line in lines if line.startswith(b"data: {")]
    arrivals = [at for at, chunk in chunks if chunk["choices"] and chunk["choices"][0]["text"]]
    usage = chunks[-1][1]["usage"]
    if (usage["prompt_tokens"], len(arrivals)) != (args.prompt_tokens, args.new_tokens):
        raise SystemExit(f"the workload was not what was asked for: {usage}")
    return Reply(sent, arrivals)


async def run_round(
    url: str, clients: int, vocabulary: int, args: argparse.Namespace
) -> list[Reply]:
    prompts = [
        " ".join(map(word, random.choices(range(vocabulary), k=args.prompt_tokens)))
        for _ in range(clients)
    ]
    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as session:
        return await asyncio.gather(*(complete(session, prompt, args) for prompt in prompts))


def tokens_per_s(replies: list[Reply]) -> float:
    seconds = max(reply.arrivals[-1] for reply in replies) - min(reply.sent for reply in replies)
    return sum(len(reply.arrivals) for reply in replies) / seconds


def percentiles(seconds: list[float]) -> str:
    cuts = statistics.quantiles(seconds * 2, n=100, method="inclusive")  # It wants two at least.
    return f"{1000 * cuts[49]:10.1f} /{1000 * cuts[98]:8.1f}"


def measure(url: str, vocabulary: int, args: argparse.Namespace) -> None:
    asyncio.run(run_round(url, min(32, max(args.clients)), vocabulary, args))
    print(f"{'clients':>7}{'tokens/s':>10}{'first token, ms':>20}{'between tokens, ms':>20}")
    print(f"{'':17}{'p50 / p99':>20}{'p50 / p99':>20}")
    for clients in args.clients:
        rounds = [
            asyncio.run(run_round(url, clients, vocabulary, args)) for _ in range(args.rounds)
        ]
        replies = [reply for one_round in rounds for reply in one_round]
        firsts = [reply.arrivals[0] - reply.sent for reply in replies]
        gaps = [b - a for reply in replies for a, b in pairwise(reply.arrivals)]
        rate = statistics.median(map(tokens_per_s, rounds))
        print(f"{clients:7}{rate:10.0f}{percentiles(firsts)}{percentiles(gaps)}", flush=True)


def main() -> None:
    args = parse_arguments()
    random.seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        model = args.model or Path(scratch) / "model"
        if not model.exists():
            write_checkpoint(args.config, model)
        vocabulary = json.loads((model / "config.json").read_text())["vocab_size"]
        command = [str(args.wick), "serve", "-m", str(model), "--device", args.device]
        command += ["--port", "0", "--json", *args.flags]
        log = Path(scratch) / "log"
        start = time.perf_counter()
        with (
            log.open("w") as errors,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as server,
        ):
            try:
                if not (server.stdout and (line := server.stdout.readline())):
                    raise SystemExit(log.read_text())
                print(f"ready after {time.perf_counter() - start:.1f} s")
                measure(json.loads(line)["url"], vocabulary, args)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
