"""In f16 on a GPU, embeddings stay finite and close to PyTorch's in f32, outliers notwithstanding.

WICK_TEST_DEVICE names another device to hold to the same bounds, such as cpu or cuda:1.
WICK_TEST_MINILM names a folder with all-MiniLM-L6-v2, which is otherwise downloaded.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from conftest import HAS_GPU
from encoders import embed, encode, forward, least_cosine, pooled, random_texts, write_encoder
from huggingface_hub import snapshot_download
from transformers import AutoModel

DEVICE = os.environ.get("WICK_TEST_DEVICE", "cuda")
pytestmark = pytest.mark.skipif(DEVICE != "cpu" and not HAS_GPU, reason="no NVIDIA GPU")

ARCHITECTURES = {"native": {}, "75": {"WICK_CUDA_ARCH": "75"}}
SIZES = {"hidden_size": 256, "intermediate_size": 512}
# The family, its head and its pooling.
CASES = [
    ("bert", "", "mean"),
    ("bert", "ForMaskedLM", "splade"),
    ("roberta", "", "cls"),
    ("xlm-roberta", "", "mean"),
    ("distilbert", "", "mean"),
    ("mpnet", "", "mean"),
    ("modernbert", "", "cls"),
    ("qwen3", "", "last-token"),
]
# With the limit below, the first batch runs eagerly, and the last is padded and replayed.
TEXTS = random_texts([1, 7, 290, 0, 33, 33, 150, 280, 270, 2, 19])
FLAGS = ("--dtype", "f16", "--max-batch-tokens", 1000)


def plant_outliers(model):
    """As in trained models, each MLP adds hundreds or thousands to two channels, whose squares
    overflow f16. The norms that follow tame those, and bring the other channels back up."""
    channels = [5, 77]
    for name, module in model.named_modules():
        if "attention" in name:
            continue
        if name.endswith(("output.dense", "lin2", "mlp.Wo", "down_proj")):
            module.weight[channels] *= 200
            if module.bias is not None:
                module.bias[channels] = torch.tensor([3000.0, -3000.0])
        elif name.endswith(("output.LayerNorm", "output_layer_norm")):
            module.weight *= 150
            module.weight[channels] = 0.5
        elif name in ("final_norm", "norm"):
            module.weight[channels] /= 100


def on_each_architecture(wick, folder, texts, *flags):
    return {
        name: embed(wick, folder, texts, *FLAGS, *flags, device=DEVICE, env=environment)
        for name, environment in ARCHITECTURES.items()
    }


@pytest.fixture(scope="module")
def runs(wick, tmp_path_factory):
    """They all start at once, since they spend most of their time compiling kernels."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        started = {}
        for family, head, pooling in CASES:
            folder = tmp_path_factory.mktemp(family)
            model = write_encoder(folder, family, head, SIZES, plant_outliers)
            actual = pool.submit(on_each_architecture, wick, folder, TEXTS, "--pooling", pooling)
            started[family, head, pooling] = actual, pooled(model, folder, TEXTS, pooling)
        yield started


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_outliers_leave_f16_accurate(runs, case, architecture):
    actual, expected = runs[case]
    assert least_cosine(actual.result()[architecture], expected) >= 0.999


def test_minilm_is_accurate_in_f16(wick):
    try:
        folder = Path(
            os.environ.get("WICK_TEST_MINILM")
            or snapshot_download(
                "sentence-transformers/all-MiniLM-L6-v2",
                allow_patterns=["*.json", "model.safetensors"],
            )
        )
    except OSError as error:
        pytest.skip(f"all-MiniLM-L6-v2 cannot be downloaded: {error}")
    sentences = ["The quick brown fox jumps.", "Où est la bibliothèque ?", "1, 2, 3, 5, 8, 13!"]
    texts = [" ".join(sentences[i % 3 :] * count) for i, count in enumerate([40, 1, 3, 9, 60] * 2)]
    texts += [*sentences, ""]
    model = AutoModel.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    expected = torch.stack([forward(model, encode(folder, t, limit=256)).mean(0) for t in texts])
    for actual in on_each_architecture(wick, folder, texts).values():
        assert least_cosine(actual, expected) >= 0.999
