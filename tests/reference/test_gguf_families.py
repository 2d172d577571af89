"""Hybrids, mixtures and latent attention go into GGUF and come back."""

import re

import gguf
import numpy as np
import peft
import pytest
import torch
from decoders import (
    change_config,
    change_weights,
    distance,
    generate,
    load,
    random_prompt,
    write_model,
)
from families import ARCHITECTURES, YARN
from gguf_files import F32, IN_GGUF, check_parity, read_gguf
from safetensors.numpy import load_file
from text_models import quantize, tensor_types


def write(output, architecture, keys, tensors):
    writer = gguf.GGUFWriter(output, architecture)
    for key, value in keys.items():
        wide = gguf.GGUFValueType.UINT64 if key.endswith("multipliers") else None
        writer.add_key_value(
            f"{architecture}.{key}", value, gguf.GGUFValueType.get_type(value), wide
        )
    for key, tensor in tensors.items():
        writer.add_tensor(key, np.ascontiguousarray(tensor, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return output


def rewrite(source, output, change):
    """`change` takes the keys, without the architecture's name, and the tensors."""
    keys, tensors = read_gguf(source)
    name = keys["general.architecture"][1]
    prefix = f"{name}."
    own = {key.removeprefix(prefix): keys[key][1] for key in keys if key.startswith(prefix)}
    change(own, tensors)
    return write(output, name, own, tensors)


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


def check_equals_quant(wick, file, folder):
    ours, theirs = (
        generate(wick, model, random_prompt(9), *F32, *flags, count=2)["logprobs"]
        for model, flags in [(file, ()), (folder, ("--quant", "q8_0"))]
    )
    assert distance(ours, theirs) < 1e-3


@pytest.mark.parametrize("name", IN_GGUF)
def test_quantizing_the_file_equals_quantizing_on_loading(wick, exported, tmp_path, name):
    folder, file = exported(name)
    blocks = quantize(wick, file, "q8_0", tmp_path / "q8_0.gguf")
    assert "q8_0" in tensor_types(blocks).values()
    check_equals_quant(wick, blocks, folder)


def test_mxfp4_experts_stay_as_they_are(wick, tmp_path):
    folder = write_model(tmp_path / "model", IN_GGUF["gpt_oss"], torch.float16)

    def as_published(tensors):
        for name in [name for name in tensors if name.endswith("_proj")]:
            experts, inputs, outputs = tensors.pop(name).shape
            shape = experts, outputs, inputs // 32
            tensors[f"{name}_blocks"] = torch.randint(256, (*shape, 16), dtype=torch.uint8)
            tensors[f"{name}_scales"] = torch.randint(120, 124, shape, dtype=torch.uint8)
        return tensors

    change_weights(folder, as_published)
    change_config(folder, {"quantization_config": {"quant_method": "mxfp4"}})
    file = quantize(wick, folder, "q8_0", tmp_path / "model.gguf")
    types = tensor_types(file)
    assert {types[name] for name in types if name.endswith("_exps.weight")} == {"mxfp4"}
    check_equals_quant(wick, file, folder)


def test_an_adapter_does_not_fit_reordered_heads(wick, exported, tmp_path):
    folder, file = exported("qwen3_5")
    settings = peft.LoraConfig(target_modules=["in_proj_z"])
    peft.get_peft_model(load(folder), settings).save_pretrained(tmp_path)
    flags = "--adapter", tmp_path, "--prompt-ids", "1,2"
    assert "in_proj_z" in wick.error("generate", "-m", file, *flags)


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


# For the tensors that the gguf package does not know.
QWEN4_NAMES = {
    r"^model.layers": "blk",
    r"^model.hyper_connection_mixer.(hc_|input_mix_weight_)": "output_hc_",
    r"attn_hyper_connection.(hc_|input_mix_weight_|block_)": "hc_attn_",
    r"mlp_hyper_connection.(hc_|input_mix_weight_|block_)": "hc_ffn_",
    r"inject_weight": "inject",
    r"self_attn.indexer": "indexer",
    r"_layernorm": "_norm",
    r"linear_attn.dt_bias": "ssm_dt.bias",
    r"mlp.experts.(\w+)_proj": r"ffn_\1_exps",
    r"ple\.(\w+?)(_proj)?\.": r"ple_\1.",
}
QWEN4_KEYS = {
    "block_count": 3,
    "context_length": 4096,
    "embedding_length": 64,
    "attention.head_count": 4,
    "attention.head_count_kv": 2,
    "attention.key_length": 64,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "attention.indexer.head_count": 16,
    "attention.indexer.key_length": 32,
    "attention.indexer.top_k": 72,
    "attention.compress_ratios": [0, 4, 0],
    "full_attention_interval": 2,
    "rope.dimension_count": 16,
    "expert_count": 12,
    "expert_used_count": 3,
    "expert_feed_forward_length": 32,
    "expert_shared_feed_forward_length": 64,
    "ssm.conv_kernel": 4,
    "ssm.state_size": 32,
    "ssm.group_count": 6,
    "ssm.time_step_rank": 6,
    "ssm.inner_size": 192,
    "hyper_connection.count": 3,
    "hyper_connection.low_rank": 32,
    "embedding_length_per_layer_input": 16,
    "ple.layers": [0],
    "ple.ngram_size": 3,
    "ple.heads_per_ngram": 2,
    "ple.conv_kernel": 4,
    "ple.eos_token_id": 7,
}


def convert_qwen4(folder, output):
    stored = load_file(folder / "model.safetensors")
    take = lambda ending: [stored.pop(name) for name in sorted(stored) if ending in name]  # noqa: E731
    keys = QWEN4_KEYS | {
        "ple.layer_multipliers": take("layer_multipliers")[0].tolist(),
        "ple.head_offsets": take("heads_offsets")[0].tolist(),
        "ple.head_vocab_sizes": take("heads_vocab_sizes")[0].tolist(),
    }
    q, k = np.split(*take("index_qk_proj"), [-32])
    tensors = {
        "per_layer_token_embd.weight": np.concatenate(take(".shard_")),
        "blk.1.indexer.q_proj.weight": q,
        "blk.1.indexer.k_proj.weight": k,
    }
    for first in [name for name in stored if ".experts.0." in name]:
        experts = [stored.pop(first.replace("experts.0", f"experts.{i}")) for i in range(12)]
        stored[first.replace("experts.0", "experts")] = np.stack(experts)
    known = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN35MOE, 3)
    for path, tensor in stored.items():
        name = path
        for pattern, replacement in QWEN4_NAMES.items():
            name = re.sub(pattern, replacement, name)
        name = known.get_name(path, [".weight"]) or name
        offset = "norm" in name and "ssm_norm" not in name
        tensors[name] = -np.exp(tensor) if name.endswith("ssm_a") else tensor.squeeze() + offset
    return write(output, "qwen4exp", keys, tensors)


def test_qwen4_is_read(wick, tmp_path):
    """With a key head for each value head, so that their order is the same in GGUF."""
    own = {"ple_layer_ids": [1], "output_gate_type": "sigmoid", "linear_num_key_heads": 6}
    folder = write_model(tmp_path / "model", ARCHITECTURES["qwen4_moe"] | own)
    file = convert_qwen4(folder, tmp_path / "model.gguf")
    check_parity(wick, file, folder, length=140, count=4)
    check_equals_quant(wick, quantize(wick, file, "q8_0", tmp_path / "q8_0.gguf"), folder)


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
