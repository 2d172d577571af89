"""GGUF files as llama.cpp's converter lays them out, written and read by the gguf package."""

import functools
import re
import tempfile
from pathlib import Path

import families
import gguf
import numpy as np
import torch
from decoders import distance, generate, load, logprobs, long_rope, random_prompt, write_model
from safetensors.torch import load_file

TOLERANCE = 1e-3
F32 = ("--device", "cpu", "--dtype", "f32")

ARCHITECTURES = {
    "mistral": "llama",
    "mixtral": "llama",
    "qwen3_moe": "qwen3moe",
    "gemma3_text": "gemma3",
}

GROUPED = {"num_key_value_heads": 2, "head_dim": 24, "rms_norm_eps": 0.01}
STRETCHED = {"original_max_position_embeddings": 32, "factor": 128.0}
LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **STRETCHED}
GEMMA = {**GROUPED, "query_pre_attn_scalar": 24, "sliding_window": 19, "tie_word_embeddings": True}
PHI = {"model_type": "phi3", "num_key_value_heads": 2, "pad_token_id": 0, "eos_token_id": 2}


# Changes to decoders.SMALL, which cover all that each architecture has keys or tensors for.
MODELS = {
    "llama": {**GROUPED, "attention_bias": True, "mlp_bias": True, "rope_theta": 500.0},
    "llama3": {"rope_scaling": LLAMA3, "tie_word_embeddings": True},
    "mistral": {"model_type": "mistral", **GROUPED, "sliding_window": None},
    "mixtral": {"model_type": "mixtral", **GROUPED, "num_local_experts": 4},
    "qwen2": {"model_type": "qwen2", "rope_scaling": {"rope_type": "yarn", **STRETCHED}},
    "qwen3": {"model_type": "qwen3", **GROUPED, "tie_word_embeddings": True},
    "qwen3moe": {
        "model_type": "qwen3_moe",
        **GROUPED,
        "num_experts": 6,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 32,
        "norm_topk_prob": True,
    },
    "gemma2": {
        "model_type": "gemma2",
        **GEMMA,
        "attn_logit_softcapping": 3.0,
        "final_logit_softcapping": 4.0,
    },
    "gemma3": {
        "model_type": "gemma3_text",
        **GEMMA,
        "num_hidden_layers": 7,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    "phi3": {**PHI, **long_rope(16, 32, share=1.0)},
    "phi4_mini": {**PHI, **long_rope(16, 32), "tie_word_embeddings": True},
    "gpt2": {"model_type": "gpt2", "n_inner": 96},
}


# The families beyond Llama's layer, as far as GGUF expresses them.
IN_GGUF = {
    name: config for name, config in families.ARCHITECTURES.items() if not name.startswith("qwen4")
}
IN_GGUF["gpt_oss"] = {**IN_GGUF["gpt_oss"], "swiglu_limit": 7.0}

SCRATCH = tempfile.TemporaryDirectory()


@functools.cache
def model_folder(name):
    """One of MODELS, not to be changed. Its weights are f16, so that exporting loses nothing."""
    return write_model(Path(SCRATCH.name) / name, MODELS[name], torch.float16)


def architecture(config):
    return ARCHITECTURES.get(config.model_type, config.model_type)


def add_rope(writer, model):
    """Returns the tensors that go with the keys."""
    config, rotary = model.config, model.model.rotary_emb
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    kind = rope["rope_type"]
    writer.add_rope_freq_base(rope["rope_theta"])
    if config.model_type == "phi3":
        writer.add_rope_dimension_count(2 * len(rotary.inv_freq))
    if kind in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(kind))
        writer.add_rope_scaling_factor(rope["factor"])
    if kind in ("yarn", "longrope"):
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    if kind == "longrope":
        writer.add_rope_scaling_attn_factors(rotary.attention_scaling)
        return {
            f"rope_factors_{n}.weight": np.float32(rope[f"{n}_factor"]) for n in ("short", "long")
        }
    if kind == "llama3":
        scaled = rotary.inv_freq.numpy()
        plain = rope["rope_theta"] ** -(np.arange(len(scaled)) / len(scaled))
        return {"rope_freqs.weight": np.float32(plain / scaled)}
    return {}


def add_config(writer, config):
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(getattr(config, "n_inner", None) or config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    if config.model_type == "gpt2":
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
        return
    for key, add in [
        ("num_key_value_heads", writer.add_head_count_kv),
        ("head_dim", writer.add_key_length),
        ("head_dim", writer.add_value_length),
        ("rms_norm_eps", writer.add_layer_norm_rms_eps),
        ("sliding_window", writer.add_sliding_window),
        ("attn_logit_softcapping", writer.add_attn_logit_softcapping),
        ("final_logit_softcapping", writer.add_final_logit_softcapping),
        ("num_local_experts", writer.add_expert_count),
        ("num_experts_per_tok", writer.add_expert_used_count),
        ("moe_intermediate_size", writer.add_expert_feed_forward_length),
    ]:
        if getattr(config, key, None):
            add(getattr(config, key))


def interleave(weight, heads):
    """Puts the rows i and i + half of each head side by side."""
    halves = np.split(np.arange(len(weight)).reshape(heads, -1), 2, axis=1)
    return weight[np.stack(halves, axis=-1).ravel()]


def convert_tensors(folder, config):
    name = architecture(config)
    number = next(key for key, value in gguf.MODEL_ARCH_NAMES.items() if value == name)
    names = gguf.get_tensor_name_map(number, config.num_hidden_layers)
    tensors = {}
    for path, tensor in load_file(folder / "model.safetensors").items():
        weight = tensor.float().numpy()
        if name == "llama" and ".q_proj." in path:
            weight = interleave(weight, config.num_attention_heads)
        if name == "llama" and ".k_proj." in path:
            weight = interleave(weight, config.num_key_value_heads)
        if name.startswith("gemma") and path.endswith("norm.weight"):
            weight = weight + 1
        if name == "gpt2" and ".c_" in path:
            weight = weight.T
        if expert := re.search(r"\.experts(\.(\d+))\.", path):
            path = path[: expert.start(1)] + path[expert.end(1) :]
            stack = np.zeros((config.num_local_experts, *weight.shape), np.float32)
            stack = tensors.setdefault(names.get_name(path, (".weight",)), stack)
            stack[int(expert[2])] = weight
        else:
            tensors[names.get_name(path, (".weight", ".bias"))] = weight
    return tensors


def write_gguf(folder, path, edit=None, types=None, **options):
    """Converts the model in `folder`, and returns the file or its first part.

    `edit(writer, tensors)` may change the result, and `types(name)` gives a matrix's type.
    """
    model = load(folder)
    writer = gguf.GGUFWriter(path, architecture(model.config), **options)
    add_config(writer, model.config)
    tensors = convert_tensors(folder, model.config)
    if model.config.model_type != "gpt2":
        tensors |= add_rope(writer, model)
    if edit:
        edit(writer, tensors)
    for name, weight in tensors.items():
        kind = gguf.GGMLQuantizationType[types(name) if types and weight.ndim > 1 else "F32"]
        writer.add_tensor(name, gguf.quantize(np.ascontiguousarray(weight), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)[0]


def read_gguf(path):
    """Each key's types and value, and each tensor in f32."""
    reader = gguf.GGUFReader(path)
    keys = {
        name: (field.types, field.contents())
        for name, field in reader.fields.items()
        if not name.startswith("GGUF.")
    }
    return keys, {t.name: gguf.dequantize(t.data, t.tensor_type) for t in reader.tensors}


def setting(key, value):
    """An edit for write_gguf."""
    kind = {str: "string", int: "uint32", float: "float32", bool: "bool", list: "array"}[
        type(value)
    ]
    return lambda writer, _: getattr(writer, f"add_{kind}")(key, value)


def check_parity(wick, file, folder, length=70, count=24):
    """wick runs `file` as transformers runs `folder`."""
    prompt = random_prompt(length)
    reply = generate(wick, file, prompt, *F32, count=count)
    assert distance(reply["logprobs"], logprobs(load(folder), prompt, reply["tokens"])) < TOLERANCE
