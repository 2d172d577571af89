"""On a GPU, wick is as close to the f32 result as PyTorch is, on every architecture's kernels.
With quantized weights, it agrees with the CPU.

WICK_TEST_DEVICE names another device to hold to the same bounds, such as cpu or cuda:1.
"""

import math
import os
from functools import cache
from typing import NamedTuple

import pytest
import torch
from conftest import HAS_GPU
from decoders import (
    FAMILIES,
    distance,
    generate,
    load,
    logprobs,
    long_rope,
    outgrow_f16,
    random_prompt,
    write_model,
)
from families import ARCHITECTURES

DEVICE = os.environ.get("WICK_TEST_DEVICE", "cuda")
PEER_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
pytestmark = pytest.mark.skipif(DEVICE != "cpu" and not HAS_GPU, reason="no NVIDIA GPU")

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
COUNT = 100
# So hot that the noise alone picks the tokens, which are then the same in every run.
TEMPERATURE = 1e6

WIDTHS = {"hidden_size": 256, "intermediate_size": 344}
# Rows of whole blocks. The families share these sizes, and with them most of their kernels.
BLOCKS = {"hidden_size": 256, "intermediate_size": 512}
MODELS = {
    "llama": {
        **WIDTHS,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "attention_bias": True,
        "mlp_bias": True,
        "rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 1024},
    },
    "mistral": {
        **WIDTHS,
        "model_type": "mistral",
        "num_key_value_heads": 1,
        "head_dim": 64,
        "tie_word_embeddings": True,
        "sliding_window": 100,
        "layer_types": ["sliding_attention", "full_attention"],
    },
    **{family: {**config, **BLOCKS} for family, config in FAMILIES.items()},
    "phi3": {**FAMILIES["phi3"], **BLOCKS, **long_rope(64, 128)},
    "gpt2": {**FAMILIES["gpt2"], "n_embd": 256, "n_inner": 512},
    "wide_gemma": {**FAMILIES["gemma3"], **BLOCKS},
    **ARCHITECTURES,
}


class Case(NamedTuple):
    model: str
    # The weights are stored in it too, so that no error comes from rounding them.
    dtype: str
    architecture: str = "native"
    quant: str = ""

    @property
    def prompt(self):
        """The longer one takes two chunks."""
        return random_prompt(2100 if self.model == "llama" else 300)

    @property
    def quantile(self):
        """Rounding gives a few tokens other experts or keys, which changes them outright."""
        rounds = self.dtype != "f32" or self.quant
        chooses = any(word in str(MODELS[self.model]) for word in ("mixtral", "experts", "index"))
        return 0.75 if rounds and chooses else 1.0


TARGETS = [("f32", "native"), ("bf16", "native"), ("f16", "75")]
MORE_TARGETS = [("f16", "native"), ("f16", "80"), ("bf16", "75"), ("bf16", "80")]
ONE_OF_EACH_KIND = ["qwen3_5_moe", "gemma4_moe", "gpt_oss", "nemotron_h_moe", "deepseek_v32"]
DENSE = [
    *(Case(model, *target) for model in ("llama", "mistral") for target in TARGETS + MORE_TARGETS),
    *(Case(family, *target) for family in FAMILIES for target in TARGETS),
    *(Case(family, dtype) for family in ARCHITECTURES for dtype in ("f32", "bf16")),
    *(Case(family, "bf16", "75") for family in ONE_OF_EACH_KIND),
]
QUANTIZED = [
    Case("llama", "f16", quant="q4_0"),
    Case("qwen2", "f16", quant="q4_k_m"),
    Case("qwen3", "f16", "75", "q5_k_m"),
    Case("gemma3", "bf16", quant="q6_k"),
    Case("gemma3", "bf16", "75", "q4_k_m"),
    Case("phi3", "f16", "80", "q8_0"),
    Case("gpt2", "f16", quant="q4_k_m"),
    Case("mixtral", "f16", quant="q4_k_m"),
    Case("qwen3_moe", "f16", "75", "q4_k_m"),
]
# Stored in f16, and run in the dtype that wick chooses.
WIDE = [Case("wide_gemma", "f16", architecture) for architecture in ("native", "75")]


class Runs:
    """Each model is written, and each run made, when a test first needs it."""

    def __init__(self, wick, folders):
        self.wick = wick
        self.folder = cache(lambda model, dtype: self.write(folders.mktemp(model), model, dtype))
        self.on_device = cache(self.on_device)
        self.transformers = cache(self.transformers)

    @staticmethod
    def write(folder, model, dtype):
        write_model(folder, MODELS[model], DTYPES[dtype])
        return outgrow_f16(folder) if model == "wide_gemma" else folder

    def generate(self, case, folder, *flags, **options):
        flags += ("--threads", 2, *(("--quant", case.quant) if case.quant else ()))
        options |= {"count": COUNT, "temperature": TEMPERATURE}
        return generate(self.wick, folder, case.prompt, *flags, **options)

    def on_device(self, case):
        folder = self.folder(case.model, case.dtype)
        env = {"WICK_CUDA_ARCH": "" if case.architecture == "native" else case.architecture}
        dtype = "auto" if case in WIDE else case.dtype
        return self.generate(case, folder, "--device", DEVICE, "--dtype", dtype, env=env)

    def on_cpu(self, case):
        return self.generate(case, self.folder(case.model, case.dtype), "--device", "cpu")

    def transformers(self, case, tokens, dtype):
        model = load(self.folder(case.model, case.dtype), DTYPES[dtype])
        return logprobs(model if dtype == "f32" else model.to(PEER_DEVICE), case.prompt, [*tokens])

    def reference(self, case, dtype):
        """The f32 result for the case's tokens, and how far from it one in `dtype` may be."""
        tokens = tuple(self.on_device(case)["tokens"])
        stored = Case(case.model, case.dtype)
        exact = self.transformers(stored, tokens, "f32")
        if dtype == "f32":
            return exact, 1e-3
        theirs = distance(self.transformers(stored, tokens, dtype), exact, case.quantile)
        return exact, 2 * theirs + 2 * ulp(exact.abs().mean().item(), DTYPES[dtype])


def ulp(value, dtype):
    return torch.finfo(dtype).eps * 2 ** math.floor(math.log2(value))


def name(case):
    return "-".join(filter(None, case))


@pytest.fixture(scope="module")
def runs(wick, tmp_path_factory):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # The compilers have the other cores.
    yield Runs(wick, tmp_path_factory)
    torch.set_num_threads(threads)


@pytest.mark.parametrize("case", QUANTIZED, ids=name)
def test_quantized_weights(runs, case):
    reply, on_cpu = runs.on_device(case), runs.on_cpu(case)
    assert reply["tokens"] == on_cpu["tokens"]
    exact, bound = runs.reference(case, case.dtype)
    # The CPU rounds activations to 8 bits. What that does is at most what it does in Q8_0, where
    # the weights are rounded likewise.
    in_8_bits = runs.on_cpu(case._replace(quant="q8_0"))
    bound += 2 * distance(in_8_bits["logprobs"], exact, case.quantile)
    assert distance(reply["logprobs"], on_cpu["logprobs"], case.quantile) <= bound


@pytest.mark.parametrize("case", DENSE, ids=name)
def test_logprobs(runs, case):
    exact, bound = runs.reference(case, case.dtype)
    assert distance(runs.on_device(case)["logprobs"], exact, case.quantile) <= bound


@pytest.mark.parametrize("case", WIDE, ids=name)
def test_gemma_does_not_overflow(runs, case):
    exact, bound = runs.reference(case, "bf16")
    assert distance(runs.on_device(case)["logprobs"], exact) <= bound
