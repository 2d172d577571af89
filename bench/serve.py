#!/usr/bin/env python3
"""Times `wick serve` from outside: in each round, all clients at once stream one reply each,
over HTTP on loopback, from prompts that are all different. The APIs take turns."""

import argparse
import asyncio
import json
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import aiohttp
from checkpoint import word, write_checkpoint
from common import make_parser

TEMPERATURE = 2.0
# It adds no token, so every API gives the model the same work.
TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"

Json = dict[str, Any]


@dataclass
class Api:
    path: str
    fields: Callable[[str], Json]  # Those that carry a prompt.
    text: Callable[[Json], str | None]  # What an event adds to the reply.
    prompt_tokens: Callable[[list[Json]], int]  # As a stream's events count them.


def as_message(prompt: str) -> Json:
    return {"messages": [{"role": "user", "content": prompt}]}


APIS = {
    "completions": Api(
        "/v1/completions",
        lambda prompt: {"prompt": prompt},
        lambda event: event["choices"] and event["choices"][0]["text"],
        lambda events: events[-1]["usage"]["prompt_tokens"],
    ),
    "chat": Api(
        "/v1/chat/completions",
        as_message,
        lambda event: event["choices"] and event["choices"][0]["delta"].get("content"),
        lambda events: events[-1]["usage"]["prompt_tokens"],
    ),
    "responses": Api(
        "/v1/responses",
        lambda prompt: {"input": prompt},
        lambda event: event.get("delta"),
        lambda events: events[-1]["response"]["usage"]["input_tokens"],
    ),
    "messages": Api(
        "/v1/messages",
        as_message,
        lambda event: event.get("delta", {}).get("text"),
        lambda events: sum(
            events[-2]["usage"][part] for part in ("input_tokens", "cache_read_input_tokens")
        ),
    ),
}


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
    add("--apis", choices=APIS, nargs="+", default=["completions"], help="what the clients speak")
    add("flags", nargs="*", help="for `wick serve`, after --")
    return parser.parse_args()


async def complete(
    session: aiohttp.ClientSession, api: Api, prompt: str, args: argparse.Namespace
) -> Reply:
    request = api.fields(prompt) | {
        "max_tokens": args.new_tokens,
        "temperature": TEMPERATURE,
        "ignore_eos": True,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    sent = time.perf_counter()
    async with session.post(api.path, json=request, raise_for_status=True) as response:
        lines = [(time.perf_counter(), line) async for line in response.content]
    # Parsed only now, so that the client keeps up with the server.
    events = [(at, json.loads(line[6:])) for at, line in lines if line.startswith(b"data: {")]
    arrivals = [at for at, event in events if api.text(event)]
    tokens = api.prompt_tokens([event for _, event in events]), len(arrivals)
    if tokens != (args.prompt_tokens, args.new_tokens):
        raise SystemExit(f"the prompt and the reply had other lengths than asked for: {tokens}")
    return Reply(sent, arrivals)


async def run_round(
    url: str, api: Api, clients: int, vocabulary: int, args: argparse.Namespace
) -> list[Reply]:
    prompts = [
        " ".join(map(word, random.choices(range(vocabulary), k=args.prompt_tokens)))
        for _ in range(clients)
    ]
    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as session:
        return await asyncio.gather(*(complete(session, api, prompt, args) for prompt in prompts))


def tokens_per_s(replies: list[Reply]) -> float:
    seconds = max(reply.arrivals[-1] for reply in replies) - min(reply.sent for reply in replies)
    return sum(len(reply.arrivals) for reply in replies) / seconds


def percentiles(seconds: list[float]) -> str:
    cuts = statistics.quantiles(seconds * 2, n=100, method="inclusive")  # It wants two at least.
    return f"{1000 * cuts[49]:10.1f} /{1000 * cuts[98]:8.1f}"


def print_row(name: str, clients: int, rounds: list[list[Reply]]) -> None:
    replies = [reply for one_round in rounds for reply in one_round]
    firsts = [reply.arrivals[0] - reply.sent for reply in replies]
    gaps = [b - a for reply in replies for a, b in pairwise(reply.arrivals)]
    rate = statistics.median(map(tokens_per_s, rounds))
    print(f"{name:11}{clients:8}{rate:10.0f}{percentiles(firsts)}{percentiles(gaps)}", flush=True)


def measure(url: str, vocabulary: int, args: argparse.Namespace) -> None:
    def run(name: str, clients: int) -> list[Reply]:
        return asyncio.run(run_round(url, APIS[name], clients, vocabulary, args))

    for name in args.apis:
        run(name, min(32, max(args.clients)))
    print(f"{'API':11}{'clients':>8}{'tokens/s':>10}", end="")
    print(f"{'first token, ms':>20}{'between tokens, ms':>20}")
    print(f"{'':29}{'p50 / p99':>20}{'p50 / p99':>20}")
    for clients in args.clients:
        turns = [{name: run(name, clients) for name in args.apis} for _ in range(args.rounds)]
        for name in args.apis:
            print_row(name, clients, [turn[name] for turn in turns])


def main() -> None:
    args = parse_arguments()
    random.seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        model = args.model or Path(scratch) / "model"
        if not model.exists():
            write_checkpoint(args.config, model)
        vocabulary = json.loads((model / "config.json").read_text())["vocab_size"]
        template = Path(scratch) / "template.jinja"
        template.write_text(TEMPLATE)
        command = [str(args.wick), "serve", "-m", str(model), "--device", args.device]
        command += ["--chat-template", str(template), "--port", "0", "--json"]
        command += ["--draft", "none", *args.flags]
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
