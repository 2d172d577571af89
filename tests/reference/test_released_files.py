"""The files that each release wrote still open, and give what they gave then."""

import json

import pytest
import wick
from wick import nn
from wick_binary import Wick


@pytest.fixture
def releases(test_data):
    folders = sorted(path.parent for path in test_data.glob("released/*/expected.json"))
    assert folders
    return [(folder, json.loads((folder / "expected.json").read_text())) for folder in folders]


@pytest.mark.parametrize(
    ("name", "dtype", "make_optimizer"),
    [
        ("adamw-bf16", wick.bfloat16, lambda x: wick.optim.AdamW(x, lr=0.01)),
        ("sgd-f32", wick.float32, lambda x: wick.optim.SGD(x, lr=0.01, momentum=0.9)),
    ],
)
def test_a_checkpoint_takes_the_same_next_step(releases, name, dtype, make_optimizer):
    for folder, expected in releases:
        model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).to(dtype)
        optimizer = make_optimizer(model.parameters())
        assert wick.load_checkpoint(folder / f"{name}.safetensors", model, optimizer).step == 3
        model(wick.ones(3, 4, dtype=dtype)).float().pow(2).sum().backward()
        optimizer.step()
        for parameter, values in zip(model.parameters(), expected[name], strict=True):
            assert parameter.flatten().tolist() == pytest.approx(values, abs=1e-6)


def test_a_gguf_file_gives_the_same_tokens(releases):
    for folder, expected in releases:
        (path,) = folder.glob("*.gguf")
        flags = "-p", "Hello there", "-n", 6, "--temperature", 0, "--device", "cpu"
        # As they were recorded: another order of summing rounds a few activations the other way.
        reply = Wick().json("generate", "-m", path, *flags, env={"WICK_CPU_ISA": "avx2"})
        assert reply["prompt_tokens"] == expected["gguf"]["prompt_tokens"]
        assert reply["tokens"] == expected["gguf"]["tokens"]
        assert reply["logprobs"] == pytest.approx(expected["gguf"]["logprobs"], abs=1e-3)
