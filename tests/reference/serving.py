"""Runs `wick serve` on a free port of the loopback interface.

with serve(folder, "--api-key", "k") as server:
    server.post("/tokenize", {"inputs": "Hi"}).json()
"""

import contextlib
import http.client
import json
import os
import select
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families
from wick_binary import Wick

TIMEOUT = 120
# CI systems set these for ends of their own.
FOREIGN_VARIABLES = {"API_KEY", "LOG_LEVEL", "PORT", "REVISION"}


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


class Server:
    def __init__(self, process, url, log_path):
        self.process = process
        self.url = url
        self.address = (urlsplit(url).hostname, urlsplit(url).port)
        self._log_path = log_path
        # Set once it has stopped, when the log is complete.
        self.final_log = None

    def request(self, method, path, body=None, headers=None):
        """On a connection of its own. A body that is not bytes is sent as JSON."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        connection = http.client.HTTPConnection(*self.address, timeout=TIMEOUT)
        with contextlib.closing(connection):
            headers = {"Content-Type": "application/json", **(headers or {})}
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())

    def get(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def post(self, path, body, headers=None):
        return self.request("POST", path, body, headers)

    def connect(self):
        return socket.create_connection(self.address, timeout=TIMEOUT)

    def begin(self, path, body):
        """Sends a request, and returns the socket with the response unread."""
        data = json.dumps(body).encode()
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n"
        connection = self.connect()
        connection.sendall(head.encode() + data)
        return connection

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics").body.decode())
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def log(self):
        return self._log_path.read_text(encoding="utf-8")

    def stop(self):
        """Returns the exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(TIMEOUT)


def eventually(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


@contextlib.contextmanager
def serve(model, *flags, env=None, launcher=(), **popen_options):
    """Unless the test has ended the server itself, it has to exit cleanly on SIGTERM."""
    command = [*launcher, Wick.binary, "serve", "--json", "--port", "0", *map(str, flags)]
    command += ["--model", str(model)] if model else []
    inherited = {name: value for name, value in os.environ.items() if name not in FOREIGN_VARIABLES}
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            env={**inherited, **(env or {})},
            **{"stderr": log, **popen_options},
        ) as process,
    ):
        try:
            ready = select.select([process.stdout], [], [], 600)[0]
            line = process.stdout.readline() if ready else b""
            assert line, f"the server did not start: {Path(log.name).read_text()}"
            server = Server(process, json.loads(line)["url"], Path(log.name))
            yield server
            if process.returncode is None:
                assert server.stop() == 0, server.log()[-2000:]
            server.final_log = server.log()
        finally:
            process.kill()
