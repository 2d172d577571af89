#!/usr/bin/env python3
"""Puts `wick serve` under load on loopback, first with a tiny generating model and then with a tiny
embedding model. A tenth of the requests are malformed, and a tenth disconnect. It fails unless each
is answered or cleanly refused, all pages come back, memory is flat, and /health stays quick."""

import argparse
import asyncio
import json
import re
import resource
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
from common import BUILD
from traffic import Traffic, expect

# Memory is read after each round. The first few fill the caches and the allocator's pools.
ROUNDS = 10
WARM_ROUNDS = 3
MAX_GROWTH = 1.15
TINY = {
    "vocab_size": 200,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 512,
}
# So few pages that replies are preempted.
FEW_PAGES = ["--kv-memory", "1M"]


@dataclass
class Report:
    endings: Counter[str] = field(default_factory=Counter)
    rss_bytes: list[int] = field(default_factory=list)
    seconds: float = 0
    metrics: dict[str, float] = field(default_factory=dict)


def read_rss(pid: int) -> int:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * resource.getpagesize()


async def await_rest(session: aiohttp.ClientSession) -> dict[str, float]:
    """The metrics, once nothing runs or waits and every page is free."""
    deadline = time.monotonic() + 30
    while True:
        async with session.get("/metrics") as response:
            lines = re.findall(r"^(\w+) (\S+)$", await response.text(), re.MULTILINE)
        metrics = {name: float(value) for name, value in lines}
        queues = ["wick_replies_running", "wick_replies_waiting", "te_queue_size"]
        pages_are_back = metrics.get("wick_kv_pages_free") == metrics.get("wick_kv_pages")
        if pages_are_back and not any(metrics.get(name) for name in queues):
            return metrics
        expect(time.monotonic() < deadline, "the server does not come to rest", metrics)
        await asyncio.sleep(0.02)


async def run_load(url: str, pid: int, generates: bool, requests: int, clients: int) -> Report:
    report = Report()
    address = urlsplit(url)
    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as session:
        traffic = Traffic(str(address.hostname), address.port or 80, session, generates)

        async def client(turns: list[int]) -> None:
            while turns:
                turns.pop()
                report.endings.update([await asyncio.wait_for(traffic.send_one(), 300)])

        start = time.perf_counter()
        for first in range(ROUNDS):
            turns = list(range(first, requests, ROUNDS))
            await asyncio.gather(*(client(turns) for _ in range(clients)))
            report.metrics = await await_rest(session)
            report.rss_bytes.append(read_rss(pid))
        report.seconds = time.perf_counter() - start
    return report


async def time_health(url: str, connections: int) -> float:
    """The longest of 20 checks, each on a new connection, beside idle and trickling ones."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    address = urlsplit(url)
    starts = [
        b"",
        b"GET /health HTTP/1.1\r\nX: ",
        b"POST / HTTP/1.1\r\nContent-Length: 9999\r\n\r\n",
    ]
    writers = []
    for i in range(connections):
        writers.append((await asyncio.open_connection(address.hostname, address.port))[1])
        writers[i].write(starts[i % 3])
    longest = 0.0
    for _ in range(20):
        for writer in writers[1::3] + writers[2::3]:
            writer.write(b"x")
        start = time.perf_counter()
        async with aiohttp.request("GET", f"{url}/health", raise_for_status=True):
            longest = max(longest, time.perf_counter() - start)
    async with aiohttp.ClientSession(url) as session:
        held = (await await_rest(session))["wick_http_connections"]
    expect(held > connections, "the server holds only", held)
    for writer in writers:
        writer.close()
    return longest


def write_models(folder: Path) -> tuple[Path, Path]:
    # These take seconds to import, which --help need not wait for.
    from checkpoint import write_checkpoint
    from transformers import BertConfig, BertModel

    decoder, encoder = folder / "decoder", folder / "encoder"
    (folder / "config.json").write_text(json.dumps({**TINY, "model_type": "llama"}))
    write_checkpoint(folder / "config.json", decoder)
    (decoder / "chat_template.jinja").write_text(
        "{% for m in messages %}{{ m.content }} {% endfor %}"
    )
    BertModel(BertConfig(**TINY)).save_pretrained(encoder)
    (encoder / "tokenizer.json").write_bytes((decoder / "tokenizer.json").read_bytes())
    # Without a stated pooling, TEI's routes and OpenAI's would give different vectors.
    modules = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    modules += [{"path": "pooling", "type": "sentence_transformers.models.Pooling"}]
    (encoder / "modules.json").write_text(json.dumps(modules))
    (encoder / "pooling").mkdir()
    (encoder / "pooling/config.json").write_text(json.dumps({"pooling_mode": "cls"}))
    return decoder, encoder


def measure(url: str, pid: int, generates: bool, args: argparse.Namespace) -> None:
    report = asyncio.run(run_load(url, pid, generates, args.requests, args.clients))
    print(f"  {report.endings.total()} requests in {report.seconds:.0f} s: {dict(report.endings)}")
    if generates:
        names = ["kv_pages", "kv_pages_free", "preemptions_total", "replies_cancelled_total"]
        print("  " + ", ".join(f"{name} {report.metrics['wick_' + name]:.0f}" for name in names))
    print("  RSS by round, MiB:", *(f"{rss / 2**20:.0f}" for rss in report.rss_bytes))
    seconds = asyncio.run(time_health(url, args.connections))
    print(f"  /health beside {args.connections} idle or slow connections: {1000 * seconds:.0f} ms")
    expect(report.rss_bytes[-1] <= MAX_GROWTH * max(report.rss_bytes[:WARM_ROUNDS]), "RSS grows")
    expect(seconds < 1, "/health is slow")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--wick", type=Path, default=BUILD / "bin/wick", help="the binary")
    add("--device", default="cpu", help="where to run")
    add("--requests", type=int, default=10_000, help="for each model")
    add("--clients", type=int, default=256, help="at once")
    add("--connections", type=int, default=1000, help="idle or slow ones")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        for model, generates in zip(write_models(Path(scratch)), [True, False], strict=True):
            print("generation" if generates else "embeddings", flush=True)
            command = [str(args.wick), "serve", "-m", str(model), "--device", args.device, "--json"]
            command += ["--port", "0", "--log-level", "warn", *(FEW_PAGES if generates else [])]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
                try:
                    if not (server.stdout and (line := server.stdout.readline())):
                        raise SystemExit("the server did not start")
                    measure(json.loads(line)["url"], server.pid, generates, args)
                finally:
                    server.terminate()
            expect(server.returncode == 0, "the server exited with", server.returncode)


if __name__ == "__main__":
    main()
