"""Files go from the safetensors package through wick and back."""

import subprocess

import pytest
import torch
from huggingface_hub import save_torch_state_dict
from safetensors import safe_open
from safetensors.torch import load_file, save_file

FLOATS = [torch.float32, torch.float16, torch.bfloat16]
DTYPES = [*FLOATS, torch.float8_e4m3fn, torch.int64, torch.int32, torch.uint8, torch.bool]


@pytest.fixture
def tensors():
    generator = torch.Generator().manual_seed(0)
    return {
        f'{dtype} "é" {shape}': (torch.rand(shape, generator=generator) * 200).to(dtype)
        for dtype in DTYPES
        for shape in [(), (3,), (0, 2), (5, 1, 7)]
    }


def check_round_trip(wick, source, tensors):
    target = source.with_name("resaved.safetensors")
    subprocess.run([wick.binary.with_name("resave_safetensors"), source, target], check=True)
    converted = {f"{name}.f32": tensor.float() for name, tensor in tensors.items()}
    torch.testing.assert_close(load_file(target), tensors | converted, rtol=0, atol=0)
    with safe_open(target, "pt") as file:
        assert file.metadata() == {"format": "pt"}


def test_one_file(wick, tensors, tmp_path):
    save_file(tensors, tmp_path / "model.safetensors", metadata={"note": "ünïcode"})
    check_round_trip(wick, tmp_path / "model.safetensors", tensors)


def test_shards(wick, tensors, tmp_path):
    tensors = {name: tensor for name, tensor in tensors.items() if tensor.numel() > 0}
    save_torch_state_dict(tensors, tmp_path, max_shard_size=300)
    check_round_trip(wick, tmp_path / "model.safetensors.index.json", tensors)
