"""/v1/completions and /v1/chat/completions, through real clients and against transformers."""

import contextlib
import json
import time
from typing import Literal

import openai
import pytest
import torch
from decoders import FAMILIES, load, random_prompt, write_model
from families import ARCHITECTURES
from huggingface_hub import InferenceClient, snapshot_download
from pydantic import BaseModel, Field
from serving import serve
from text_models import END, encode, write_text_model
from tokenizers import Tokenizer
from transformers import AutoTokenizer

# The client deems /v1/completions so.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

TOLERANCE = 1e-3
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Once upon a café"
HELLO = [{"role": "user", "content": "Hello"}]
ENDLESS = {"extra_body": {"ignore_eos": True}}


@contextlib.contextmanager
def connect(folder, *flags):
    with (
        serve(folder, "--dtype", "f32", "--served-model-name", "org/tiny", *flags) as server,
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0) as client,
    ):
        client.server = server
        yield client


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_text_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def client(tiny):
    with connect(tiny) as client:
        yield client


@pytest.fixture(scope="module")
def real():
    try:
        return snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"])
    except Exception as error:  # The hub's client has no common base class for its failures.
        pytest.skip(f"{REAL_MODEL} cannot be downloaded: {error}")


@pytest.fixture(scope="module")
def real_client(real):
    with connect(real) as client:
        yield client


def complete(client, prompt=PROMPT, **fields):
    return client.completions.create(model="any", prompt=prompt, **fields)


def chat(client, messages=HELLO, **fields):
    return client.chat.completions.create(model="any", messages=messages, **fields)


def texts(completion):
    assert [choice.index for choice in completion.choices] == list(range(len(completion.choices)))
    return [choice.text for choice in completion.choices]


@torch.no_grad()
def greedy(model, prompt, count, presence=0, frequency=0, repetition=1, bias=None):
    """Tokens by OpenAI's formula for penalties, and the model's own log-probabilities for each."""
    tokens, rows = [], []
    for _ in range(count):
        logits = model(torch.tensor([prompt + tokens])).logits[0, -1]
        rows.append(logits.log_softmax(-1))
        for token, amount in (bias or {}).items():
            logits[token] += amount
        for token in set(prompt + tokens):
            logits[token] *= 1 / repetition if logits[token] > 0 else repetition
        for token in set(tokens):
            logits[token] -= presence + frequency * tokens.count(token)
        tokens.append(logits.argmax().item())
    return tokens, torch.stack(rows)


def test_models(client):
    assert [model.id for model in client.models.list()] == ["org/tiny"]
    assert client.models.retrieve("org/tiny").owned_by == "wick"
    with pytest.raises(openai.NotFoundError, match='no model "other"'):
        client.models.retrieve("other")
    assert complete(client).model == "org/tiny"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"presence": 1.5},
        {"frequency": -0.4},
        {"repetition": 1.8},
        {"bias": {40: 2.5, 41: 2.25, 7: -100}, "frequency": 0.5},
    ],
)
def test_greedy_completions_match_transformers(client, tiny, settings):
    model, prompt = load(tiny), encode(tiny, PROMPT)
    tokens, rows = greedy(model, prompt, 48, **settings)
    assert not settings or tokens != greedy(model, prompt, 48)[0]
    reply = complete(
        client,
        max_tokens=48,
        temperature=0,
        logprobs=3,
        presence_penalty=settings.get("presence"),
        frequency_penalty=settings.get("frequency"),
        logit_bias=settings.get("bias"),
        extra_body={"ignore_eos": True, "repetition_penalty": settings.get("repetition")},
    )
    [choice] = reply.choices
    assert choice.text == Tokenizer.from_file(str(tiny / "tokenizer.json")).decode(tokens)
    assert choice.finish_reason == "length"
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (len(prompt), len(prompt) + 48)
    chosen = rows[range(48), tokens].tolist()
    assert choice.logprobs.token_logprobs == pytest.approx(chosen, abs=TOLERANCE)
    for top, row in zip(choice.logprobs.top_logprobs, rows, strict=True):
        assert list(top.values())[:3] == pytest.approx(row.topk(3).values.tolist(), abs=TOLERANCE)


def test_prompts_in_every_form_and_echo(client, tiny):
    prompts = [PROMPT, "Two"]
    ids = [encode(tiny, prompt) for prompt in prompts]
    alone = [texts(complete(client, prompt, temperature=0))[0] for prompt in prompts]
    assert alone[0] != alone[1]
    assert texts(complete(client, ids[1], temperature=0)) == alone[1:]
    for batch in (prompts, ids):
        reply = complete(client, batch, temperature=0, n=2, echo=True)
        assert texts(reply) == [prompts[i] + alone[i] for i in (0, 0, 1, 1)]
        assert reply.usage.prompt_tokens == len(ids[0]) + len(ids[1])


@pytest.mark.parametrize("family", ["qwen3", "qwen3_5", "gemma4_e2b"])
def test_echo_scores_prompts(tmp_path, family):
    """Several at once, across chunks, and again once they are cached."""
    folder = write_model(tmp_path, (FAMILIES | ARCHITECTURES)[family])
    model, prompts = load(folder), [random_prompt(length) for length in (1, 700, 70, 2)]
    with torch.no_grad():
        expected = [model(torch.tensor([ids])).logits[0, :-1].log_softmax(-1) for ids in prompts]
    with connect(folder) as client:
        for count in (1, 0):
            reply = complete(client, prompts, echo=True, logprobs=2, max_tokens=count)
            assert reply.usage.completion_tokens == count * len(prompts)
            for ids, rows, choice in zip(prompts, expected, reply.choices, strict=True):
                scores, tops = choice.logprobs.token_logprobs, choice.logprobs.top_logprobs
                assert (len(scores), scores[0], tops[0]) == (len(ids) + count, None, None)
                own = rows[range(len(ids) - 1), ids[1:]].tolist()
                assert scores[1 : len(ids)] == pytest.approx(own, abs=TOLERANCE)
                best = [score for top in tops[1 : len(ids)] for score in [*top.values()][:2]]
                assert best == pytest.approx(rows.topk(2).values.flatten().tolist(), abs=TOLERANCE)


def test_echo_has_offsets_and_an_entry_for_an_end_token(client):
    fields = {"echo": True, "logprobs": 0, "max_tokens": 1, "logit_bias": {END: 100}}
    [choice] = complete(client, "aéb", **fields).choices
    assert (choice.text, choice.finish_reason) == ("aéb", "stop")
    assert choice.logprobs.tokens == ["<s>", "a", "bytes:\\xc3", "bytes:\\xa9", "b", "</s>"]
    assert choice.logprobs.text_offset == [0, 0, 1, 2, 2, 3]


def test_min_tokens_hold_off_the_end(client):
    reply = complete(client, logit_bias={END: 100}, max_tokens=9, extra_body={"min_tokens": 5})
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (6, "stop")


def test_seeds_repeat_and_streams_add_up(client, wick, tiny):
    fields = {"n": 4, "seed": 7, "temperature": 1, "max_tokens": 40, "logprobs": 1, **ENDLESS}
    whole = complete(client, **fields)
    assert len(set(texts(whole))) == 4
    assert not set(texts(whole)) & set(texts(complete(client, **{**fields, "seed": 8})))
    assert texts(complete(client, **ENDLESS)) != texts(complete(client, **ENDLESS))
    flags = ("--seed", 7, "--temperature", 1, "-n", 40, "--ignore-eos", "--dtype", "f32")
    assert texts(whole)[0] == wick.json("generate", "-m", tiny, "-p", PROMPT, *flags)["text"]

    *chunks, last = complete(client, stream=True, stream_options={"include_usage": True}, **fields)
    assert (last.choices, last.usage.completion_tokens) == ([], 160)
    assert {(chunk.id, chunk.usage) for chunk in chunks} == {(last.id, None)}
    for choice in whole.choices:
        own = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == choice.index]
        assert "".join(piece.text for piece in own) == choice.text
        assert [piece.finish_reason for piece in own] == [None] * 39 + ["length"]
        assert [piece.logprobs.tokens[0] for piece in own] == choice.logprobs.tokens
        assert [piece.logprobs.text_offset[0] for piece in own] == choice.logprobs.text_offset


def test_chat_logprobs_hold_the_bytes_of_broken_characters(client):
    [choice] = chat(
        client, seed=1, max_tokens=60, logprobs=True, logit_bias={256: -100, END: -100}
    ).choices
    raw = bytes(byte for entry in choice.logprobs.content for byte in entry.bytes)
    assert len(raw) == 60
    assert "\ufffd" in choice.message.content
    assert raw.decode(errors="replace") == choice.message.content


def test_what_ends_a_reply(client):
    ended = complete(client, logit_bias={END: 100})
    assert (texts(ended), ended.choices[0].finish_reason) == ([""], "stop")
    assert ended.usage.completion_tokens == 1
    assert complete(client, logit_bias={END: 100}, **ENDLESS).usage.completion_tokens == 16
    full = complete(client, [5] * 4090, max_tokens=100, **ENDLESS)
    assert (full.usage.total_tokens, full.choices[0].finish_reason) == (4096, "length")
    assert (
        chat(client, max_tokens=9, max_completion_tokens=3, **ENDLESS).usage.completion_tokens == 3
    )


def test_usage_counts_cached_tokens(client):
    prompt = "A prompt of its own. " * 20
    first, second = (complete(client, prompt, max_tokens=1).usage for _ in range(2))
    assert first.prompt_tokens_details.cached_tokens < 5  # It starts as earlier prompts did.
    assert 300 < second.prompt_tokens_details.cached_tokens < second.prompt_tokens


def test_a_model_without_a_tokenizer_streams_a_chunk_for_each_token(tmp_path):
    with connect(write_model(tmp_path)) as client:
        with client.completions.with_streaming_response.create(
            model="any", prompt=[1, 2, 3], max_tokens=5, stream=True, **ENDLESS
        ) as response:
            assert response.headers["content-type"].startswith("text/event-stream")
            *events, done, rest = response.text().split("\n\n")
        assert (done, rest) == ("data: [DONE]", "")
        chunks = [json.loads(event.removeprefix("data: ")) for event in events]
        assert [chunk["choices"][0]["text"] for chunk in chunks] == [""] * 5

        for param, call in {
            "prompt": lambda: complete(client),
            "stop": lambda: complete(client, [1], stop="a"),
            "messages": lambda: chat(client),
        }.items():
            with pytest.raises(openai.BadRequestError, match="tokenizer") as refusal:
                call()
            assert refusal.value.param == param


IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}
UNSUPPORTED = {"type": "json_schema", "json_schema": {"name": "s", "schema": {"not": {}}}}
TOOL = {"type": "function", "function": {"name": "f"}}


@pytest.mark.parametrize(
    ("call", "fields", "param", "code"),
    [
        (complete, {"prompt": "a" * 4095}, "prompt", "context_length_exceeded"),
        (complete, {"prompt": "ab " * 600_000}, "prompt", "context_length_exceeded"),
        (complete, {"prompt": []}, "prompt", "invalid_value"),
        (complete, {"prompt": [END + 1]}, "prompt[0]", "invalid_value"),
        (complete, {"prompt": ["a"] * 1000}, "prompt", "invalid_value"),
        (complete, {"suffix": "end"}, "suffix", "unsupported_parameter"),
        (chat, {"messages": HELLO * 400}, "messages", "context_length_exceeded"),
        (chat, {"messages": None}, "messages", "missing_required_parameter"),
        (
            chat,
            {"messages": [{"role": "user", "content": [IMAGE]}]},
            "messages[0].content[0].type",
            "unsupported_value",
        ),
        (chat, {"temperature": "hot", "stream": True}, "temperature", "invalid_value"),
        (chat, {"web_search_options": {}}, "web_search_options", "unsupported_parameter"),
        (chat, {"tools": [TOOL]}, "tools", "unsupported_parameter"),
        (chat, {"response_format": UNSUPPORTED}, "response_format", "invalid_value"),
    ],
)
def test_refusals_name_their_field(client, call, fields, param, code):
    with pytest.raises(openai.BadRequestError) as refusal:
        call(client, **fields)
    error = refusal.value
    assert (error.type, error.param, error.code) == ("invalid_request_error", param, code)
    assert param in error.body["message"]


def test_the_verbosity_that_openai_agents_sends_is_passed_over(client):
    assert (
        chat(client, verbosity="low", temperature=0).choices == chat(client, temperature=0).choices
    )


@pytest.mark.parametrize("route", ["/completions", "/chat/completions"])
def test_bodies_that_are_no_requests(client, route):
    for body in (
        b"",
        b"[]",
        b'{"prompt": "a"',
        b'{"prompt": "\xff"}',
        b'{"prompt": "\\ud800"}',
        b'{"temperature": NaN}',
        b'{"user": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
        b'{"prompt": "' + b"a" * 20_000_000 + b'"}',
    ):
        with pytest.raises(openai.APIStatusError) as refusal:
            client.post(route, content=body, cast_to=object)
        assert refusal.value.status_code == (413 if len(body) > 10**7 else 400)
        assert refusal.value.type == "invalid_request_error"


def test_very_many_keys(client):
    """Searching the earlier keys for each would take minutes."""
    keys = {f"{i:x}": 0 for i in range(150_000)}
    for fields in ({"metadata": keys}, {"messages": [{**HELLO[0], "extra": keys}]}):
        body = {"messages": HELLO, "max_tokens": 1, **fields}
        assert client.post("/chat/completions", body=body, cast_to=object)["usage"]


def test_a_full_queue_refuses_until_its_client_leaves(tmp_path):
    folder = write_text_model(tmp_path, {"max_position_embeddings": 2**17})
    with connect(folder, "--max-concurrent-requests", 2) as client:
        with complete(client, n=2, max_tokens=2**17, stream=True, **ENDLESS) as stream:
            next(stream)
            with pytest.raises(openai.RateLimitError):
                chat(client, stream=True)
        for _ in range(200):
            with contextlib.suppress(openai.RateLimitError):
                assert len(complete(client, n=2).choices) == 2
                return
            time.sleep(0.05)
        pytest.fail("the abandoned jobs still run")


def test_a_real_chat_matches_transformers(real_client, real):
    question = "A question:\nWhat is the capital of France?"
    tokenizer = AutoTokenizer.from_pretrained(real)
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    parts = [{"type": "text", "text": text} for text in question.splitlines()]
    sent = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": parts}]
    reply = chat(real_client, sent, temperature=0, logprobs=True, top_logprobs=2, max_tokens=40)

    [choice] = reply.choices
    tokens, rows = greedy(load(real), prompt, reply.usage.completion_tokens)
    assert (choice.finish_reason, tokens.pop()) == ("stop", tokenizer.eos_token_id)
    assert choice.message.content == tokenizer.decode(tokens)
    assert reply.usage.prompt_tokens == len(prompt)
    for entry, row in zip(choice.logprobs.content, rows[:-1], strict=True):
        values, ids = row.topk(2)
        assert [top.token for top in entry.top_logprobs] == [tokenizer.decode(i) for i in ids]
        actual = [top.logprob for top in entry.top_logprobs]
        assert actual == pytest.approx(values.tolist(), abs=TOLERANCE)
        assert (bytes(entry.bytes).decode(), entry.logprob) == (entry.token, actual[0])

    # The first stop string spans tokens, and the second fails only at its end.
    stop = ["nce is P", "capital off"]
    with real_client.chat.completions.stream(
        model="any", messages=sent, temperature=0, stop=stop
    ) as stream:
        [stopped] = stream.get_final_completion().choices
    assert (
        stopped.message.content == choice.message.content[: choice.message.content.index(stop[0])]
    )
    assert (stopped.message.role, stopped.finish_reason) == ("assistant", "stop")


class Pet(BaseModel):
    kind: Literal["cat", "dog"]
    age: int | None


class Person(BaseModel):
    name: str = Field(max_length=12)
    pets: list[Pet] = Field(min_length=1, max_length=2)


ADA = [{"role": "user", "content": "In JSON: Ada has a cat, which is 3."}]


def test_pydantic_models_are_parsed(real_client):
    request = {"model": "any", "messages": ADA, "temperature": 0, "max_tokens": 120}
    completions = real_client.chat.completions
    parsed = completions.parse(response_format=Person, **request).choices[0].message.parsed
    assert isinstance(parsed, Person)
    with completions.stream(response_format=Person, **request) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == parsed
    with pytest.raises(openai.LengthFinishReasonError):
        completions.parse(response_format=Person, **{**request, "max_tokens": 2})

    messages = [{"role": "user", "content": 'Repeat this exactly: {"ok": true}'}]
    free = chat(
        real_client, messages, temperature=0, max_tokens=60, response_format={"type": "json_object"}
    )
    assert isinstance(json.loads(free.choices[0].message.content), dict)


def test_huggingface_hubs_client(real_client):
    hub = InferenceClient(base_url=real_client.server.url)
    fields = {"temperature": 0, "max_tokens": 8}
    expected = chat(real_client, **fields).choices[0].message.content
    assert hub.chat_completion(HELLO, **fields).choices[0].message.content == expected
    chunks = hub.chat_completion(HELLO, stream=True, **fields)
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == expected

    schema = {"name": "pet", "schema": Pet.model_json_schema()}
    reply = hub.chat_completion(
        ADA, temperature=0, response_format={"type": "json_schema", "json_schema": schema}
    )
    Pet.model_validate_json(reply.choices[0].message.content)
