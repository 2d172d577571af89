"""The keys of generation_config.json that rule out or favour tokens, against transformers."""

import json
import math

import pytest
import torch
from decoders import VOCABULARY, load, random_prompt, write_model
from serving import serve
from text_models import quantize, write_text_model
from transformers import GenerationConfig

PROMPT = random_prompt(9)
COUNT = 40


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"), {"eos_token_id": None})


def configure(folder, settings):
    (folder / "generation_config.json").write_text(json.dumps(settings))


def expected(model, settings, prompt=PROMPT):
    config = GenerationConfig(**{"eos_token_id": None, **settings}, max_new_tokens=COUNT)
    return model.generate(torch.tensor([prompt]), config)[0, len(prompt) :].tolist()


def run(wick, model):
    ids = ",".join(map(str, PROMPT))
    result = wick.run(
        "generate", "-m", model, "--prompt-ids", ids, "-n", COUNT, "--dtype", "f32", "--json"
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["tokens"], result.stderr


# Each is made from the reply that comes without it, so that it changes that reply.
RULES = {
    "suppressed": lambda t: {"suppress_tokens": [t[0], t[5], VOCABULARY + 7]},
    "suppressed at first": lambda t: {"begin_suppress_tokens": [t[0], t[1]]},
    "bad words": lambda t: {"bad_words_ids": [[t[9]], t[2:4], t[5:8]]},
    "a bad word that starts in the prompt": lambda t: {"bad_words_ids": [[*PROMPT[-2:], t[0]]]},
    "an end that is a bad word": lambda t: {"bad_words_ids": [[t[3]]], "eos_token_id": t[3]},
    "unique tokens": lambda t: {"no_repeat_ngram_size": 1, "sequence_bias": [[[t[1]], 9.0]]},
    "unique triples": lambda t: {"no_repeat_ngram_size": 3, "sequence_bias": [[[t[1]], 9.0]]},
    "new tokens": lambda t: {
        "min_new_tokens": 4,
        "eos_token_id": 5,
        "sequence_bias": [[[5], 50.0]],
    },
    "length": lambda t: {"min_length": 12, "eos_token_id": 5, "sequence_bias": [[[5], 50.0]]},
    "biases": lambda t: {
        "sequence_bias": [[[t[2], 7], 30.0], [[t[0], t[1]], 0.5], [[t[9]], -math.inf]]
    },
}


@pytest.mark.parametrize("rules", RULES)
def test_rules_give_transformers_tokens(wick, folder, rules):
    configure(folder, {})
    model = load(folder)
    plain = expected(model, {})
    settings = RULES[rules](plain)
    configure(folder, settings)
    tokens, messages = run(wick, folder)
    assert tokens == expected(model, settings) != plain
    assert "warning" not in messages


def test_settings_that_are_not_applied_are_named(wick, folder):
    neutral = {"typical_p": 1.0, "stop_strings": [], "token_healing": False, "top_h": None}
    configure(folder, {"num_beams": 4, "eta_cutoff": 0.1, **neutral})
    assert "stay unused: num_beams, eta_cutoff\n" in run(wick, folder)[1]


def test_rules_reach_the_server_and_gguf_files(wick, tmp_path):
    folder = write_text_model(tmp_path / "model")
    only = 64  # The letter a.
    configure(folder, {"suppress_tokens": [i for i in range(258) if i != only], "num_beams": 2})
    with serve(folder) as server:
        reply = server.post("/v1/completions", {"prompt": "x", "max_tokens": 5}).json()
    assert reply["choices"][0]["text"] == "aaaaa"
    assert "stay unused: num_beams" in server.final_log
    assert run(wick, quantize(wick, folder, "f16", tmp_path / "model.gguf"))[0] == [only] * COUNT
