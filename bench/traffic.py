"""The requests of the load test. Each checks its answer, and says how it ended."""

import asyncio
import json
import random
from dataclasses import dataclass, field
from typing import Any

import aiohttp

WORDS = [f"w{i}" for i in range(4, 200)]


class WrongAnswer(Exception):
    pass


def expect(condition: bool, *evidence: object) -> None:
    if not condition:
        raise WrongAnswer(str(evidence)[:1000])


def raw_post(path: str, body: bytes) -> bytes:
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


@dataclass
class Traffic:
    """For a model that knows WORDS, and has a context of 256 tokens at least."""

    host: str
    port: int
    session: aiohttp.ClientSession
    generates: bool
    dice: random.Random = field(default_factory=lambda: random.Random(0))
    vectors: dict[str, list[float]] = field(default_factory=dict)

    async def send_one(self) -> str:
        draw = self.dice.random()
        if draw < 0.1:
            return await self.disconnect()
        if draw < 0.2:
            return await self.malformed()
        return await (self.generate() if self.generates else self.embed())

    def text(self) -> str:
        """One of a few hundred, many of which start alike."""
        words = random.Random(self.dice.randrange(8)).choices(WORDS, k=self.dice.randint(1, 80))
        return " ".join(words)

    async def post(self, path: str, request: dict[str, Any]) -> bytes | None:
        """Nothing if the server is full."""
        async with self.session.post(path, json=request) as response:
            body: bytes = await response.read()
            if response.status == 429 and json.loads(body):
                return None
            expect(response.status == 200, path, response.status, body)
            return body

    async def generate(self) -> str:
        tokens, choices = self.dice.randint(1, 24), self.dice.choice([1, 1, 1, 3])
        request: dict[str, Any] = {
            "max_tokens": tokens,
            "n": choices,
            "ignore_eos": True,
            "temperature": self.dice.choice([0, 1]),
        }
        if streams := self.dice.random() < 0.5:
            request |= {"stream": True, "stream_options": {"include_usage": True}}
        if self.dice.random() < 0.5:
            body = await self.post("/v1/completions", {**request, "prompt": self.text()})
        else:
            messages = [{"role": "user", "content": self.text()}]
            body = await self.post("/v1/chat/completions", {**request, "messages": messages})
        if body is None:
            return "overloaded"
        if streams:
            *_, last, done = body.strip().split(b"\n\n")
            expect(done == b"data: [DONE]", body)
            body = last.removeprefix(b"data: ")
        expect(json.loads(body)["usage"]["completion_tokens"] == tokens * choices, request, body)
        return "answered"

    async def embed(self) -> str:
        texts = [self.text() for _ in range(self.dice.choice([1, 1, 1, 2, 8]))]
        path = self.dice.choice(
            ["/embed"] * 4 + ["/v1/embeddings"] * 2 + ["/embed_all", "/tokenize"]
        )
        body = await self.post(path, {"inputs": texts, "input": texts})
        if body is None:
            return "overloaded"
        answer = json.loads(body)
        rows = [row["embedding"] for row in answer["data"]] if "data" in answer else answer
        for text, row in zip(texts, rows, strict=True):
            if path in ("/embed_all", "/tokenize"):
                expect(len(row) >= len(text.split()), path, text)
            else:
                pairs = zip(row, self.vectors.setdefault(text, row), strict=True)
                expect(all(abs(a - b) < 1e-3 for a, b in pairs), "another vector for", text)
        return "answered"

    async def malformed(self) -> str:
        path, key = ("/v1/completions", "prompt") if self.generates else ("/embed", "inputs")
        bodies = [
            b'{"KEY": "w5',
            b'{"KEY": "\xff\xfe"}',
            b'{"KEY": {"a": 1}}',
            b'{"KEY": ' + b"[" * 50_000,
            b'{"KEY": "' + b"w5 " * 700_000 + b'"}',
            b'{"KEY": [' + b'"w5",' * 100 + b'"w5"]}',
            b'{"truncate": false, "KEY": "' + b"w5 " * 5000 + b'"}',
        ]
        requests = [raw_post(path, body.replace(b"KEY", key.encode(), 1)) for body in bodies]
        requests += [
            b"\x00\x01 junk\r\n\r\n",
            b"GET / HTTP/1.1\r\nX: " + b"x" * 50_000 + b"\r\n\r\n",
        ]
        request = self.dice.choice(requests)
        reader, writer = await asyncio.open_connection(self.host, self.port)
        writer.write(request)
        await writer.drain()
        status = await reader.readline()
        writer.close()
        expect(status.startswith(b"HTTP/1.1 4"), request[:200], status)
        return "malformed"

    async def disconnect(self) -> str:
        """Leaves while it sends, while it waits, or once the answer has begun."""
        if self.generates:
            body = {"prompt": self.text(), "max_tokens": 150, "ignore_eos": True, "stream": True}
            request = raw_post("/v1/completions", json.dumps(body).encode())
        else:
            request = raw_post("/embed_all", json.dumps({"inputs": [self.text()] * 4}).encode())
        moment = self.dice.choice(["sending", "waiting", "reading"])
        reader, writer = await asyncio.open_connection(self.host, self.port)
        writer.write(
            request[: self.dice.randrange(len(request))] if moment == "sending" else request
        )
        if moment == "reading":
            await reader.read(500)
        await asyncio.sleep(self.dice.random() / 50)
        writer.transport.abort()
        return "disconnected"
