"""wick runs the GGUF files that the gguf package writes."""

import numpy as np
import pytest
from decoders import random_prompt, write_model
from gguf_files import F32, MODELS, check_parity, model_folder, read_gguf, setting, write_gguf


def refusal(wick, model):
    message = wick.error("generate", "-m", model, "--device", "cpu", "--prompt-ids", "1,2,3")
    assert len(message.splitlines()) == 1, message
    return message


@pytest.mark.parametrize("name", MODELS)
def test_import(wick, tmp_path, name):
    file = write_gguf(model_folder(name), tmp_path / "model.gguf")
    check_parity(wick, file, model_folder(name))
    if name.startswith("phi"):
        check_parity(wick, file, model_folder(name), length=20, count=8)  # With the short factors.


@pytest.mark.parametrize("name", ["gemma2", "gemma3"])
def test_scale_of_the_largest_gemmas(wick, tmp_path, name):
    """No key tells that they divide by width / heads. Only their depth does."""
    depth = {"gemma2": 46, "gemma3": 62}[name]
    folder = write_model(
        tmp_path, {**MODELS[name], "num_hidden_layers": depth, "query_pre_attn_scalar": 16}
    )
    check_parity(wick, write_gguf(folder, tmp_path / "model.gguf"), folder, length=4, count=4)


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_split_file(wick, tmp_path, small_first_shard):
    folder = model_folder("llama3")
    options = {"split_max_tensors": 8, "small_first_shard": small_first_shard}
    first = write_gguf(folder, tmp_path / "model-F32.gguf", **options)
    *_, last = sorted(tmp_path.iterdir())
    assert last != first
    for name in (first, last, tmp_path, f"{tmp_path}:f32"):
        check_parity(wick, name, folder)
    last.unlink()
    assert last.name in refusal(wick, first)


def test_mixtral_with_a_tensor_for_each_expert(wick, tmp_path):
    def unstack(writer, tensors):
        for name in [name for name in tensors if "_exps" in name]:
            for index, expert in enumerate(tensors.pop(name)):
                tensors[name.replace("_exps", f".{index}")] = expert

    folder = model_folder("mixtral")
    check_parity(wick, write_gguf(folder, tmp_path / "model.gguf", unstack), folder)


@pytest.mark.parametrize("name", ["llama", "phi3", "gpt2", "mixtral"])
def test_mixed_types(wick, tmp_path, name):
    """Rows of blocks are permuted, split and stacked as rows of floats are."""
    folder = write_model(tmp_path / "model", {**MODELS[name], "intermediate_size": 96})
    kinds = {"attn_q": "Q5_1", "attn_k": "Q4_0", "attn_qkv": "Q4_1", "ffn_up": "Q5_0"}
    kinds |= {"ffn_gate_inp": "F32", "attn_output": "BF16", "position_embd": "F16"}
    blocks = write_gguf(
        folder, tmp_path / "blocks.gguf", types=lambda n: kinds.get(n.split(".")[-2], "Q8_0")
    )
    floats = write_gguf(
        folder, tmp_path / "floats.gguf", lambda _, tensors: tensors.update(read_gguf(blocks)[1])
    )

    def highest_logprobs(file):
        prompts = [",".join(map(str, random_prompt(length))) for length in range(10, 19)]
        replies = [
            wick.json("generate", "-m", file, "--prompt-ids", p, "-n", 1, *F32) for p in prompts
        ]
        return np.array([reply["logprobs"][0] for reply in replies])

    # Products with blocks round their inputs to 8 bits, which now and then picks another expert.
    assert np.median(abs(highest_logprobs(blocks) - highest_logprobs(floats))) < 0.03


def test_defaults_for_generating(wick, tmp_path):
    def tokens(edit, *flags):
        file = write_gguf(model_folder("llama"), tmp_path / "model.gguf", edit)
        command = ("generate", "-m", file, "--prompt-ids", "1,2,3", "-n", 12, "--seed", 1)
        return wick.json(*command, *F32, *flags)["tokens"]

    def add_sampling(writer, tensors):
        writer.add_sampling_temp(3)
        writer.add_sampling_top_k(5)

    greedy = tokens(None)
    assert greedy == tokens(None, "--temperature", 0)
    assert greedy != tokens(add_sampling) == tokens(None, "--temperature", 3, "--top-k", 5)
    ended = tokens(lambda writer, _: writer.add_eos_token_id(greedy[3]))
    assert ended == greedy[: greedy.index(greedy[3]) + 1]


def test_files_beside_it_are_ignored(wick, tmp_path):
    for name in ("config", "generation_config", "tokenizer", "tokenizer_config"):
        (tmp_path / f"{name}.json").write_text("not JSON")
    check_parity(
        wick, write_gguf(model_folder("llama"), tmp_path / "model.gguf"), model_folder("llama")
    )


def without(name):
    return lambda writer, tensors: (tensors if name in tensors else writer.kv_data[0]).pop(name)


def replacing(name, values):
    return lambda _, tensors: tensors.update({name: np.float32(values)})


@pytest.mark.parametrize(
    ("name", "edit", "cause"),
    [
        ("llama", setting("general.architecture", "mamba"), '"mamba", which is not supported'),
        ("llama", setting("general.type", "adapter"), 'general.type is "adapter"'),
        (
            "llama",
            without("llama.block_count"),
            "llama.block_count must be an integer from 1 to 1024, but is missing",
        ),
        (
            "llama",
            setting("llama.block_count", 2**31),
            "llama.block_count must be an integer from 1 to",
        ),
        ("llama", setting("llama.block_count", "two"), "block_count must be an integer"),
        (
            "llama",
            setting("llama.attention.head_count", 0),
            "head_count must be an integer from 1 to",
        ),
        ("llama", setting("llama.attention.head_count_kv", 3), "does not divide"),
        ("llama", setting("llama.attention.value_length", 8), "equal to attention.value_length"),
        ("llama", setting("llama.attention.causal", False), "causal is false"),
        ("llama", setting("llama.rope.freq_base", float("nan")), "freq_base must be a number from"),
        ("llama", setting("llama.rope.dimension_count", 26), "must be an integer from 2 to 24"),
        ("llama", setting("llama.rope.scaling.type", "ntk"), '"ntk", which is not supported'),
        ("llama", without("token_embd.weight"), "has no token_embd.weight"),
        ("llama", without("blk.1.ffn_up.weight"), 'no tensor "model.layers.1.mlp.up_proj.weight"'),
        ("llama", replacing("blk.0.attn_k.weight", np.ones((50, 64))), "has shape [50, 64]"),
        ("llama3", replacing("rope_freqs.weight", np.ones(7)), "must hold 8 positive numbers"),
        ("llama3", replacing("rope_freqs.weight", np.zeros(8)), "must hold 8 positive numbers"),
        ("mixtral", setting("llama.expert_used_count", 5), "must be an integer from 1 to 4"),
        ("qwen3", setting("qwen3.expert_count", 4), "does not fit the architecture"),
        ("gemma2", setting("gemma2.attention.sliding_window_pattern", [True]), "1 entries for 2"),
        ("gemma3", without("gemma3.rope.freq_base"), "gemma3.rope.freq_base must be a number"),
        ("phi3", without("rope_factors_short.weight"), "rope_factors_short.weight"),
    ],
)
def test_faulty_file(wick, tmp_path, name, edit, cause):
    message = refusal(wick, write_gguf(model_folder(name), tmp_path / "faulty.gguf", edit))
    assert cause in message
    assert "faulty.gguf" in message or "..." in message


def test_an_image_encoder_may_have_any_type(wick, tmp_path):
    def add_encoder(_, tensors):
        tensors["v.blk.0.ffn_up.weight"] = np.ones((2, 256), np.float32)

    folder = model_folder("llama")
    types = lambda name: "TQ2_0" if name.startswith("v.") else "F32"  # noqa: E731
    check_parity(wick, write_gguf(folder, tmp_path / "model.gguf", add_encoder, types), folder)
