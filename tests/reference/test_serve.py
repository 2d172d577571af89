"""`wick serve` as a process: its flags and variables, its log, its signals, and its load."""

import asyncio
import contextlib
import http.client
import json
import re
import resource
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import load
import pytest
from decoders import write_model
from encoders import pooled, write_encoder
from families import ARCHITECTURES
from serving import eventually, serve
from test_embeddings import assert_close, write_sentence_model
from test_hub import COMMIT, REPO, hub  # noqa: F401
from text_models import encode, write_text_model

CPU = ("--device", "cpu")
# It runs until its client leaves, or for seconds at least.
ENDLESS = {"prompt": "a", "max_tokens": 4000, "n": 32, "ignore_eos": True, "stream": True}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    write_encoder(folder, "bert")
    return folder


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    return write_text_model(tmp_path_factory.mktemp("decoder"))


def test_defaults_are_private(encoder):
    with serve(encoder, *CPU, env={"HOSTNAME": "0.0.0.0"}) as server:
        assert server.address[0] == "127.0.0.1"
        assert server.post("/embed?q=private", {"inputs": "private"}).status == 200
        for foreign in [{"Origin": "http://a.test"}, {"Host": "a.test"}]:
            response = server.post("/embed", {"inputs": "w1"}, foreign)
            assert response.status == 403
            assert not [name for name in response.headers if name.startswith("Access-Control")]
        assert server.metric("te_request_count_total") == 1
        server.get("/health")
        info = server.get("/info").json()
    assert "pass --host 0.0.0.0" in server.final_log
    assert " 127.0.0.1 POST /embed 200 " in server.final_log
    assert "private" not in server.final_log.replace(str(encoder), "")
    assert "/health" not in server.final_log
    assert (
        info.items()
        >= {
            "model_id": encoder.name,
            "model_sha": None,
            "model_dtype": "float32",
            "model_type": {"embedding": {"pooling": "cls"}},
            "max_concurrent_requests": 512,
            "max_input_length": 300,
            "max_batch_tokens": 16384,
            "max_batch_requests": None,
            "max_client_batch_size": 32,
            "auto_truncate": True,
        }.items()
    )


def test_it_starts_by_saying_what_it_serves(encoder, decoder):
    with serve(None, encoder, *CPU) as server:
        log = server.log()
    assert f"serving {encoder.name} on {server.url}" in log and "no API key is set" in log
    assert "device cpu, context of 300 tokens" in log
    assert " /v1/embeddings" in log and "/rerank" not in log and "/v1/messages" not in log
    with serve(decoder, *CPU, "--context", 77, "--api-key", "secret") as server:
        log = server.log()
    assert "context of 77 tokens" in log and " /v1/messages" in log and "/embed" not in log
    assert "requests need the API key" in log and "secret" not in log


def test_a_browser_gets_the_chat_page_and_other_clients_a_health_check(encoder, decoder):
    browser = {"Accept": "text/html,*/*;q=0.8"}
    with serve(decoder, *CPU, "--api-key", "secret") as server:
        page = server.get("/", browser)
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        files = set(re.findall(r'(?:href|src)="(.*?)"', page.body.decode()))
        types = {server.get(f"/{file}").headers.get_content_type() for file in files}
        assert types == {"image/svg+xml", "text/css", "text/javascript"}
        for check in server.get("/", {"Accept": "*/*"}), server.get("/health", browser):
            assert (check.status, check.body) == (200, b"")
    with serve(encoder, *CPU) as server:
        assert server.get("/", browser).body == b""


SETTINGS = {
    "revision": "v1",
    "served-model-name": "näme",
    "dtype": "float32",
    "pooling": "mean",
    "max-concurrent-requests": "3",
    "max-batch-tokens": "400",
    "max-batch-requests": "2",
    "max-client-batch-size": "4",
    "auto-truncate": "false",
    "payload-limit": "2000",
    "tokenization-workers": "3",
    "api-key": "s3cret",
    "cors-allow-origin": "http://a.test,http://b.test",
    "default-prompt": "w7 ",
    "json-output": "true",
    "log-level": "debug",
    "prometheus-port": "9000",
    "disable-spans": "true",
    "otlp-service-name": "x",
}


@pytest.mark.parametrize("as_variables", [False, True])
def test_teis_settings(tmp_path, as_variables):
    model = write_encoder(tmp_path, "bert")
    settings = {**SETTINGS, "model-id": str(tmp_path)}
    flags = [word for name, value in settings.items() for word in (f"--{name}", value)]
    variables = {name.upper().replace("-", "_"): value for name, value in settings.items()}
    # A flag wins over its variable, which is then not even read.
    flags, env = ([], variables) if as_variables else (flags, dict.fromkeys(variables, "?"))
    key = {"Authorization": "Bearer s3cret", "Origin": "http://b.test"}
    with serve(None, *CPU, *flags, env=env) as server:
        info = server.get("/info", key).json()
        assert (
            info.items()
            >= {
                "model_sha": "v1",
                "served_model_name": "näme",
                "max_batch_tokens": 400,
                "tokenization_workers": 3,
            }.items()
        )

        texts = ["w1", "w2 w3", "w4"]
        response = server.post("/embed", {"inputs": texts, "normalize": False}, key)
        assert_close(response.json(), pooled(model, tmp_path, [f"w7 {t}" for t in texts], "mean"))
        assert response.headers["Access-Control-Allow-Origin"] == "http://b.test"
        assert server.metric("te_batch_next_size_count") == 2
        for inputs, status in [
            (["w1"] * 4, 429),
            (["w1"] * 5, 422),
            ("w1 " * 400, 422),
            ("w" * 2000, 413),
        ]:
            assert server.post("/embed", {"inputs": inputs}, key).status == status
        assert server.post("/embed", {"inputs": "w1 " * 400, "truncate": True}, key).status == 200

        for refused in [server.get("/info"), server.post("/embed", {"inputs": "w1"})]:
            assert (refused.status, refused.body) == (401, b"")
        assert server.get("/v1/models").json()["error"]["code"] == "invalid_api_key"
        assert server.get("/health").status == 200
    lines = [json.loads(line) for line in server.final_log.splitlines()]
    assert ("/health", 200) in [(line.get("path"), line.get("status")) for line in lines]
    assert "s3cret" not in server.final_log


def test_bare_toggles_and_the_models_own_prompts(tmp_path):
    model, folder = write_sentence_model(tmp_path)
    flags = ["--auto-truncate", "--disable-spans", "--default-prompt-name", "query"]
    flags += ["--max-batch-tokens", 10, "--hostname", "localhost", "--log-level", "warn"]
    with serve(folder, *CPU, *flags, env={"AUTO_TRUNCATE": "false"}) as server:
        assert server.get("/info").json()["max_input_length"] == 10
        model.max_seq_length = 10
        expected = model.encode(["w1 w2 " * 9], prompt_name="query", normalize_embeddings=True)
        assert_close(server.post("/embed", {"inputs": "w1 w2 " * 9}).json(), expected)
        tokens = server.post("/tokenize", {"inputs": "w1"}).json()[0]
        assert [token["text"] for token in tokens[1:-1]] == ["W5", "w6", "w7", "w1"]
    assert "POST" not in server.final_log
    with serve(folder, *CPU, "--dense-path", "2_Dense") as server:
        assert len(server.post("/embed", {"inputs": "w1"}).json()[0]) == 48


def test_the_hubs_cache_and_token_are_flags_too(encoder, hub, tmp_path):  # noqa: F811
    hub.files = {file.name: file.read_bytes() for file in encoder.iterdir()}
    tokens = set()

    class Recording(hub.RequestHandlerClass):
        def do_HEAD(self):
            tokens.add(self.headers["Authorization"])
            if self.path.rpartition("/")[2] in hub.files:
                return super().do_HEAD()
            self.start(404, 0, {"X-Error-Code": "EntryNotFound"})

    hub.RequestHandlerClass = Recording
    with serve(REPO, *CPU, "--hf-token", "hf_t", "--huggingface-hub-cache", tmp_path / "data"):
        pass
    assert tokens == {"Bearer hf_t"}
    assert (tmp_path / f"data/models--acme--tiny/snapshots/{COMMIT}/config.json").exists()


@pytest.mark.parametrize(
    "generates, flags, env, status, message",
    [
        (False, ["--otlp-endpoint", "x"], {}, 2, "--otlp-endpoint: wick exports no traces"),
        (False, [], {"OTLP_ENDPOINT": "x"}, 2, "OTLP_ENDPOINT: wick exports no traces"),
        (False, [], {"MAX_BATCH_TOKENS": "many"}, 2, "MAX_BATCH_TOKENS: expected a whole number"),
        (False, ["--api-key", ""], {}, 2, "--api-key: must not be empty"),
        (False, ["--auto-truncate", "maybe"], {}, 2, "true or false"),
        (False, ["--cors-allow-origin", "http://a.test/"], {}, 2, "an origin such as"),
        (False, ["--default-prompt", "a", "--default-prompt-name", "b"], {}, 2, "only one of"),
        (False, ["--default-prompt-name", "b"], {}, 1, 'no prompt "b"'),
        (False, ["--max-batch-tokens", 9, "--auto-truncate=false"], {}, 1, "limit of 300 tokens"),
        (False, ["--quant", "q8_0"], {}, 2, "--quant is for models that generate"),
        (False, ["--top-k", "5"], {}, 2, "--top-k is for language models"),
        (False, ["--allow-host", "http://a.test"], {}, 2, "a name such as"),
        (False, ["--host", "0.0.0.0"], {"API_KEY": ""}, 2, "API_KEY is empty"),
        (True, ["--default-prompt", "a"], {}, 2, "--default-prompt is for embedding models"),
    ],
)
def test_wrong_settings_are_named(wick, encoder, decoder, generates, flags, env, status, message):
    model = decoder if generates else encoder
    result = wick.run("serve", "-m", model, "--port", 0, *CPU, *flags, env=env, timeout=60)
    assert (result.returncode, message in result.stderr) == (status, True), result.stderr


def test_a_loopback_server_takes_further_names_and_an_empty_key(encoder):
    with serve(encoder, *CPU, "--allow-host", "a.test,b.test", env={"API_KEY": ""}) as server:
        statuses = [server.get("/info", {"Host": f"{name}.test"}).status for name in "abc"]
    assert statuses == [200, 200, 403]


def test_a_taken_port_fails_before_the_model_is_opened(wick, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        message = f"cannot listen on 127.0.0.1:{port}"
        assert message in wick.error("serve", "-m", tmp_path, "-p", port)
        assert message in wick.error("serve", "-m", tmp_path, env={"PORT": port})


def test_a_generating_model_has_the_common_routes(decoder):
    flags = ["--context", 100, "--max-batch-requests", 2, "--max-batch-tokens", 8]
    with serve(decoder, *CPU, *flags) as server:
        info = server.get("/info").json()
        limits = [
            info[f"max_{name}"] for name in ["input_length", "batch_requests", "batch_tokens"]
        ]
        assert (info["model_type"], limits) == ({"generation": {}}, [100, 2, 8])
        ids = [token["id"] for token in server.post("/tokenize", {"inputs": "café"}).json()[0]]
        assert ids == encode(decoder, "café")
        assert server.post("/decode", {"ids": ids}).json() == ["café"]
        response = server.post("/embed", {"inputs": "a"})
        assert (response.status, response.json()["error_type"]) == (424, "Backend")
        assert server.post("/v1/embeddings", {"input": "a"}).json()["code"] == 424

        request = {"prompt": [1] * 24, "max_tokens": 3, "ignore_eos": True}
        assert server.post("/v1/completions", request).status == 200
        eventually(lambda: server.metric("wick_replies_finished_total") == 1)
        assert server.metric("wick_steps_total") == 3 + 2
        assert server.metric("wick_generated_tokens_total") == 3
        assert server.metric("wick_time_to_first_token_seconds_count") == 1
        assert server.metric("wick_time_between_tokens_seconds_count") == 2
    with serve(decoder, *CPU, "--pooling", "last-token") as server:
        assert len(server.post("/embed", {"inputs": "a"}).json()[0]) == 64


def test_a_model_without_a_tokenizer_says_so(tmp_path):
    with serve(write_model(tmp_path), *CPU) as server:
        response = server.post("/tokenize", {"inputs": "a"})
        assert (response.status, response.json()["error"]) == (424, "the model has no tokenizer")


def test_clients_can_keep_their_caches_apart(decoder):
    def cached(key="one", **fields):
        request = {"prompt": [7] * 200, "max_tokens": 1, **fields}
        reply = server.post("/v1/completions", request, {"Authorization": f"Bearer {key}"}).json()
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    with serve(decoder, *CPU) as server:
        assert [cached(cache_prompt=False), cached(), cached(cache_prompt=False)] == [0, 0, 0]
        assert cached(prompt=[7] * 150 + [8]) == 128
        for name in ["key", "cache_salt", "prompt_cache_key", "user", "safety_identifier"]:
            assert [cached(**{name: value}) for value in "aba"] == [0, 0, 199], name


def test_a_template_file_replaces_the_models_own(wick, decoder, tmp_path):
    file = tmp_path / "own.jinja"
    assert "own.jinja" in wick.error("serve", "-m", decoder, "--chat-template", file)
    file.write_text("{{ bos_token }}{% for m in messages %}{{ m.content }}!{% endfor %}")
    request = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
    with serve(decoder, *CPU, "--chat-template", file) as server:
        usage = server.post("/v1/chat/completions", request).json()["usage"]
    assert usage["prompt_tokens"] == len(encode(decoder, "Hi!"))


def test_a_hybrid_reads_little_more_than_the_new_turn(tmp_path, test_data):
    """The template drops earlier reasoning, so no prompt starts with the last one and its reply."""
    folder = write_text_model(tmp_path, ARCHITECTURES["qwen3_5"])
    template = (test_data / "chat-templates/Qwen3.5-4B.jinja").read_text()
    (folder / "chat_template.jinja").write_text(template.replace("<|im_end|>", "</s>"))
    messages, lengths = [], []
    with serve(folder, *CPU) as server:
        for turn in range(20):
            messages.append({"role": "user", "content": f"What comes after {turn}?"})
            request = {"messages": messages, "max_tokens": 8}
            usage = server.post("/v1/chat/completions", request).json()["usage"]
            lengths.append(usage["prompt_tokens"])
            messages.append({"role": "assistant", "content": "More.", "reasoning_content": "Hm."})
    opening = len("\n<|im_start|>assistant\n<think>\n")
    assert usage["prompt_tokens_details"]["cached_tokens"] >= lengths[-2] - opening > 1000


@pytest.mark.parametrize(
    "stated, flags, expected",
    [
        ({}, [], ["--temperature", 0.8, "--min-p", 0.05]),
        ({}, ["--min-p", 0.5], ["--temperature", 0.8, "--min-p", 0.5]),
        ({"do_sample": False, "temperature": 2}, [], ["--temperature", 0]),
        ({"temperature": 0.5, "top_k": 9}, [], ["--temperature", 0.5, "--top-k", 9]),
        ({"do_sample": True, "top_p": 0.5}, ["--temperature", 2], ["--temperature", 2]),
    ],
)
def test_sampling_defaults(wick, tmp_path, stated, flags, expected):
    folder = write_text_model(tmp_path)
    (folder / "generation_config.json").write_text(json.dumps(stated))
    common = [*CPU, "--seed", 3, "-n", 60, "--ignore-eos"]
    with serve(folder, *common, *flags) as server:
        text = server.post("/v1/completions", {"prompt": "a"}).json()["choices"][0]["text"]
    assert text == wick.json("generate", "-m", folder, "-p", "a", *common, *expected)["text"]


def test_a_stream_that_is_left_at_its_last_event_counts_as_whole(decoder):
    request = {"prompt": "a", "max_tokens": 2, "stream": True}
    with serve(decoder, *CPU) as server:
        for _ in range(200):
            with server.begin("/v1/completions", request) as connection:
                received = b""
                while b"[DONE]" not in received:
                    received += connection.recv(4096)
        route = {"route": "/v1/completions"}
        eventually(lambda: server.metric("wick_http_requests_total", **route) == 200)
        assert server.metric("wick_http_requests_total", status="499") == 0


def test_defaults_fit_a_gib_and_leave_room(tmp_path):
    sizes = {"vocab_size": 2**18, "max_position_embeddings": 2**20, "tie_word_embeddings": True}
    folder = write_text_model(tmp_path, sizes)
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))}
    request = {"prompt": "a" * 40, "n": 8, "max_tokens": 2, "presence_penalty": 1}
    with (
        serve(folder, *CPU, "--tokenization-workers", 16, **limit) as server,
        ThreadPoolExecutor(16) as clients,
    ):
        replies = clients.map(lambda _: server.post("/v1/completions", request), range(16))
        assert {reply.status for reply in replies} == {200}
        assert server.post("/tokenize", {"inputs": "a" * 100_000}).status == 200
        assert 1 < server.get("/info").json()["max_batch_requests"] < 256


def is_closed(server):
    try:
        server.connect().close()
    except ConnectionError:
        return True
    return False


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_running_replies_finish(decoder, stop):
    request = {**ENDLESS, "max_tokens": 1000, "n": 1, "stream_options": {"include_usage": True}}
    with serve(decoder, *CPU) as server, server.connect() as idle:
        with server.begin("/v1/completions", request) as connection:
            response = http.client.HTTPResponse(connection)
            response.begin()
            server.process.send_signal(stop)
            assert idle.recv(1) == b""
            assert is_closed(server)
            *_, usage, done = response.read().strip().split(b"\n\n")
        assert json.loads(usage.removeprefix(b"data: "))["usage"]["completion_tokens"] == 1000
        assert done == b"data: [DONE]"
        assert server.process.wait(60) == 0


def test_draining_has_a_deadline(decoder):
    with (
        serve(decoder, *CPU, "--drain-timeout", 0) as server,
        server.begin("/v1/completions", ENDLESS) as connection,
    ):
        connection.recv(1)
        assert server.stop() == 0
        assert "cut off: 1" in server.log()


def test_a_log_that_is_not_read_holds_up_neither_clients_nor_stopping(encoder):
    with serve(encoder, *CPU, stderr=subprocess.PIPE) as server:
        for _ in range(300):  # Their lines are more than a pipe holds.
            assert server.get("/" + "%01" * 200).status == 404
        assert server.stop() == 0
        assert 0 < server.process.stderr.read().count(b" 404 ") < 300


def test_a_second_signal_exits_at_once(decoder):
    with serve(decoder, *CPU) as server, server.begin("/v1/completions", ENDLESS) as connection:
        connection.recv(1)
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: is_closed(server))
        assert server.stop() == 128 + signal.SIGTERM


def test_a_client_that_leaves_gives_its_pages_back(decoder):
    with serve(decoder, *CPU) as server:
        for stream in [True, False]:
            with server.begin("/v1/completions", {**ENDLESS, "stream": stream}):
                eventually(lambda: server.metric("wick_replies_running") == 32)
                assert server.metric("wick_kv_pages_free") < server.metric("wick_kv_pages")
            eventually(
                lambda: server.metric("wick_kv_pages_free") == server.metric("wick_kv_pages")
            )
        assert server.metric("wick_replies_cancelled_total") == 64
        assert server.metric("wick_replies_finished_total") == 0


def limit_files(soft, hard):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))}


def test_a_thousand_idle_or_slow_connections_leave_room(encoder):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with serve(encoder, *CPU, **limit_files(256, hard)) as server:
        # Far less than any timeout that would free a connection. bench/load.py asks for a second.
        assert asyncio.run(load.time_health(server.url, 1000)) < 10


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def test_running_out_of_files_is_survived(encoder):
    with serve(encoder, *CPU, **limit_files(64, 64)) as server, contextlib.ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(server.connect())
        assert server.get("/health").status == 200
        stack.close()

        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, 64))
        connection = stack.enter_context(server.begin("/embed", {"inputs": "w1"}))
        before = cpu_seconds(server.process)
        time.sleep(1)
        assert cpu_seconds(server.process) - before < 0.2, "it spins while it cannot accept"
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (64, 64))
        assert connection.recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize("generates", [True, False])
def test_mixed_load(tmp_path, generates):
    model = load.write_models(tmp_path)[0 if generates else 1]
    flags = ["--max-concurrent-requests", 64, *(["--kv-memory", "1M"] if generates else [])]
    with serve(model, *CPU, *flags) as server:
        report = asyncio.run(load.run_load(server.url, server.process.pid, generates, 1000, 64))
        assert server.metric("wick_http_requests_total", status="500") == 0
    assert report.endings.total() == 1000
    assert min(report.endings[name] for name in ["answered", "malformed", "disconnected"]) > 50
