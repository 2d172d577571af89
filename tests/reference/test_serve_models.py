"""Several models behind one port."""

import json
import re
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor

import anthropic
import numpy as np
import openai
import pytest
import soundfile
import torch
from encoders import encode, forward, pooled, write_encoder
from scripted_models import write_scripted_model
from serving import serve
from test_embeddings import assert_close
from tiny_models import tiny_model

CPU = ("--device", "cpu")
HELLO = [{"role": "user", "content": "Hello"}]
TEMPLATE = "{% for m in messages %}{{ m.content }}{% endfor %}:"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    for name in "one", "two":
        write_scripted_model(root / name, TEMPLATE, f"I am {name}", HELLO)
    return root


@pytest.fixture(scope="module")
def encoders(folders):
    for name in "embed", "rank":
        (folders / name).mkdir()
    head, changes = "ForSequenceClassification", {"id2label": {0: "score"}}
    return write_encoder(folders / "embed", "bert"), write_encoder(
        folders / "rank", "bert", head, changes
    )


@pytest.fixture(scope="module")
def server(folders, encoders):
    models = [folders / "embed", folders / "one", f"second={folders / 'two'}", folders / "rank"]
    flags = [word for model in models for word in ("-m", model)]
    with serve(None, f"ear={tiny_model('whisper')}", *flags, *CPU, "--temperature", 0) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0)


def test_all_are_listed(server, client):
    cards = {card.id: card for card in client.models.list()}
    assert list(cards) == ["ear", "embed", "one", "second", "rank"]
    assert client.models.retrieve("rank") == cards["rank"] and cards["rank"].max_model_len == 300
    chats = [name for name, card in cards.items() if "/v1/chat/completions" in card.endpoints]
    assert chats == ["one", "second"]
    assert all(f"  {name}: device cpu" in server.log() for name in cards)
    assert server.get("/health").status == 200
    assert server.get("/info").json()["served_model_name"] == "ear"


@pytest.mark.parametrize(
    ("asked", "name", "text"),
    [("one", "one", "I am one"), ("second", "second", "I am two"), ("", "one", "I am one")],
)
def test_the_request_chooses_in_each_api(server, client, asked, name, text):
    chat = client.chat.completions.create(model=asked, messages=HELLO)
    assert (chat.model, chat.choices[0].message.content) == (name, text)
    response = client.responses.create(model=asked, input=HELLO)
    assert (response.model, response.output_text) == (name, text)
    assert client.responses.retrieve(response.id).output_text == text
    other = anthropic.Anthropic(base_url=server.url, api_key="none")
    message = other.messages.create(model=asked, messages=HELLO, max_tokens=20)
    assert (message.model, message.content[0].text) == (name, text)


def test_the_only_model_that_suits_a_route_takes_any_name(folders, encoders):
    flags = "-m", folders / "embed", "--max-batch-tokens", 64, "--temperature", 0, *CPU
    with serve(folders / "one", *flags) as server:
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0)
        assert client.responses.create(model="gpt-4o", input=HELLO).output_text == "I am one"
        embedded = client.embeddings.create(model="text-embedding-3-small", input="w1 " * 100)
        # The flag is for the steps of generation, and cuts no input.
        assert (embedded.model, embedded.usage.prompt_tokens) == ("embed", 102)


def test_one_model_continues_anothers_response(client):
    first = client.responses.create(model="one", input=HELLO)
    second = client.responses.create(model="second", input="More", previous_response_id=first.id)
    assert second.usage.input_tokens == len("HelloI am oneMore:")


def test_all_work_at_once(server, client, folders, encoders, tmp_path):
    vector = pooled(encoders[0], folders / "embed", ["w1 w2"], "cls")
    score = forward(encoders[1], encode(folders / "rank", "w1", "w2", 300)).sigmoid()
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).normal(0, 0.1, 16_000), 16_000)

    def count_tokens():
        return np.array([server.metric("wick_generated_tokens_total", model=m) for m in names])

    names = "one", "second"
    tokens_before = count_tokens()

    def work(index):
        name, text = [("one", "I am one"), ("second", "I am two")][index % 2]
        reply = client.chat.completions.create(model=name, messages=HELLO)
        assert reply.choices[0].message.content == text
        # These name no model, so each goes to the first that suits it.
        assert_close(server.post("/embed", {"inputs": "w1 w2", "normalize": False}).json(), vector)
        ranks = server.post("/v1/rerank", {"query": "w1", "documents": ["w2"]}).json()
        assert_close(torch.tensor([ranks["results"][0]["relevance_score"]]), score)
        heard = client.audio.transcriptions.create(model="ear", file=tmp_path / "a.wav")
        return reply.usage.completion_tokens, heard.text

    with ThreadPoolExecutor(8) as pool:
        tokens, texts = zip(*pool.map(work, range(8)), strict=True)
    assert len(set(texts)) == 1
    assert list(count_tokens() - tokens_before) == [sum(tokens[::2]), sum(tokens[1::2])]


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/chat/completions", {"model": "two"}, 404, '"one", "second", "rank"'),
        ("/v1/messages", {"model": "two"}, 404, "not_found_error"),
        ("/tokenize", {"model": "two"}, 404, "error_type"),
        ("/v1/chat/completions", {"model": 2}, 400, "must be a string"),
        ("/v1/chat/completions", {"model": "embed"}, 400, "generates no text"),
        ("/v1/embeddings", {"model": "one"}, 424, "generates text"),
        ("/v1/rerank", {"model": "embed"}, 424, "not a re-ranker"),
        ("/embed", {"model": "ear"}, 400, "it has /v1/audio/transcriptions"),
        ("/v1/chat/completions", b"{", 400, "invalid_json"),
        ("/v1/chat/completions", [], 400, "must be a JSON object"),
        ("/v1/chat/completions", b" " * 2_000_001, 413, "2000000 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input(server, path, body, status, cause):
    response = server.post(path, body)
    assert response.status == status and cause in response.body.decode().replace('\\"', '"')


def test_a_form_names_its_model_too(client):
    with pytest.raises(openai.BadRequestError, match="does not serve /v1/audio/transcriptions"):
        client.audio.transcriptions.create(model="one", file=b"RIFF" * 600_000)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-m one -m ./one", 'two models are called "one"'),
        ("-m one -m one=two", 'two models are called "one"'),
        ("-m =one", "[NAME=]MODEL"),
        ("-m a=one --served-model-name b", "-m NAME=MODEL"),
        ("-m one -m two --revision v2", "--revision is for a single model"),
        ("-m one -m two --tensor-parallel 2", "--tensor-parallel is for a single model"),
        ("-m one -m two --chat-template one/config.json", "--chat-template needs just one"),
        ("-m one -m embed --pooling cls", "--pooling is for a single model"),
        ("-m embed -m rank --context 9", "--context is for models that generate"),
    ],
)
def test_wrong_usage(wick, folders, encoders, monkeypatch, flags, cause):
    monkeypatch.chdir(folders)
    run = wick.run("serve", "--port", 0, *CPU, *flags.split(), timeout=60)
    assert run.returncode == 2 and cause in run.stderr


def test_a_path_may_have_an_equals_sign(folders, tmp_path):
    shutil.copytree(folders / "one", tmp_path / "lr=3")
    with serve("lr=3", "-m", "b=./lr=3", *CPU, cwd=tmp_path) as server:
        assert [card["id"] for card in server.get("/v1/models").json()["data"]] == ["b", "lr=3"]


def test_what_encoders_leave_is_divided_equally(tmp_path, folders, encoders):
    """No memory holds this context, so what is left of it measures each model's part."""
    folder = shutil.copytree(tiny_model("decoder"), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "max_position_embeddings": 2**24}))

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))

    names = [word for name in "abc" for word in ("-m", f"{name}={folder}")]
    others = [word for name in "defghi" for word in ("-m", f"{name}={folders / 'embed'}")]
    with serve(None, *names, *others, *CPU, "--threads", 1, preexec_fn=limit_memory) as server:
        contexts = [card["max_model_len"] for card in server.get("/v1/models").json()["data"][:3]]
        assert len(re.findall("warning: .*context", server.log())) == 3
    cache_bytes = sum(contexts) * 2 * config["num_hidden_layers"] * config["hidden_size"] * 4
    assert len(set(contexts)) == 1 and 2**30 < cache_bytes < 2**32
