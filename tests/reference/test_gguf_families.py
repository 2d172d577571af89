"""Hybrids, mixtures and latent attention go into GGUF and come back."""

import gguf
import numpy as np
import pytest
import torch
from decoders import distance, generate, random_prompt, write_model
from families import ARCHITECTURES, YARN
from gguf_files import F32, IN_GGUF, check_parity, read_gguf
from text_models import quantize, tensor_types


def rewrite(source, output, change):
    """`change` takes the keys, without the architecture's name, and the tensors."""
    keys, tensors = read_gguf(source)
    name = keys["general.architecture"][1]
    prefix = f"{name}."
    own = {key.removeprefix(prefix): keys[key][1] for key in keys if key.startswith(prefix)}
    change(own, tensors)
    writer = gguf.GGUFWriter(output, name)
    for key, value in own.items():
        writer.add_key_value(prefix + key, value, gguf.GGUFValueType.get_type(value))
    for key, tensor in tensors.items():
        writer.add_tensor(key, np.ascontiguousarray(tensor, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return output


@pytest.fixture(scope="module")
def exported(wick, tmp_path_factory):
    """Gives a family's folder, and its f16 file."""
    made = {}

    def export(name):
        if name not in made:
            folder = write_model(tmp_path_factory.mktemp(name), IN_GGUF[name], torch.float16)
            made[name] = folder, quantize(wick, folder, "f16", folder.parent / f"{name}.gguf")
        return made[name]

    return export


@pytest.mark.parametrize("name", IN_GGUF)
def test_the_file_runs_as_transformers_runs_the_model(wick, exported, name):
    folder, file = exported(name)
    check_parity(wick, file, folder, length=140, count=8)


@pytest.mark.parametrize("name", IN_GGUF)
def test_quantizing_the_file_equals_quantizing_on_loading(wick, exported, tmp_path, name):
    folder, file = exported(name)
    blocks = quantize(wick, file, "q8_0", tmp_path / "q8_0.gguf")
    assert "q8_0" in tensor_types(blocks).values()
    ours, theirs = (
        generate(wick, model, random_prompt(9), *F32, *flags, count=2)["logprobs"]
        for model, flags in [(blocks, ()), (folder, ("--quant", "q8_0"))]
    )
    assert distance(ours, theirs) < 1e-3


def join(tensors, whole, parts):
    for layer in range(4):
        names = [f"blk.{layer}.{part}.weight" for part in parts]
        if all(name in tensors for name in names):
            rows = [tensors.pop(name) for name in names]
            tensors[f"blk.{layer}.{whole}.weight"] = np.concatenate(rows, axis=-2)


def merged_projections(keys, tensors):
    join(tensors, "attn_qkv_gate", ["attn_qkv", "attn_gate"])
    join(tensors, "ssm_beta_alpha", ["ssm_beta", "ssm_alpha"])
    join(tensors, "attn_qkv", ["attn_q", "attn_k", "attn_v"])
    join(tensors, "ffn_gate_up_exps", ["ffn_gate_exps", "ffn_up_exps"])


def drafting_block(keys, tensors):
    block = f"blk.{keys['block_count']}"
    keys["block_count"] += 1
    keys["nextn_predict_layers"] = 1
    for name in ("attn_qkv", "nextn.eh_proj"):
        tensors[f"{block}.{name}.weight"] = np.ones((2, 32))


def whole_kv_projection(keys, tensors):
    for size in ("key", "value"):
        keys[f"attention.{size}_length"] = keys.pop(f"attention.{size}_length_mla")
    for layer in range(keys["block_count"]):
        k, v = (tensors.pop(f"blk.{layer}.attn_{part}_b.weight") for part in "kv")
        by_head = np.concatenate([k.swapaxes(1, 2), v], axis=1)
        tensors[f"blk.{layer}.attn_kv_b.weight"] = by_head.reshape(-1, v.shape[2])


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("qwen3_5_moe", merged_projections),
        ("gemma4_moe", merged_projections),
        ("qwen3_5", drafting_block),
        ("glm4_moe", drafting_block),
        ("deepseek_v2", whole_kv_projection),
    ],
)
def test_other_forms_that_converters_write(wick, exported, tmp_path, name, change):
    folder, file = exported(name)
    check_parity(wick, rewrite(file, tmp_path / "other.gguf", change), folder, count=4)


@pytest.mark.parametrize(
    ("name", "key", "value", "cause"),
    [
        ("qwen3_5", "ssm.group_count", 4, "does not divide the 6 heads"),
        ("qwen3_5", "nextn_predict_layers", 3, "must be an integer from 0 to 2"),
        ("gemma4_e2b", "attention.shared_kv_layers", 3, "without keys of its kind"),
        ("lfm2", "attention.head_count_kv", [0, 2], "has 2 entries for 3 layers"),
        ("lfm2", "attention.sliding_window", 8, "is not supported"),
        ("deepseek_v3", "attention.temperature_scale", 0.5, "is not supported"),
        ("deepseek_v3", "expert_gating_func", 4, "must be an integer from 1 to 2"),
        ("glm_moe_dsa", "attention.indexer.types", [False] * 3, "first layer without an indexer"),
    ],
)
def test_faulty_key(wick, exported, tmp_path, name, key, value, cause):
    file = tmp_path / "faulty.gguf"
    rewrite(exported(name)[1], file, lambda keys, _: keys.update({key: value}))
    message = wick.error("generate", "-m", file, "--prompt-ids", "1,2")
    assert key in message and cause in message


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("qwen3_5", {"linear_key_head_dim": 16}, "keys and values differ in size"),
        ("qwen4", {}, "Qwen4 cannot be written"),
        ("gpt_oss", {}, "swiglu_limit"),
        ("nemotron_h_moe", {"hybrid_override_pattern": "ME*-"}, "both MLPs and experts"),
        ("lfm2", {"conv_bias": True}, "biases in the convolutions"),
        ("deepseek_v3", {"rope_scaling": YARN}, "mscale"),
    ],
)
def test_what_gguf_cannot_express(wick, tmp_path, name, changes, cause):
    folder = write_model(tmp_path / "model", {**ARCHITECTURES[name], **changes})
    message = wick.error("quantize", "-m", folder, "--type", "f16", "-o", tmp_path / "model.gguf")
    assert cause in message and "--quant" in message
