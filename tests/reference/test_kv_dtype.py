"""8-bit KV caches against transformers with a cache that rounds likewise."""

import pytest
import torch
from decoders import FAMILIES, distance, generate, load, logprobs, random_prompt, write_model
from families import ARCHITECTURES
from text_models import TEXT, write_text_model
from transformers import DynamicCache

KINDS = ["fp8", "q8_0"]
ON_CPU = ["--device", "cpu", "--dtype", "f32"]


def rounded(x, kind):
    groups = x.unflatten(-1, (-1, 32))
    largest = 448 if kind == "fp8" else 127
    scales = (groups.abs().amax(-1, keepdim=True) / largest).bfloat16().float()
    levels = (groups / scales).clamp(-largest, largest)
    codes = levels.to(torch.float8_e4m3fn).float() if kind == "fp8" else levels.round()
    return (codes * scales).flatten(-2)


def with_rounding_cache(model, kind):
    class Cache(DynamicCache):
        def update(self, keys, values, *others, **options):
            return super().update(rounded(keys, kind), rounded(values, kind), *others, **options)

    def give_cache(_, arguments, options):
        return arguments, options | {"past_key_values": Cache()}

    model.register_forward_pre_hook(give_cache, with_kwargs=True)
    return model


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("family", ["qwen3", "gemma3"])
def test_the_cache_holds_rounded_keys_and_values(wick, tmp_path, family, kind):
    write_model(tmp_path, FAMILIES[family])
    prompt = random_prompt(150)
    reply = generate(wick, tmp_path, prompt, *ON_CPU, "--kv-dtype", kind)
    exact = logprobs(load(tmp_path), prompt, reply["tokens"])
    expected = logprobs(with_rounding_cache(load(tmp_path), kind), prompt, reply["tokens"])
    # A few values lie so close to the edge between two codes that either program may take either.
    assert distance(reply["logprobs"], expected) < distance(exact, expected) / 2


def test_a_latent_cache_rounds_too(wick, tmp_path):
    sizes = {"kv_lora_rank": 32, "qk_rope_head_dim": 32, "first_k_dense_replace": 99}
    write_model(tmp_path, {**ARCHITECTURES["deepseek_v3"], **sizes})
    prompt = random_prompt(150)
    reply = generate(wick, tmp_path, prompt, *ON_CPU, "--kv-dtype", "q8_0")
    exact = logprobs(load(tmp_path), prompt, reply["tokens"])
    in_bf16 = logprobs(load(tmp_path, torch.bfloat16), prompt, reply["tokens"])
    assert 1e-4 < distance(reply["logprobs"], exact) < distance(in_bf16, exact)


def test_perplexity_counts_the_rounding(wick, tmp_path):
    folder = write_text_model(tmp_path, changes={"head_dim": 32})
    command = ["perplexity", "-m", folder, *ON_CPU, "--file", "-", "--context", 128]
    exact = wick.json(*command, stdin=TEXT)["perplexity"]
    found = wick.json(*command, "--kv-dtype", "q8_0", stdin=TEXT)["perplexity"]
    assert found != exact
    assert found == pytest.approx(exact, rel=0.01)


def test_what_cannot_be_kept_in_8_bits_is_refused(wick, tmp_path):
    write_model(tmp_path, {"head_dim": 24})
    command = ["generate", "-m", tmp_path, "--prompt-ids", "1", *ON_CPU]
    assert "multiple of 32 elements, but the model's have 24" in wick.error(
        *command, "--kv-dtype", "fp8"
    )
    assert "auto, fp8 or q8_0" in wick.run(*command, "--kv-dtype", "q4_0").stderr
