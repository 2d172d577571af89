"""The model of examples/olmo2.cpp and olmo2.py against transformers, run as its users run it."""

import contextlib
import importlib.util
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import decoders
import pytest
import torch
import wick
import wick.nn.functional as F
from conftest import ROOT
from learning import EXAMPLES, assert_close, code_blocks, on_every_device, to_torch
from python_support import needs_gpu
from serving import Server
from text_models import END, encode, write_text_model
from tokenizers import Tokenizer
from wick_binary import Wick

SOURCES = {"cpp": ROOT / "examples/olmo2.cpp", "python": ROOT / "examples/olmo2.py"}
PROGRAMS = {
    "cpp": [EXAMPLES.resolve() / "olmo2_example"],
    "python": [sys.executable, SOURCES["python"]],
}
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(wick.__file__).resolve().parents[1])}
# Rows are whole blocks of q8_0, and heads are wide enough for a GPU's decode kernel.
SIZES = {"model_type": "olmo2", "hidden_size": 128, "intermediate_size": 96}
VARIANTS = {
    "grouped": {"num_key_value_heads": 2, "rope_theta": 500000.0, "rms_norm_eps": 1e-6},
    "tied": {"tie_word_embeddings": True, "attention_bias": True, "hidden_act": "gelu"},
}
PROMPTS = ["A", "Once upon a time", "A longer one, which goes on into a second page. " * 2]

specification = importlib.util.spec_from_file_location("olmo2", SOURCES["python"])
example = importlib.util.module_from_spec(specification)
specification.loader.exec_module(example)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {
        name: write_text_model(tmp_path_factory.mktemp(name), SIZES | changes)
        for name, changes in VARIANTS.items()
    }


@torch.no_grad()
def greedy(folder, prompt, count):
    """transformers' text, and the log-probabilities of its tokens."""
    model, ids = decoders.load(folder), encode(folder, prompt)
    tokens = model.generate(torch.tensor([ids]), max_new_tokens=count, do_sample=False)[0]
    tokens = tokens.tolist()[len(ids) :]
    text = Tokenizer.from_file(str(folder / "tokenizer.json")).decode(tokens)
    return text, decoders.logprobs(model, ids, tokens)[: len(tokens) - (tokens[-1] == END)]


@contextlib.contextmanager
def serving(language, folder, *quantization):
    command = [*PROGRAMS[language], "serve", folder, "0", *quantization]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT) as process:
        try:
            yield Server(process, process.stdout.readline().strip(), None)
        finally:
            process.kill()


def complete(server, prompt, count):
    request = {"prompt": prompt, "max_tokens": count, "temperature": 0, "logprobs": 0}
    response = server.post("/v1/completions", request)
    assert response.status == 200, response.body
    (choice,) = response.json()["choices"]
    return choice["text"], choice["logprobs"]["token_logprobs"]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("language", PROGRAMS)
def test_it_serves_requests_together_as_transformers_would(language, variant, folders):
    """On a GPU, if there is one."""
    with serving(language, folders[variant]) as server, ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda prompt: complete(server, prompt, 8), PROMPTS))
    for prompt, (text, logprobs) in zip(PROMPTS, replies, strict=True):
        expected_text, expected = greedy(folders[variant], prompt, 8)
        assert text == expected_text
        assert decoders.distance(logprobs[: len(expected)], expected) < 1e-3


@pytest.mark.parametrize("language", PROGRAMS)
def test_it_is_quantized_as_it_loads(language, folders):
    with serving(language, folders["grouped"], "q8_0") as server:
        _, logprobs = complete(server, PROMPTS[1], 1)
    assert 1e-5 < decoders.distance(logprobs, greedy(folders["grouped"], PROMPTS[1], 1)[1]) < 0.1


def check_generating(program, folder):
    command = [*program, "generate", folder, PROMPTS[1]]
    printed = subprocess.check_output(command, env=ENVIRONMENT).decode()
    assert printed == greedy(folder, PROMPTS[1], 100)[0] + "\n"


def test_the_python_program_generates(folders):
    check_generating(PROGRAMS["python"], folders["grouped"])


def test_the_cpp_program_builds_against_the_installed_package(folders, tmp_path):
    build = Wick.binary.parents[1]
    if not (build / "cmake_install.cmake").exists() or not shutil.which("cmake"):
        pytest.skip("there is no build to install")
    (tmp_path / "CMakeLists.txt").write_text(*code_blocks("custom-models.md", "cmake"))
    shutil.copy(SOURCES["cpp"], tmp_path)
    for arguments in (
        ["--install", build, "--prefix", tmp_path / "installed"],
        ["-GNinja", "-B", "build", f"-DCMAKE_PREFIX_PATH={tmp_path / 'installed'}"],
        ["--build", "build"],
    ):
        subprocess.run(["cmake", *arguments], cwd=tmp_path, check=True)
    check_generating([tmp_path / "build/olmo2"], folders["grouped"])


@pytest.mark.parametrize(
    ("device", "dtype", "tolerance"),
    [
        ("cpu", wick.float32, 1e-3),
        pytest.param("cuda", wick.float32, 1e-3, marks=needs_gpu),
        # Only 16 bits take the kernel that normalizes, rotates and attends at once.
        pytest.param("cuda", wick.float16, 3e-2, marks=needs_gpu),
    ],
)
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_batch_matches_transformers(variant, device, dtype, tolerance, folders):
    folder = folders[variant]
    model = wick.Generator(folder, family=example.Olmo2, device=device, dtype=dtype)
    prompts = [decoders.random_prompt(length) for length in (1, 9, 70)]
    replies = model.generate_batch(prompts, max_tokens=12, temperature=1, seed=1, ignore_eos=True)
    reference = decoders.load(folder)
    for prompt, reply in zip(prompts, replies, strict=True):
        expected = decoders.logprobs(reference, prompt, reply.tokens)
        assert decoders.distance(reply.logprobs, expected) < tolerance


@on_every_device
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_same_forward_trains(variant, device, folders):
    folder = folders[variant]
    weights = wick.Weights.open(folder / "model.safetensors", device=device, trainable=True)
    model = example.Olmo2(wick.Config.open(folder / "config.json"), weights)
    tokens = torch.tensor(decoders.random_prompt(20)).view(2, 10)
    ids = wick.tensor(tokens, device=device)
    logits = model.logits(model.forward(wick.Batch.of(ids[:, :-1])))
    F.cross_entropy(logits, ids[:, 1:].flatten()).backward()

    reference = decoders.load(folder)
    reference(tokens, labels=tokens).loss.backward()
    found = dict(weights.named_parameters())
    assert found.keys() == dict(reference.named_parameters()).keys()
    for name, parameter in reference.named_parameters():
        assert_close(found[name].grad, parameter.grad, atol=1e-5, rtol=1e-3)


def test_adapters_reach_its_projections(folders):
    model = wick.LanguageModel(folders["grouped"], family=example.Olmo2, device="cpu")
    name = "model.layers.1.self_attn.k_proj"
    change = torch.randn(64, 128, generator=torch.Generator().manual_seed(0)) / 10
    ids = torch.tensor([decoders.random_prompt(9)])
    logits = model(wick.tensor(ids), {name: lambda x: x @ wick.tensor(change).T})
    reference = decoders.load(folders["grouped"])
    reference.get_submodule(name).weight.data += change
    assert (to_torch(logits) - reference(ids).logits).abs().max() < 1e-3


@pytest.mark.parametrize("language", SOURCES)
def test_it_is_short_and_the_tutorial_quotes_it(language):
    source = SOURCES[language].read_text()
    assert len(source.splitlines()) <= 120
    quoted = code_blocks("tutorial.md", language, "Serve a model that wick does not ship")
    assert len(quoted) == 3
    for block in quoted:
        assert block in source
