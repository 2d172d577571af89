"""Checkpoints of random codes and scales in each tool's layout, and the weights that they mean.

A layout takes a matrix's size, and gives its tensors, by their endings, and its values. These
follow the formats' definitions; tests/platforms/test_quantizers.py has the tools write the files.
"""

import shutil
from dataclasses import dataclass
from functools import partial

import torch
from decoders import change_config, change_weights
from safetensors.torch import load_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
E4M3 = torch.float8_e4m3fn


def words(codes, bits):
    """Packed along the rows, from the low bits up."""
    codes = torch.nn.functional.pad(codes, (0, -codes.shape[-1] % (32 // bits)))
    packed = codes if bits == 8 else codes[..., ::2] | codes[..., 1::2] << 4
    return packed.byte().flatten().view(torch.int32).view(*codes.shape[:-1], -1)


def nibbles(codes):
    return words(codes, 4).view(torch.uint8)


def random_scales(size, tile, spread, dtype=torch.float32):
    """For codes that deviate by `spread`. Also each weight's."""
    tiles = [-(-length // (step or length)) for length, step in zip(size, tile, strict=True)]
    scales = ((0.5 + torch.rand(tiles)) / spread / size[1] ** 0.5).to(dtype)
    return scales, of_weights(scales, size, tile)


def of_weights(tiles, size, tile):
    rows, columns = (torch.arange(n) // (step or n) for n, step in zip(size, tile, strict=True))
    return tiles.float()[rows][:, columns]


def fp8(size, tile, name="weight_scale", dtype=torch.float32):
    codes = (torch.randn(size) * 60).clamp(-448, 448).to(E4M3)
    scales, each = random_scales(size, tile, 60, dtype)
    tensors = {"weight": codes, name: scales.squeeze(), "input_scale": torch.ones(())}
    return tensors, codes.float() * each


def nvfp4(size, is_modelopt):
    codes, overall = torch.randint(16, size), (0.5 + torch.rand(1)) / 300 / size[1] ** 0.5
    scales = (50 + 100 * torch.rand(size[0], size[1] // 16)).to(E4M3)
    tensors = {"weight": nibbles(codes), "weight_scale_2": overall[0]}
    if not is_modelopt:
        tensors = {"weight_packed": nibbles(codes), "weight_global_scale": 1 / overall}
    return {**tensors, "weight_scale": scales}, E2M1[codes] * of_weights(
        scales, size, (1, 16)
    ) * overall


def mxfp4(size):
    codes, exponents = torch.randint(16, size), torch.randint(120, 123, (size[0], size[1] // 32))
    values = E2M1[codes] * 2 ** (of_weights(exponents, size, (1, 32)) - 127)
    return {"weight_packed": nibbles(codes), "weight_scale": exponents.byte()}, values


def integers(size, bits, group, dtype=torch.float16, symmetric=False, shuffled=False):
    """The codes, zero points, scales, each column's group, and the values."""
    codes = torch.randint(2**bits, size)
    scales, each = random_scales(size, (1, group), 2**bits / 2, dtype)
    zeros = torch.randint(2**bits, scales.shape)
    if symmetric:
        zeros[:] = 2**bits // 2
    order = torch.randperm(size[1]) if shuffled else torch.arange(size[1])
    values = (codes - of_weights(zeros, size, (1, group))[:, order]) * each[:, order]
    return codes, zeros, scales, (order // (group or size[1])).int(), values


def packed_integers(size, bits, **settings):
    codes, zeros, scales, groups, values = integers(size, bits, **settings)
    tensors = {"weight_packed": words(codes, bits), "weight_scale": scales}
    if not settings.get("symmetric"):
        tensors["weight_zero_point"] = words(zeros.T, bits).T
    if settings.get("shuffled"):
        tensors["weight_g_idx"] = groups
    return {**tensors, "weight_shape": torch.tensor(size)}, values


def signed_bytes(size):
    codes, _, scales, _, values = integers(size, 8, 0, torch.float32, symmetric=True)
    return {"weight": (codes - 128).to(torch.int8), "weight_scale": scales}, values


def awq(size, group):
    def interleaved(codes):
        return words(codes.T.unflatten(1, (-1, 8))[..., [0, 2, 4, 6, 1, 3, 5, 7]].flatten(1), 4)

    codes, zeros, scales, _, values = integers(size, 4, group)
    return {"qweight": interleaved(codes), "qzeros": interleaved(zeros), "scales": scales.T}, values


def gptq(size, bits, lowered=1, **settings):
    codes, zeros, scales, groups, values = integers(size, bits, **settings)
    stored = {"qweight": words(codes, bits).T, "qzeros": words((zeros.T - lowered) % 2**bits, bits)}
    return {**stored, "scales": scales.T, "g_idx": groups}, values


def mlx(size, bits, group):
    codes = torch.randint(2**bits, size)
    scales, each = random_scales(size, (1, group), -(2**bits) / 4, torch.bfloat16)
    biases = -scales * (2**bits / 2 + torch.randn(scales.shape)).bfloat16()
    tensors = {"weight": words(codes, bits).view(torch.uint32), "scales": scales, "biases": biases}
    return tensors, codes * each + of_weights(biases, size, (1, group))


def pack_experts(tensors):
    """Random MXFP4 experts, as gpt-oss is published; and the same values as floats."""
    packed, plain = dict(tensors), dict(tensors)
    for name in [name for name in tensors if name.endswith("_proj")]:
        experts, inputs, outputs = packed.pop(name).shape
        blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
        scales = torch.randint(121, 124, blocks.shape[:-1], dtype=torch.uint8)
        packed |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        plain[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).contiguous()
    return packed, plain


def method(name, **settings):
    return {"quantization_config": {"quant_method": name, **settings}}


def compressed(kind, bits, inputs=None, **weights):
    weights = {"type": kind, "num_bits": bits, **weights}
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    return method("compressed-tensors", config_groups={"group_0": group}, ignore=["lm_head"])


@dataclass
class Format:
    config: dict
    layout: partial
    # What wick keeps a matrix of 256 columns in, as its weights per block and a block's bytes.
    block: tuple[int, int]


FORMATS = {
    "fp8_block": Format(
        method("fp8", weight_block_size=[96, 128]),
        partial(fp8, tile=(96, 128), name="weight_scale_inv"),
        (128, 132),
    ),
    "fp8_tensor": Format(
        method("modelopt", quant_algo="FP8"), partial(fp8, tile=(0, 0)), (128, 132)
    ),
    "fp8_channel": Format(
        compressed("float", 8, {"type": "float", "num_bits": 8}, strategy="channel"),
        partial(fp8, tile=(1, 0), dtype=torch.bfloat16),
        (128, 132),
    ),
    "nvfp4_modelopt": Format(
        method("modelopt", quant_algo="NVFP4"), partial(nvfp4, is_modelopt=True), (256, 148)
    ),
    "nvfp4": Format(
        compressed("float", 4, group_size=16), partial(nvfp4, is_modelopt=False), (256, 148)
    ),
    "mxfp4": Format(compressed("float", 4, group_size=32), partial(mxfp4), (32, 17)),
    "w4a16": Format(
        compressed("int", 4, group_size=128),
        partial(packed_integers, bits=4, group=128, dtype=torch.bfloat16, symmetric=True),
        (128, 68),
    ),
    "w8a16_act_order": Format(
        compressed("int", 8, group_size=64, symmetric=False, actorder="group"),
        partial(packed_integers, bits=8, group=64, shuffled=True),
        (32, 36),
    ),
    "w8a8": Format(compressed("int", 8, strategy="channel"), partial(signed_bytes), (64, 72)),
    "awq": Format(method("awq", group_size=128), partial(awq, group=128), (128, 68)),
    "gptq_act_order": Format(
        method("gptq", bits=4, group_size=128, desc_act=True),
        partial(gptq, bits=4, group=128, shuffled=True),
        (128, 68),
    ),
    "gptq_v2": Format(
        method("gptq", bits=8, group_size=-1, checkpoint_format="gptq_v2"),
        partial(gptq, bits=8, group=0, lowered=0),
        (128, 132),
    ),
    "mlx": Format(
        {"quantization": {"bits": 4, "group_size": 64}}, partial(mlx, bits=4, group=64), (64, 40)
    ),
}


def write_quantized(source, folder, form):
    """Replaces the projections of a model. Returns it in that Format, and in floats."""
    torch.manual_seed(0)
    coded, floats = {}, {}
    for path, tensor in load_file(source / "model.safetensors").items():
        module = path.removesuffix("weight")
        if tensor.dim() == 2 and ("_proj" in path or ".experts." in path):
            parts, floats[path] = form.layout(tensor.shape)
            coded |= {module + name: part.contiguous() for name, part in parts.items()}
        else:
            coded[path] = floats[path] = tensor
    folders = [shutil.copytree(source, folder / name) for name in ("quantized", "floats")]
    for each, tensors in zip(folders, (coded, floats), strict=True):
        change_weights(each, lambda _, tensors=tensors: tensors)
    change_config(folders[0], form.config)
    return folders
