"""Each function has a real tool quantize the model in `source` to `folder`.

It returns the matrices that the same tool's library reads from there, by their paths.
"""

import json
import os
import shutil

import torch
from decoders import change_config, load
from safetensors.torch import load_file, save_file

# It takes half of the cores, and does not start with fewer than two workers.
os.environ.setdefault("GPTQMODEL_CPU_WORKERS", "2")


def with_tokenizer(source, folder):
    for file in source.glob("*token*.json"):
        shutil.copy(file, folder)


def projections(model):
    """Of the layers, by their names."""
    linears = {n: m for n, m in model.named_modules() if isinstance(m, torch.nn.Linear)}
    return {name: module for name, module in linears.items() if name != "lm_head"}


def companions(tensors, module):
    return {
        k.removeprefix(f"{module}."): v for k, v in tensors.items() if k.startswith(module + ".")
    }


def tile_extremes(weight, args):
    """What llm-compressor's default observer finds."""
    rows, columns = weight.shape
    tile = {"tensor": (rows, columns), "channel": (1, columns), "block": args.block_structure}
    height, width = tile.get(args.strategy, (1, args.group_size))
    padded = torch.nn.functional.pad(weight, (0, -columns % width, 0, -rows % height))
    tiles = padded.unflatten(1, (-1, width)).unflatten(0, (-1, height))
    return tiles.amin((1, 3)), tiles.amax((1, 3))


@torch.no_grad()
def compressed_tensors(source, folder, preset, dtype=torch.bfloat16, **changes):
    from compressed_tensors import quantization
    from compressed_tensors.compressors import BaseCompressor, ModelCompressor
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    scheme = quantization.preset_name_to_scheme(preset, ["Linear"])
    scheme.weights = scheme.weights.model_copy(update=changes)
    model = load(source, dtype)
    config = quantization.QuantizationConfig(config_groups={"group_0": scheme}, ignore=["lm_head"])
    quantization.apply_quantization_config(model, config)
    modules = projections(model)
    for module in modules.values():
        low, high = tile_extremes(module.weight, scheme.weights)
        overall = getattr(module, "weight_global_scale", None)
        if overall is not None:
            overall.copy_(generate_gparam(low.min(), high.max()))
        scale, zero_point = calculate_qparams(low, high, scheme.weights, overall)
        module.weight_scale.copy_(scale.view(module.weight_scale.shape))
        module.weight_zero_point.copy_(zero_point.view(module.weight_scale.shape))
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)
    with_tokenizer(source, folder)

    stored = load_file(folder / "model.safetensors")
    name = json.loads((folder / "config.json").read_text())["quantization_config"]["format"]
    reader = BaseCompressor.get_value_from_registry(name)
    return {
        f"{name}.weight": reader.decompress(companions(stored, name), scheme)["weight"]
        for name in modules
    }


@torch.no_grad()
def modelopt(source, folder, preset):
    import modelopt.torch.quantization as mtq
    from modelopt.torch.export import export_hf_checkpoint
    from modelopt.torch.quantization.qtensor import FP8QTensor, MXFP4QTensor, NVFP4QTensor

    model = load(source, torch.bfloat16)
    model.config.architectures = [type(model).__name__]
    shapes = {name: module.weight.shape for name, module in projections(model).items()}
    mtq.quantize(model, getattr(mtq, preset), lambda model: model(torch.arange(32)[None]))
    export_hf_checkpoint(model, export_dir=folder)
    with_tokenizer(source, folder)

    def dequantized(parts, shape):
        codes, scale = parts["weight"], parts["weight_scale"]
        if "weight_scale_2" in parts:
            scales = {"scale": scale, "double_scale": parts["weight_scale_2"]}
            return NVFP4QTensor(shape, torch.float32, codes).dequantize(
                block_sizes={-1: 16}, **scales
            )
        if codes.dtype == torch.uint8:
            return MXFP4QTensor(shape, torch.float32, codes).dequantize(
                scale=scale.view(-1, 1), block_sizes={-1: 32}
            )
        blocks = {"block_sizes": {-1: 128, -2: 128}} if scale.dim() > 2 else {}
        scale = scale.flatten(2).flatten(1) if blocks else scale.view(-1, 1)
        return FP8QTensor(shape, torch.float32, codes).dequantize(scale=scale, **blocks)

    stored = load_file(folder / "model.safetensors")
    return {f"{n}.weight": dequantized(companions(stored, n), shape) for n, shape in shapes.items()}


@torch.no_grad()
def autoawq(source, folder, group):
    """Its rounding and packing, without the search for scales."""
    from types import SimpleNamespace

    from awq.modules.linear.gemm import WQLinear_GEMM
    from awq.quantize.quantizer import AwqQuantizer
    from awq.utils.packing_utils import dequantize_gemm

    model, expected = load(source, torch.float16), {}
    settings = SimpleNamespace(group_size=group, w_bit=4, zero_point=True)
    for name, module in projections(model).items():
        module.weight.data, scales, zeros = AwqQuantizer.pseudo_quantize_tensor(
            settings, module.weight
        )
        packed = WQLinear_GEMM.from_linear(
            module, 4, group, scales=scales.T.contiguous(), zeros=zeros.T.contiguous()
        )
        model.set_submodule(name, packed)
        values = dequantize_gemm(packed.qweight, packed.qzeros, packed.scales.float(), 4, group)
        expected[f"{name}.weight"] = values.T
    model.save_pretrained(folder)
    config = {"quant_method": "awq", "bits": 4, "group_size": group, "version": "gemm"}
    change_config(folder, {"quantization_config": config})
    with_tokenizer(source, folder)
    return expected


def gptqmodel(source, folder, **settings):
    from gptqmodel import BACKEND, GPTQModel, QuantizeConfig

    config = QuantizeConfig(device="cpu", offload_to_disk=False, **settings)
    model = GPTQModel.load(str(source), config, dtype=torch.float16)
    generator = torch.Generator().manual_seed(0)
    texts = torch.randint(3, 250, (4, 1, 128), generator=generator)
    model.quantize([{"input_ids": ids, "attention_mask": torch.ones_like(ids)} for ids in texts])
    model.save(str(folder))
    loaded = GPTQModel.load(str(folder), device="cpu", backend=BACKEND.TORCH, dtype=torch.float16)
    return {
        f"{name}.weight": module.dequantize_weight().T
        for name, module in loaded.model.named_modules()
        if hasattr(module, "qweight")
    }


def mlx(source, folder, **settings):
    import mlx.core as mx
    import numpy as np
    from mlx_lm.convert import convert
    from mlx_lm.utils import load_model

    convert(str(source), str(folder), quantize=True, **settings)
    expected = {}
    for name, module in load_model(folder)[0].named_modules():
        if "scales" not in module:
            continue
        is_affine = module.mode == "affine"
        floats = [module[part].astype(mx.float32) for part in ("scales", "biases") if is_affine]
        values = mx.dequantize(
            module.weight,
            *(floats or [module.scales]),
            group_size=module.group_size,
            bits=module.bits,
            mode=module.mode,
            dtype=mx.float32,
        )
        expected[f"{name}.weight"] = torch.from_numpy(np.array(values))
    return expected


def write_floats(source, folder, matrices):
    """The model in `source`, with other matrices."""
    shutil.copytree(source, folder)
    tensors = load_file(source / "model.safetensors")
    tensors = {k: matrices.get(k, v).float().contiguous() for k, v in tensors.items()}
    (folder / "model.safetensors").unlink()
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return folder
