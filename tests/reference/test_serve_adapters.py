"""Several LoRA adapters in one server, beside PEFT."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import wick as package
from decoders import GROUPED, distance, load, logprobs, random_prompt, write_model
from learning import on_every_device
from serving import serve
from test_distributed import Ranks, every_engine, processes_of
from test_peft import CPU, write_adapter
from text_models import quantize, write_wide_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SETTINGS = {
    "all": {"r": 4},
    "org/wide": {"r": 20, "target_modules": ["v_proj", "up_proj", "lm_head"], "use_rslora": True},
    "lr=3": {"r": 2, "target_modules": ["o_proj", "down_proj"], "rank_pattern": {"o_proj": 7}},
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models") / "base", GROUPED)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: tmp_path_factory.mktemp("adapters") / name for name in SETTINGS}


@pytest.fixture(scope="module")
def references(base, folders):
    adapted = {name: write_adapter(base, folders[name], **SETTINGS[name]) for name in SETTINGS}
    return {"base": load(base), **adapted}


@pytest.fixture(scope="module")
def flags(folders, references):
    given = (folders["all"], f"org/wide={folders['org/wide']}", folders["lr=3"])
    return [word for adapter in given for word in ("--adapter", adapter)]


@pytest.fixture(scope="module")
def server(base, flags):
    with serve(base, *flags, *CPU) as running:
        yield running


def complete(server, model, prompt, **fields):
    request = {"model": model, "prompt": prompt, "max_tokens": 8, "logprobs": 0, "seed": 1}
    return server.post("/v1/completions", request | {"temperature": 1} | fields).json()


def gap(reply, reference, prompt):
    found = reply["choices"][0]["logprobs"]
    tokens = [int(token.removeprefix("token_id:")) for token in found["tokens"]]
    return distance(found["token_logprobs"], logprobs(reference, prompt, tokens))


def check_mixed_batch(server, references):
    jobs = [(name, random_prompt(length)) for length in (5, 70, 33) for name in references]
    with ThreadPoolExecutor(len(jobs)) as pool:
        replies = list(pool.map(lambda job: complete(server, *job, max_tokens=20), jobs))
    for (name, prompt), reply in zip(jobs, replies, strict=True):
        assert reply["model"] == name
        assert gap(reply, references[name], prompt) < 1e-3
        assert name == "base" or gap(reply, references["base"], prompt) > 0.01


@on_every_device
def test_a_mixed_batch_agrees_with_peft(base, flags, references, device):
    with serve(base, *flags, "--device", device, "--dtype", "f32", "--threads", 1) as server:
        check_mixed_batch(server, references)


@every_engine
def test_ranks_hold_their_shares_of_each(base, flags, references, device):
    ranks = Ranks(device, 2)
    with serve(base, *flags, *ranks.flags, "--dtype", "f32", launcher=ranks.launcher) as server:
        check_mixed_batch(server, references)
        os.kill(processes_of(base)[0], signal.SIGTERM)
        assert server.process.wait(60) == 0


def test_no_adapter_meets_the_cached_prefix_of_another(server, references):
    prompt = random_prompt(140)
    for was_seen in (False, True):
        for name, reference in references.items():
            reply = complete(server, name, prompt)
            cached = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
            assert cached >= 128 if was_seen else cached == 0
            assert gap(reply, reference, prompt) < 1e-3


def test_models_are_listed_and_other_names_are_not_found(server, references):
    cards = server.get("/v1/models").json()["data"]
    assert [card["id"] for card in cards] == list(references)
    assert [card.get("parent") for card in cards] == [None, "base", "base", "base"]
    assert server.get("/v1/models/org/wide").json() == cards[2]
    assert complete(server, None, [1])["model"] == "base"
    messages = [{"role": "user", "content": "Hi"}]
    for response in (
        server.get("/v1/models/gpt-4"),
        server.post("/v1/completions", {"model": "gpt-4", "prompt": [1]}),
        server.post("/v1/chat/completions", {"model": "gpt-4", "messages": messages}),
    ):
        error = response.json()["error"]
        assert (response.status, error["code"], error["param"]) == (404, "model_not_found", "model")
        assert "org/wide" in error["message"]


def test_a_generator_chooses_by_name(base, folders, references):
    generator = package.Generator(base, device="cpu", adapters=folders)
    prompt = random_prompt(9)
    for name, reference in references.items():
        reply = generator.generate(prompt, max_tokens=4, adapter=None if name == "base" else name)
        assert distance(reply.logprobs, logprobs(reference, prompt, reply.tokens)) < 1e-3
    with pytest.raises(package.Error, match="there is no adapter .other."):
        generator.generate(prompt, adapter="other")


def test_adapters_run_beside_quantized_weights(wick, tmp_path):
    base = write_wide_model(tmp_path / "base")
    theirs = write_adapter(base, tmp_path / "tuned", lora_alpha=24)  # Well above the rounding.
    stored = quantize(wick, base, "q8_0", tmp_path / "base.gguf")
    prompt = random_prompt(9)
    for model, quantization in ((stored, ""), (base, "q8_0")):
        generator = package.Generator(
            model, device="cpu", quantization=quantization, adapters={"a": tmp_path / "tuned"}
        )
        reply = generator.generate(prompt, max_tokens=12, temperature=1, seed=1, adapter="a")
        near, far = (
            distance(reply.logprobs, logprobs(reference, prompt, reply.tokens), quantile=0.5)
            for reference in (theirs, load(base))
        )
        assert near < far / 10


def test_bad_adapters_stop_the_server(wick, base, folders, references, tmp_path):
    def refusal(*adapters, model=base):
        flags = [word for adapter in adapters for word in ("--adapter", adapter)]
        return wick.error("serve", "-m", model, "--port", 0, *flags, *CPU)

    folder = folders["all"]
    assert "two adapters are called" in refusal(folder, folder)
    assert "is the model's own name" in refusal(f"base={folder}")
    assert "adapter_config.json" in refusal(base)
    other = write_model(tmp_path / "other", GROUPED | {"intermediate_size": 40})
    assert str(folder) in refusal(folder, model=other)
