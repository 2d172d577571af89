"""The wick binary against a hub on loopback: a cache shared with huggingface_hub, TLS, and
processes that race or are killed."""

import hashlib
import json
import os
import shutil
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
from gguf_files import setting, write_gguf
from text_models import TEXT, quantize, write_wide_model
from tiny_models import tiny_model, tiny_pipeline
from tokenizers import Tokenizer, models
from wick import LanguageModel, LoraModel, download, nn

REPO = "acme/tiny"
COMMIT = "a" * 40
FILE = "tokenizer.json"
CONTENT = Tokenizer(models.BPE({"a": 0, "b": 1}, [])).to_str().encode() + b" " * 100_000
HALF = len(CONTENT) // 2
COMMAND = ["tokenize", "-m", REPO, "-p", "ba"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/api/"):
            files = [{"rfilename": name} for name in self.server.files]
            body = json.dumps({"sha": COMMIT, "siblings": files}).encode()
            self.start(200, len(body))
            self.wfile.write(body)
            return
        content = self.content()
        half = len(content) // 2
        offset = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.server.downloads.append(offset)
        span = {"Content-Range": f"bytes {offset}-{len(content) - 1}/{len(content)}"}
        self.start(206 if offset else 200, len(content) - offset, span if offset else {})
        self.wfile.write(content[offset:half])
        self.server.second_half.wait()
        self.wfile.write(content[max(offset, half) :])

    def do_HEAD(self):
        content = self.content()
        self.start(200, len(content), {"ETag": f'"{hashlib.sha256(content).hexdigest()}"'})

    def content(self):
        return self.server.files[self.path.split("/", 5)[5]]

    def start(self, status, length, headers=None):
        self.send_response(status)
        for name, value in {
            "Content-Length": length,
            "X-Repo-Commit": COMMIT,
            **(headers or {}),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *args):
        pass


class Hub(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.cache = home / "hub"
        self.files = {FILE: CONTENT}
        self.downloads = []
        self.second_half = threading.Event()
        self.second_half.set()

    def handle_error(self, request, client_address):
        """A client hangs up once it has the header of a file."""

    def python_download(self, file=FILE, **options):
        return huggingface_hub.hf_hub_download(
            REPO, file, cache_dir=self.cache, endpoint=self.url, token=False, **options
        )

    def wait_for_first_half(self):
        deadline = time.monotonic() + 60
        while [f.stat().st_size for f in self.cache.glob("*/blobs/*.incomplete")] != [HALF]:
            assert time.monotonic() < deadline
            time.sleep(0.01)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for name in [
        name for name in os.environ if name.startswith(("HF_", "HUGGINGFACE_", "TRANSFORMERS_"))
    ]:
        monkeypatch.delenv(name)
    with Hub(tmp_path) as server:
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.second_half.set()
        server.shutdown()


def test_python_reads_what_wick_cached(wick, hub):
    assert wick.json(*COMMAND)["ids"] == [1, 0]
    with open(hub.python_download(local_files_only=True), "rb") as file:
        assert file.read() == CONTENT
    hub.python_download()
    assert hub.downloads == [0]
    scan = huggingface_hub.scan_cache_dir(hub.cache)
    assert scan.warnings == []
    assert [(repo.repo_id, list(repo.refs)) for repo in scan.repos] == [(REPO, ["main"])]


def test_wick_reads_what_python_cached(wick, hub):
    hub.python_download()
    assert wick.json(*COMMAND, env={"HF_HUB_OFFLINE": "1"})["ids"] == [1, 0]
    assert wick.json(*COMMAND)["ids"] == [1, 0]
    assert hub.downloads == [0]


def test_python_waits_for_wicks_lock(wick, hub):
    hub.second_half.clear()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(wick.json, *COMMAND, timeout=60)
        hub.wait_for_first_half()
        second = pool.submit(hub.python_download)
        time.sleep(0.5)  # Long enough to start a second download, were it not locked out.
        hub.second_half.set()
    assert first.result()["ids"] == [1, 0]
    assert os.path.getsize(second.result()) == len(CONTENT)
    assert hub.downloads == [0]


def test_killed_download_looks_unfinished_and_resumes(wick, hub):
    hub.second_half.clear()
    with subprocess.Popen([wick.binary, *COMMAND], stderr=subprocess.DEVNULL) as process:
        try:
            hub.wait_for_first_half()
        finally:
            process.kill()
    assert not list(hub.cache.glob("*/snapshots/*/*"))
    assert "HF_HUB_OFFLINE" in wick.error(*COMMAND, env={"HF_HUB_OFFLINE": "1"})
    hub.second_half.set()
    assert wick.json(*COMMAND)["ids"] == [1, 0]
    assert hub.downloads == [0, HALF]


def test_precompile_stores_no_weights(wick, hub, tmp_path, fake_nvrtc):
    file = tmp_path / "tiny-Q8_0.gguf"
    quantize(wick, write_wide_model(tmp_path / "model"), "q8_0", file)
    hub.files = {file.name: file.read_bytes()}
    flags, env = (
        ("precompile", "--arch", "sm_86", "-m"),
        {"WICK_CACHE_DIR": str(tmp_path / "cache")},
    )
    assert wick.json(*flags, f"{REPO}:Q8_0", env=env)["compiled"] > 0
    assert wick.json(*flags, file, env=env)["compiled"] == 0
    assert list(hub.cache.glob("*/blobs/*")) == []


def test_sixteen_processes_share_one_download(wick, hub):
    hub.second_half.clear()
    threading.Timer(1, hub.second_half.set).start()
    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(lambda _: wick.json(*COMMAND)["ids"], range(16)))
    assert results == [[1, 0]] * 16
    assert hub.downloads == [0]


@pytest.mark.parametrize("variable", ["CURL_CA_BUNDLE", "SSL_CERT_FILE"])
def test_certificates_are_checked(wick, hub, tmp_path, monkeypatch, variable):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *request.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    hub.socket = context.wrap_socket(hub.socket, server_side=True)
    monkeypatch.setenv("HF_ENDPOINT", hub.url.replace("http:", "https:"))
    monkeypatch.delenv("CURL_CA_BUNDLE", raising=False)

    assert "set CURL_CA_BUNDLE" in wick.error(*COMMAND)
    assert wick.json(*COMMAND, env={variable: str(certificate)})["ids"] == [1, 0]


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("generate --chat -p hi -n 4", "logprobs"),
        ("chat -n 4", "logprobs"),
        ("perplexity --file - --context 32", "perplexity"),
        ("bench --prompt-tokens 2 --new-tokens 2 --repeats 1", "weight_bytes"),
        ("tokenize -p café", "ids"),
        ("quantize --type q4_k_m -o {folder}/copy.gguf", "tensors"),
    ],
)
def test_every_command_takes_a_gguf_file_or_a_tag(wick, hub, tmp_path, line, key):
    model = write_wide_model(tmp_path / "model")
    # Without its start token, only the GGUF file's chats would get one.
    (model / "chat_template.jinja").write_text("{{ bos_token }}{{ messages[0].content }}:")
    file = quantize(wick, model, "q4_k_m", tmp_path / "whole.gguf")
    quantize(wick, file, "q4_k_m", tmp_path / "tiny-Q4_K_M.gguf", "--split-size", "500K")
    hub.files = {part.name: part.read_bytes() for part in tmp_path.glob("tiny-*")}
    assert len(hub.files) == 2
    hub.files["tiny-Q8_0.gguf"] = b"not to be fetched"

    def run(*source, **env):
        command = [word.format(folder=tmp_path) for word in line.split()]
        return wick.json(*command, "--device", "cpu", "-m", *source, stdin=TEXT[:70], env=env)[key]

    tagged = f"{REPO}:Q4_K_M"
    quant = [] if line.startswith(("tokenize", "quantize")) else ["--quant", "q4_k_m"]
    assert run(model, *quant) == run(file) == run(tagged) == run(tagged, HF_HUB_OFFLINE="1")
    assert len(list(hub.cache.glob("*/blobs/*"))) == (1 if line.startswith("tokenize") else 2)


def test_an_adapter_comes_from_the_hub(wick, hub, tmp_path):
    model, folder = tiny_model("decoder"), tmp_path / "adapter"
    lora = LoraModel(LanguageModel(model, device="cpu"))
    for factor in lora.parameters():
        nn.init.normal_(factor, std=0.1)
    lora.save(folder)
    hub.files = {file.name: file.read_bytes() for file in folder.iterdir()}

    def run(*source, **env):
        flags = ("-p", "a", "-n", 2, "--temperature", 0, "--device", "cpu")
        return wick.json("generate", *flags, "-m", *source, env=env)["logprobs"]

    tuned = run(model, "--adapter", folder)
    assert run(model, "--adapter", REPO) == run(REPO) == run(REPO, HF_HUB_OFFLINE="1") == tuned
    assert run(model) != tuned


def add_integers(writer, _):
    writer.add_tensor("first", np.zeros(4, "f4"))
    writer.add_tensor("second", np.zeros(4, "i2"))


@pytest.mark.parametrize(
    ("edit", "options", "complaint"),
    [
        (add_integers, {}, "I16"),
        (add_integers, {"split_max_tensors": 1}, "I16"),
        (setting("general.architecture", "mamba"), {}, "mamba"),
        (setting("llama.rope.scaling.type", "novel"), {}, "novel"),
        (setting("tokenizer.ggml.model", "rwkv"), {}, "rwkv"),
    ],
)
def test_an_unsupported_gguf_is_refused_from_its_header(
    wick, hub, tmp_path, edit, options, complaint
):
    write_gguf(tiny_model("decoder"), tmp_path / "tiny.gguf", edit, **options)
    hub.files = {part.name: part.read_bytes() for part in tmp_path.glob("tiny*")}
    for command in ["generate", "-p", "a"], ["serve", "--port", 0]:
        assert complaint in wick.error(*command, "--device", "cpu", "-m", REPO, timeout=60)
    if complaint != "rwkv":  # Quantizing copies any tokenizer.
        flags = "--type", "q8_0", "-o", tmp_path / "out.gguf"
        assert complaint in wick.error("quantize", "-m", REPO, *flags)
    assert list(hub.cache.glob("*/blobs/*")) == []


def test_a_pipeline_may_have_only_sharded_fp16_weights_and_a_stray_gguf(wick, hub, tmp_path):
    pipeline = tiny_pipeline(tmp_path / "plain").to(torch.float16)
    pipeline.save_pretrained(tmp_path / "plain")
    folder = shutil.copytree(
        tmp_path / "plain", tmp_path / "sharded", ignore=shutil.ignore_patterns("*.safetensors")
    )
    pipeline.save_pretrained(folder, variant="fp16", max_shard_size="20KB")
    assert list(folder.glob("unet/*index*"))
    files = [file for file in folder.rglob("*") if file.is_file()]
    hub.files = {str(file.relative_to(folder)): file.read_bytes() for file in files}
    hub.files["unet-Q4_0.gguf"] = b"not to be fetched"

    def image(model):
        flags = "-p", "a", "--steps", 1, "--seed", 0, "--size", 16, "--device", "cpu"
        wick.json("image", "-m", model, *flags, "-o", tmp_path / "a.png")
        return (tmp_path / "a.png").read_bytes()

    assert image(f"{hub.url}/{REPO}/tree/main") == image(tmp_path / "plain")


def test_download_takes_one_form_of_a_model_and_gives_its_folder(hub):
    small = ["config.json", "chat_template.jinja", "1_Pooling/config.json"]
    needed = dict.fromkeys([*small, "a.safetensors", "2_Dense/model.safetensors"], b"{}")
    needed["modules.json"] = b'[{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Dense"}]'
    needed["model.safetensors.index.json"] = b'{"weight_map": {"w": "a.safetensors"}}'
    spare = ["README.md", "pytorch_model.bin", "onnx/config.json", "onnx/model.onnx"]
    hub.files = needed | dict.fromkeys(spare, b"{}")

    folder = download(REPO)
    assert folder / "config.json" == Path(hub.python_download("config.json", local_files_only=True))
    files = (file for file in folder.rglob("*") if file.is_file())
    assert {file.relative_to(folder).as_posix(): file.read_bytes() for file in files} == needed
    hub.downloads.clear()
    assert download(REPO) == download(folder) == folder
    assert hub.downloads == []


def cached(hub):
    return {repo.repo_id: repo for repo in huggingface_hub.scan_cache_dir(hub.cache).repos}


@pytest.mark.parametrize("without_links", ["0", "1"])
def test_pull_list_and_remove(wick, hub, monkeypatch, without_links):
    monkeypatch.setenv("HF_HUB_DISABLE_SYMLINKS", without_links)
    assert wick.json("list") == {"cache": str(hub.cache), "models": []}
    hub.files = {file.name: file.read_bytes() for file in tiny_model("decoder").iterdir()}
    folder = Path(wick.run("pull", REPO).stdout.strip())
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == hub.files
    wick.json("pull", f"{REPO}-2")

    sizes = {name: repo.size_on_disk for name, repo in cached(hub).items()}
    assert {model["id"]: model["bytes"] for model in wick.json("list")["models"]} == sizes
    assert [line.split()[0] for line in wick.run("list").stdout.splitlines()] == sorted(sizes)

    assert wick.json("remove", REPO) == {"removed": REPO, "freed_bytes": sizes[REPO]}
    assert list(cached(hub)) == [f"{REPO}-2"]
    assert "no such model" in wick.error("remove", REPO)
    wick.json("tokenize", f"{REPO}-2", "-p", "a", env={"HF_HUB_OFFLINE": "1"})


@pytest.mark.parametrize(
    ("url", "view"), [(f"https://huggingface.co/{REPO}", "/blob/main"), (f"hf://{REPO}", "")]
)
def test_remove_takes_the_urls_of_models_and_gguf_files(wick, hub, url, view):
    hub.files = {"a.gguf": b"1", "b.gguf": b"22", "config.json": b"{ }"}
    for file in hub.files:
        hub.python_download(file)
    for part in f"{url}{view}/config.json", f"hf://{REPO}@v1", f"hf://{REPO}/folder", f"{url}:":
        assert wick.run("remove", part).returncode == 2
    assert wick.json("remove", f"{url}{view}/a.gguf")["removed"] == f"{REPO}:a.gguf"
    assert wick.json("remove", f"{url}:b.gguf")["removed"] == f"{REPO}:b.gguf"
    assert wick.json("remove", url)["removed"] == REPO
    assert cached(hub) == {}


def test_a_tag_removes_one_gguf_model(wick, hub):
    parts = [f"Q8_0/m-Q8_0-0000{i}-of-00002.gguf" for i in (1, 2)]
    # The second part and the last file share a blob.
    hub.files = {parts[0]: b"1" * 10, parts[1]: b"2" * 200, "m-Q4_K_M.gguf": b"2" * 200}
    paths = [Path(hub.python_download(file)) for file in hub.files]
    assert wick.json("list")["models"][0]["gguf_files"] == [parts[0], "m-Q4_K_M.gguf"]
    assert "fits no cached GGUF file" in wick.error("remove", f"{REPO}:Q4_K")
    assert "more than one" in wick.error("remove", f"{REPO}:m")

    assert wick.json("remove", f"{REPO}:q8_0")["freed_bytes"] == 10
    assert [os.path.lexists(path) for path in paths] == [False, False, True]
    assert paths[2].read_bytes() == b"2" * 200
    assert wick.json("remove", f"{REPO}:m-Q4_K_M.gguf")["freed_bytes"] == 200
    assert cached(hub) == {}


@pytest.mark.parametrize("name", [REPO, f"{REPO}:Q8_0"])
def test_remove_follows_no_link_out_of_the_model(wick, hub, tmp_path, name):
    snapshot = Path(hub.python_download()).parent
    shared, own = hub.cache / "blobs/ab/abc", tmp_path / "own/m-Q8_0.gguf"
    for file in shared, own:
        file.parent.mkdir(parents=True)
        file.write_text("kept")
    (snapshot.parents[1] / "blobs/etag").symlink_to(shared)
    (snapshot / "m-Q8_0.gguf").symlink_to("../../blobs/etag")
    (snapshot / "folder").symlink_to(own.parent)
    (snapshot.with_name("b" * 40)).mkdir()
    (snapshot.with_name("b" * 40) / own.name).symlink_to(own)
    run = wick.run("remove", name)
    assert run.returncode == 0 and "4 B stay" in run.stderr
    assert shared.read_text() == own.read_text() == "kept"


def test_remove_refuses_what_is_not_a_cached_model(wick, hub, tmp_path):
    folder = Path(hub.python_download()).parents[2]
    for name in folder, "..", "acme/..", "acme/tiny/blobs", "acme--tiny", "acme/*", f"{REPO}:", "":
        assert wick.run("remove", name).returncode == 2
    assert "no such model" in wick.error("remove", "acme")
    folder.symlink_to(folder.rename(tmp_path / "other disk"))
    assert "is a link" in wick.error("remove", REPO)
    assert (folder / "snapshots" / COMMIT / FILE).read_bytes() == CONTENT


def test_remove_spares_a_running_download(wick, hub):
    hub.second_half.clear()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(wick.json, *COMMAND, timeout=60)
        hub.wait_for_first_half()
        refusal = wick.run("remove", REPO).stderr
        hub.second_half.set()
    assert "is downloading" in refusal and running.result()["ids"] == [1, 0]


def test_pull_fails_if_a_file_is_removed_before_the_last_arrives(wick, hub):
    hub.files = {"config.json": b"{}", "model.safetensors": CONTENT}
    config = Path(hub.python_download("config.json"))
    hub.second_half.clear()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(wick.error, "pull", REPO, timeout=60)
        hub.wait_for_first_half()
        config.unlink()
        hub.second_half.set()
    assert "config.json: was deleted" in running.result()
