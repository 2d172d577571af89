"""On a GPU, wick is as close to the f32 result as PyTorch is, on every architecture's kernels.

WICK_TEST_DEVICE names another device to hold to the same bounds, such as cpu or cuda:1.
"""

import math
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from decoders import distance, generate, load, logprobs, random_prompt, write_model

DEVICE = os.environ.get("WICK_TEST_DEVICE", "cuda")
PEER_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HAS_GPU = Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi") is not None
pytestmark = pytest.mark.skipif(DEVICE != "cpu" and not HAS_GPU, reason="no NVIDIA GPU")

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
WIDTHS = {"hidden_size": 256, "intermediate_size": 344}
# A config and a prompt. The longer prompt takes two chunks.
MODELS = {
    "llama": (
        {
            **WIDTHS,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "attention_bias": True,
            "mlp_bias": True,
            "rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 1024},
        },
        random_prompt(2100),
    ),
    "mistral": (
        {
            **WIDTHS,
            "model_type": "mistral",
            "num_key_value_heads": 1,
            "head_dim": 64,
            "tie_word_embeddings": True,
            "sliding_window": 100,
            "layer_types": ["sliding_attention", "full_attention"],
        },
        random_prompt(300),
    ),
}
TARGETS = [("f32", "native")] + [(d, a) for d in ("f16", "bf16") for a in ("native", "75", "80")]
CASES = [(model, *target) for model in MODELS for target in TARGETS]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Each model, stored in each dtype, so that no error comes from rounding its weights."""
    return {
        (model, name): write_model(tmp_path_factory.mktemp(model), config, dtype)
        for model, (config, _) in MODELS.items()
        for name, dtype in DTYPES.items()
    }


@pytest.fixture(scope="module")
def replies(wick, folders):
    """All runs start at once, since they spend most of their time compiling kernels."""

    def run(model, dtype, architecture):
        env = {"WICK_CUDA_ARCH": "" if architecture == "native" else architecture}
        flags = ("--device", DEVICE, "--dtype", dtype)
        return generate(wick, folders[model, dtype], MODELS[model][1], *flags, count=100, env=env)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield {case: pool.submit(run, *case) for case in CASES}


def ulp(value, dtype):
    return torch.finfo(dtype).eps * 2 ** math.floor(math.log2(value))


@pytest.mark.parametrize(("model", "dtype", "architecture"), CASES)
def test_logprobs(folders, replies, model, dtype, architecture):
    reply = replies[model, dtype, architecture].result()
    folder, prompt = folders[model, dtype], MODELS[model][1]
    exact = logprobs(load(folder), prompt, reply["tokens"])
    bound = 1e-3
    if dtype != "f32":
        theirs = logprobs(load(folder, DTYPES[dtype]).to(PEER_DEVICE), prompt, reply["tokens"])
        bound = 2 * distance(theirs, exact) + 2 * ulp(exact.abs().mean().item(), DTYPES[dtype])
    assert distance(reply["logprobs"], exact) <= bound
