"""Checkpoints that real tools have written, beside what those tools' libraries read from them."""

import json
import math
import shutil
from functools import partial
from pydoc_data.topics import topics

import pytest
import torch
import wick as package
from decoders import (
    FAMILIES,
    change_config,
    change_weights,
    distance,
    generate,
    load,
    logprobs,
    random_prompt,
)
from families import ARCHITECTURES
from quantized_checkpoints import pack_experts
from quantizers import autoawq, compressed_tensors, gptqmodel, mlx, modelopt, write_floats
from safetensors.torch import load_file
from text_models import encode, write_text_model, write_wide_model
from transformers import AutoConfig
from wick_binary import Wick

# About 16,000 tokens. Over a quarter of that, rounding the activations moves a perplexity by 0.3%
# either way.
PROSE = " ".join(" ".join(topics[name] for name in ("objects", "execmodel", "compound")).split())
CT_PRESETS = "W4A16 W4A16_ASYM W8A16 W8A8 FP8 FP8_DYNAMIC FP8_BLOCK NVFP4 MXFP4 MXFP8"
MODELOPT_PRESETS = """FP8_DEFAULT FP8_PER_CHANNEL_PER_TOKEN FP8_2D_BLOCKWISE_WEIGHT_ONLY
    NVFP4_DEFAULT W4A16_NVFP4 MXFP4_DEFAULT INT8_WEIGHT_ONLY"""
TOOLS = {
    **{f"ct_{name}": partial(compressed_tensors, preset=name) for name in CT_PRESETS.split()},
    "ct_f32_scales": partial(compressed_tensors, preset="W4A16_ASYM", dtype=torch.float32),
    "ct_asymmetric_bytes": partial(compressed_tensors, preset="W8A8", symmetric=False),
    **{f"modelopt_{n}": partial(modelopt, preset=f"{n}_CFG") for n in MODELOPT_PRESETS.split()},
    "awq": partial(autoawq, group=64),
    "gptq": partial(gptqmodel, bits=4, group_size=64, desc_act=True, sym=False),
    "gptq_8": partial(gptqmodel, bits=8, group_size=-1, act_group_aware=False),
    "gptq_v2": partial(gptqmodel, bits=4, group_size=32, sym=False, format="gptq_v2"),
    "mlx": partial(mlx, q_bits=4),
    "mlx_8": partial(mlx, q_bits=8, q_group_size=32),
    **{f"mlx_{mode}": partial(mlx, q_mode=mode) for mode in ("mxfp4", "nvfp4", "mxfp8")},
}
# SmolLM2 is 576 wide, which groups of 128 do not divide.
ON_SMOLLM = {
    "ct_W4A16": partial(compressed_tensors, preset="W4A16", group_size=64),
    **{
        name: TOOLS[name]
        for name in ["ct_FP8_BLOCK", "ct_NVFP4", "ct_MXFP4", "awq", "gptq", "mlx"]
        + ["modelopt_FP8_DEFAULT", "modelopt_NVFP4_DEFAULT"]
    },
}
# With what else mlx-lm asks of their configs.
REARRANGED = {
    "mixtral": {},
    "qwen3_moe": {},
    "gemma3": {},
    "qwen3_5": {"model_type": "qwen3_5", "full_attention_interval": 2},
    "qwen3_next": {"full_attention_interval": 2},
    "nemotron_h_moe": {},
    "deepseek_v3": {},
}


def with_whole_config(folder):
    """mlx-lm has no defaults for most keys, and knows only their earlier names."""
    given = json.loads((folder / "config.json").read_text())
    config = AutoConfig.from_pretrained(folder).to_diff_dict()
    rope = config.get("rope_parameters", {})
    earlier = {key: rope[key] for key in ("rope_theta", "partial_rotary_factor") if key in rope}
    change_config(folder, config | earlier | given)
    return folder


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return with_whole_config(write_wide_model(tmp_path_factory.mktemp("source")))


@pytest.fixture(autouse=True)
def away_from_the_project(tmp_path, monkeypatch):
    """GPTQModel leaves logs where it runs."""
    monkeypatch.chdir(tmp_path)


def dequantized_by_wick(model, folder):
    package.LanguageModel(model, device="cpu").save(folder, dtype=package.float32)
    return folder


def assert_same_values(found, expected):
    """But for a rounding or two, in the dtype that the library computed in."""
    for path, values in expected.items():
        step = torch.finfo(values.dtype).eps
        least = torch.finfo(torch.float32).eps * values.abs().max().item()
        torch.testing.assert_close(
            found[path],
            values.float(),
            rtol=step,
            atol=least,
            msg=lambda m, path=path: f"{path}: {m}",
        )


@pytest.mark.parametrize("tool", TOOLS)
def test_the_values_are_the_librarys(source, tmp_path, tool):
    expected = TOOLS[tool](source, tmp_path / "quantized")
    assert len(expected) >= 21
    saved = dequantized_by_wick(tmp_path / "quantized", tmp_path / "saved")
    assert_same_values(load_file(saved / "model.safetensors"), expected)


@pytest.mark.parametrize("family", REARRANGED)
def test_what_mlx_rearranges_is_put_back(tmp_path, family):
    config = (FAMILIES | ARCHITECTURES)[family] | {"intermediate_size": 96}
    source = with_whole_config(write_text_model(tmp_path / "source", config))
    reference = load(source)
    change_config(source, REARRANGED[family])
    mlx(source, tmp_path / "quantized", q_bits=8, q_group_size=32)
    change_config(tmp_path / "quantized", {"model_type": config["model_type"]})
    found = load(dequantized_by_wick(tmp_path / "quantized", tmp_path / "saved")).state_dict()
    for path, values in reference.state_dict().items():
        assert (found[path] - values).norm() <= 0.01 * values.norm(), path


@pytest.mark.parametrize(
    ("family", "active"),
    [("gemma4_moe", {"top_k_experts": 12}), ("gpt_oss", {"num_experts_per_tok": 6})],
)
def test_experts_that_mlx_splits_run_but_are_not_saved(tmp_path, family, active):
    """With every expert chosen, since rounding could change a choice."""
    source = with_whole_config(
        write_text_model(tmp_path / "source", ARCHITECTURES[family] | active)
    )
    model = tmp_path / "quantized"
    if family == "gpt_oss":
        packed, plain = pack_experts(load_file(source / "model.safetensors"))
        change_weights(source, lambda _: plain)
    reference = load(source)
    if family == "gpt_oss":
        change_weights(source, lambda _: packed)
        change_config(source, {"quantization_config": {"quant_method": "mxfp4"}})
    mlx(source, model, q_bits=8, q_group_size=32)
    prompt = random_prompt(40)
    reply = generate(Wick(), model, prompt, "--device", "cpu")
    assert distance(reply["logprobs"], logprobs(reference, prompt, reply["tokens"]), 0.5) < 0.05
    with pytest.raises(package.Error, match="no place for the stacked experts"):
        dequantized_by_wick(model, tmp_path / "saved")


def perplexity(model, ids, context=512):
    chunks = [ids[first : first + context] for first in range(0, len(ids) - context + 1, context)]
    scores = [logprobs(model, c[: context // 2 + 1], c[context // 2 + 1 :]) for c in chunks]
    return math.exp(-torch.cat(scores).double().mean())


@pytest.mark.parametrize("tool", ON_SMOLLM)
def test_a_published_model_has_the_librarys_perplexity(reply, tmp_path, tool):
    model = tmp_path / "quantized"
    matrices = ON_SMOLLM[tool](reply.folder, model)
    floats = write_floats(reply.folder, tmp_path / "floats", matrices)
    expected = perplexity(load(floats), encode(floats, PROSE))
    command = "perplexity", "-m", model, "--device", "cpu", "--file", "-"
    found = Wick().json(*command, stdin=PROSE)["perplexity"]
    print(f"{tool}: {found:.4f} from wick, {expected:.4f} from the library's weights")
    assert found == pytest.approx(expected, rel=0.005)
    for folder in model, floats:
        shutil.rmtree(folder)


def round_rows_to_fp8(_module, inputs):
    """As hopper_linear/fp8_inputs.cuh does: each row's largest value becomes e4m3's."""
    (rows,) = inputs
    largest = rows.abs().amax(-1, keepdim=True).clamp(min=2.0**-100)
    factor = torch.finfo(torch.float8_e4m3fn).max / largest
    return (rows * factor).to(torch.float8_e4m3fn).float() / factor


def test_fp8_activations_cost_a_published_model_little(reply, tmp_path):
    """Emulated in transformers, for every projection and token."""
    matrices = ON_SMOLLM["ct_FP8_BLOCK"](reply.folder, tmp_path / "quantized")
    floats = write_floats(reply.folder, tmp_path / "floats", matrices)
    model, ids = load(floats), encode(floats, PROSE)
    exact = perplexity(model, ids)
    for path in matrices:
        projection = model.get_submodule(path.removesuffix(".weight"))
        projection.register_forward_pre_hook(round_rows_to_fp8)
    rounded = perplexity(model, ids)
    print(f"FP8 weights: {rounded:.4f} with FP8 activations, {exact:.4f} with f32")
    assert exact < rounded < 1.02 * exact
    for folder in tmp_path / "quantized", floats:
        shutil.rmtree(folder)
