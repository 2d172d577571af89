"""The GGUF files that wick writes, as the gguf package reads them and as wick runs them."""

import numpy as np
import pytest
import torch
from decoders import FAMILIES, load, long_rope, write_model
from gguf_files import MODELS, STRETCHED, check_parity, model_folder, read_gguf, write_gguf
from text_models import quantize

YARN = {"rope_type": "yarn", **STRETCHED}
FULL, SLIDING = "full_attention", "sliding_attention"


def export(wick, folder, output):
    return wick.run("quantize", "-m", folder, "--type", "f16", "-o", output)


@pytest.mark.parametrize("name", MODELS)
def test_the_file_is_laid_out_as_llama_cpp_does_it(wick, tmp_path, name):
    run = export(wick, model_folder(name), tmp_path / "ours.gguf")
    assert run.returncode == 0 and "llama.cpp ignores" not in run.stderr, run.stderr
    keys, tensors = read_gguf(tmp_path / "ours.gguf")
    their_keys, their_tensors = read_gguf(write_gguf(model_folder(name), tmp_path / "theirs.gguf"))

    for key, (types, value) in their_keys.items():
        assert keys[key] == (types, pytest.approx(value)), key
    assert tensors.keys() == their_tensors.keys()
    for key, tensor in tensors.items():
        np.testing.assert_allclose(tensor, their_tensors[key], rtol=1e-6, err_msg=key, strict=True)


@pytest.mark.parametrize(
    ("changes", "ignored"),
    [
        (FAMILIES["qwen2"], "attention.sliding_window"),
        (FAMILIES["phi3"], "attention.sliding_window"),
        (FAMILIES["mixtral"], "attention.sliding_window"),
        (FAMILIES["gemma2"], "attention.scale"),
        (FAMILIES["gemma3"], "attention.scale"),
        ({**MODELS["gemma2"], "layer_types": [FULL, SLIDING]}, "attention.sliding_window_pattern"),
        ({**MODELS["gemma2"], "layer_types": [FULL, FULL]}, None),
        ({**MODELS["gemma2"], "layer_types": [SLIDING, SLIDING]}, None),
        ({**MODELS["gpt2"], "scale_attn_weights": False}, "attention.scale"),
        ({**MODELS["qwen3moe"], "norm_topk_prob": False}, "expert_weights_norm"),
        ({"rope_scaling": {**YARN, "beta_fast": 4}}, "rope.scaling.yarn_beta_fast"),
        ({"rope_scaling": {**YARN, "attention_factor": 0.8}}, None),
        (
            {
                **long_rope(16, 32, share=1.0),
                "rope_scaling": {**long_rope(16, 32, share=1.0)["rope_scaling"], **STRETCHED},
            },
            None,
        ),
    ],
)
def test_unusual_settings_survive(wick, tmp_path, changes, ignored):
    folder = write_model(tmp_path / "model", changes, torch.float16)
    run = export(wick, folder, tmp_path / "model.gguf")
    assert run.returncode == 0, run.stderr
    warnings = [line for line in run.stderr.splitlines() if "llama.cpp ignores" in line]
    assert [f".{ignored}," in line for line in warnings] == ([True] if ignored else [])
    check_parity(wick, tmp_path / "model.gguf", folder)


@pytest.mark.parametrize("name", ["mixtral", "qwen3moe"])
def test_stacked_experts_give_the_same_tensors(wick, tmp_path, name):
    stacked = tmp_path / "stacked"
    load(model_folder(name), torch.float16).save_pretrained(stacked, save_original_format=False)
    ours, theirs = (
        read_gguf(quantize(wick, folder, "f16", tmp_path / f"{folder.name}.gguf"))[1]
        for folder in (stacked, model_folder(name))
    )
    np.testing.assert_equal(ours, theirs)


def test_sampling_defaults_are_kept(wick, tmp_path):
    folder = write_model(tmp_path / "model")
    (folder / "generation_config.json").write_text(
        '{"do_sample": true, "top_k": 20, "top_p": 0.75, "repetition_penalty": 1.25}'
    )
    keys, _ = read_gguf(quantize(wick, folder, "f16", tmp_path / "model.gguf"))
    prefix = "general.sampling."
    sampling = {key.removeprefix(prefix): keys[key][1] for key in keys if key.startswith(prefix)}
    assert sampling == {"temp": 1, "top_k": 20, "top_p": 0.75, "penalty_repeat": 1.25}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"hidden_act": "relu"}, "activation function"),
        ({**MODELS["gemma2"], "attn_logit_softcapping": None}, "without soft caps"),
        ({**MODELS["qwen3moe"], "mlp_only_layers": [1]}, "layers without experts"),
        ({"rope_scaling": {**YARN, "truncate": False}}, "YaRN without truncation"),
        ({**MODELS["llama3"], "model_type": "qwen2"}, "llama3 rope scaling"),
    ],
)
def test_what_gguf_cannot_express_is_refused_without_the_weights(wick, tmp_path, changes, cause):
    folder = write_model(tmp_path / "model", changes)
    (folder / "model.safetensors").unlink()
    run = export(wick, folder, tmp_path / "model.gguf")
    assert run.returncode == 1 and cause in run.stderr and "--quant" in run.stderr
    assert list(tmp_path.iterdir()) == [folder]
