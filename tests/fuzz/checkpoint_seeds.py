"""Seeds for the readers of quantized checkpoints: a config that lists its tensors, and bytes."""

import json

# Finite and positive in every dtype.
FILLING = bytes([0x21, 0x3B, 0x13, 0x3A, 0x05])
GROUPS = [1, 0] * 32


def seed(config, **tensors):
    """Each tensor is its dtype, its shape and any values, by the ending of its name."""
    keys = "dtype", "shape", "values"
    entries = {f"a.up_proj.{name}": dict(zip(keys, t, strict=False)) for name, t in tensors.items()}
    return json.dumps({**config, "tensors": entries}).encode() + b"\0" + FILLING


def method(name, **settings):
    return {"quantization_config": {"quant_method": name, **settings}}


def compressed(**weights):
    groups = {"0": {"targets": ["re:.*proj$"], "weights": weights}}
    return method("compressed-tensors", config_groups=groups, ignore=["lm_*"])


def checkpoint_seeds():
    fp8 = {"weight": ("f8_e4m3", [3, 160])}
    yield seed(method("fp8", weight_block_size=[2, 128]), **fp8, weight_scale_inv=("f32", [2, 2]))
    yield seed(method("fp8", weight_block_size=[2, 48]), **fp8, weight_scale_inv=("u8", [2, 4]))
    yield seed(method("modelopt", quant_algo="FP8"), **fp8, weight_scale=("f32", []))
    fp4 = ("u8", [2, 2, 32])
    nvfp4 = {"weight_scale": ("f8_e4m3", [2, 2, 4])}
    layers = {"a": {"quant_algo": "NVFP4"}}
    mixed = method("modelopt", quant_algo="MIXED_PRECISION", quantized_layers=layers)
    yield seed(mixed, weight=fp4, **nvfp4, weight_scale_2=("f32", [2]))
    floats = compressed(type="float", num_bits=4, group_size=16)
    yield seed(floats, weight_packed=fp4, **nvfp4, weight_global_scale=("f32", [2]))
    yield seed(compressed(strategy="channel"), weight=("u8", [2, 40]), weight_scale=("f16", [2, 1]))
    yield seed(
        compressed(num_bits=4, group_size=32, strategy="group", symmetric=False),
        weight_packed=("i32", [9, 8]),
        weight_shape=("i64", [2], [9, 64]),
        weight_scale=("bf16", [9, 2]),
        weight_zero_point=("i32", [2, 2]),
        weight_g_idx=("i32", [64], GROUPS),
    )
    groups = {"scales": ("f16", [2, 8]), "qzeros": ("i32", [2, 1])}
    yield seed(method("awq", group_size=32), qweight=("i32", [64, 1]), **groups)
    gptq = method("gptq", bits=8, group_size=32, dynamic={"+:.*up": {"bits": 4}})
    yield seed(gptq, qweight=("i32", [8, 8]), **groups, g_idx=("i32", [64], GROUPS))
    affine = {"scales": ("f16", [2, 2]), "biases": ("f16", [2, 2])}
    yield seed({"quantization": {"bits": 8, "group_size": 32}}, weight=("i32", [2, 16]), **affine)
    stacked = {
        "switch_mlp.fc1.weight": ("i32", [2, 2, 4]),
        "switch_mlp.fc1.scales": ("u8", [2, 2, 1]),
    }
    yield seed({"quantization": {"mode": "mxfp4"}}, **stacked)
    halves = {"embed_q.weight": ("f16", [2, 4, 3]), "unembed_out.weight": ("f16", [2, 5, 4])}
    yield seed({"quantization": {"mode": "nvfp4"}}, **halves)
    yield seed(method("mxfp4"), b_blocks=("u8", [2, 2, 1, 16]), b_scales=("u8", [2, 2, 1]))
    yield seed({}, weight=("nvfp4", [2, 2, 256]), scale=("f32", [2]))
