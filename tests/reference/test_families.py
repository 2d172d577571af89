"""Hybrids, mixtures and latent attention give transformers' log-probabilities."""

import json
import shutil

import pytest
import torch
import wick as package
from decoders import (
    SMALL,
    change_config,
    change_weights,
    distance,
    generate,
    load,
    logprobs,
    random_prompt,
    randomize,
    write_model,
)
from families import ARCHITECTURES, BUDGET
from learning import to_torch, to_wick
from peft import LoraConfig, get_peft_model
from quantized_checkpoints import pack_experts
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForImageTextToText

TOLERANCE = 1e-3
F32 = ("--device", "cpu", "--dtype", "f32")


@pytest.fixture(scope="module", params=ARCHITECTURES)
def folder(request, tmp_path_factory):
    return write_model(tmp_path_factory.mktemp(request.param), ARCHITECTURES[request.param])


def check_parity(wick, folder, prompt, reference=None):
    reply = generate(wick, folder, prompt, *F32)
    expected = logprobs(reference or load(folder), prompt, reply["tokens"])
    assert distance(reply["logprobs"], expected) < TOLERANCE
    return reply


@pytest.mark.parametrize("length", [2, 60, 600])
def test_generation(wick, folder, length):
    """The second reply outgrows the indexers' budget, and the last prompt takes two chunks."""
    check_parity(wick, folder, random_prompt(length))


def test_as_transformers_saves_them(wick, folder, tmp_path):
    """With its own spelling of the config, and with experts as it holds them: stacked."""
    load(folder, torch.bfloat16).save_pretrained(tmp_path, save_original_format=False)
    check_parity(wick, tmp_path, random_prompt(90))


@torch.no_grad()
def test_whole_sequences(folder):
    ids = torch.tensor(random_prompt(2 * 100)).view(2, 100)
    ours = package.LanguageModel(folder, device="cpu")(to_wick(ids))
    assert distance(to_torch(ours), load(folder)(ids).logits) < TOLERANCE


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("qwen4", {"indexer_budget": 4 * BUDGET}),
        ("qwen4_moe", {"eos_token_id": 8}),
        ("deepseek_v32", {"index_topk": 4 * BUDGET}),
        ("deepseek_v3", {"topk_group": 3}),
        ("gpt_oss", {"swiglu_limit": 7.0}),
        ("smollm3", {"no_rope_layer_interval": 5}),
    ],
)
def test_a_feature_that_shapes_no_weight_shows(wick, tmp_path, family, changes):
    prompt = [*random_prompt(150), 7, 8]
    reply = check_parity(wick, write_model(tmp_path, ARCHITECTURES[family]), prompt)
    change_config(tmp_path, changes)
    without = logprobs(load(tmp_path), prompt, reply["tokens"])
    assert distance(reply["logprobs"], without) > 10 * TOLERANCE


VISION = {"hidden_size": 16, "intermediate_size": 16}
QWEN_VISION = {**VISION, "depth": 1, "num_heads": 2, "out_hidden_size": 64}
LAYERED_VISION = {**VISION, "num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 8}


@pytest.mark.parametrize(
    ("model_type", "text", "vision"),
    [
        ("qwen3_5_moe", ARCHITECTURES["qwen3_5_moe"], QWEN_VISION),
        ("gemma4", ARCHITECTURES["gemma4_e2b"], {**LAYERED_VISION, "num_key_value_heads": 2}),
        ("mistral3", ARCHITECTURES["ministral3"], LAYERED_VISION),
        ("mistral3", {"model_type": "mistral", "sliding_window": None}, LAYERED_VISION),
    ],
)
def test_the_text_part_of_a_model_that_sees(wick, tmp_path, model_type, text, vision):
    config = AutoConfig.for_model(model_type, text_config=SMALL | text, vision_config=vision)
    model = randomize(AutoModelForImageTextToText.from_config(config)).eval()
    model.save_pretrained(tmp_path)
    check_parity(wick, tmp_path, [token for token in random_prompt(70) if token != 10], model)


def test_a_layer_that_drafts_tokens_is_passed_over(wick, tmp_path):
    write_model(tmp_path, {**ARCHITECTURES["glm4_moe"], "num_nextn_predict_layers": 1})
    reference = load(tmp_path)
    change_weights(tmp_path, lambda t: {**t, "model.layers.2.eh_proj.weight": torch.ones(64, 128)})
    check_parity(wick, tmp_path, random_prompt(9), reference)


def test_saving_in_16_bits_does_not_round_a_routers_bias(tmp_path):
    """Its differences decide the choice of experts, and are far below bfloat16's steps."""
    source = write_model(tmp_path / "source", ARCHITECTURES["deepseek_v3"])
    model = package.LanguageModel(source, device="cpu", trainable=True)
    model.save(tmp_path / "saved", dtype=package.bfloat16)
    before, after = (load_file(path / "model.safetensors") for path in (source, tmp_path / "saved"))
    biases = [name for name in before if name.endswith("e_score_correction_bias")]
    assert biases and all(torch.equal(before[name], after[name]) for name in biases)
    assert {after[name].dtype for name in after.keys() - biases} == {torch.bfloat16}


@pytest.mark.parametrize(
    ("family", "module"), [("deepseek_v3", "kv_b_proj"), ("qwen3_next", "in_proj_qkvz")]
)
def test_an_adapter_on_rearranged_rows_is_refused(wick, tmp_path, family, module):
    base = write_model(tmp_path / "base", ARCHITECTURES[family])
    get_peft_model(load(base), LoraConfig(target_modules=[module])).save_pretrained(tmp_path / "a")
    message = wick.error("generate", "-m", base, "--adapter", tmp_path / "a", "--prompt-ids", 1)
    assert f'{module}", whose rows are rearranged' in message


def test_gpt_oss_as_it_is_published(wick, tmp_path):
    """With every expert chosen, since rounding the activations could change a choice."""
    config = {**ARCHITECTURES["gpt_oss"], "num_experts_per_tok": 6}
    published, plain = (write_model(tmp_path / name, config) for name in ("published", "plain"))
    for folder, form in (published, 0), (plain, 1):
        torch.manual_seed(0)
        change_weights(folder, lambda tensors, form=form: pack_experts(tensors)[form])
    change_config(published, {"quantization_config": {"quant_method": "mxfp4"}})
    prompt = random_prompt(70)
    reply = generate(wick, published, prompt, *F32)
    # Beside quantized weights, the CPU rounds activations to 8 bits.
    assert distance(reply["logprobs"], logprobs(load(plain), prompt, reply["tokens"])) < 0.05

    package.LanguageModel(published, device="cpu").save(tmp_path / "saved", dtype=package.float32)
    saved = load(tmp_path / "saved").state_dict()
    torch.testing.assert_close(saved, load(plain).state_dict(), atol=0, rtol=0)

    change_weights(published, lambda t: {k: v for k, v in t.items() if "down_proj_sc" not in k})
    assert 'down_proj_scales" is missing' in wick.error(
        "generate", "-m", published, "--prompt-ids", 1
    )


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("qwen3_5", {"layer_types": ["kda"] * 3}, "linear_attention or full_attention"),
        ("qwen3_5", {"linear_num_key_heads": 4}, "does not divide the 6 value heads"),
        ("qwen3_5", {"attn_output_gate": False}, "attn_output_gate"),
        ("qwen4", {"indexer_budget": 7}, "multiple of indexer_compress_ratio"),
        ("gemma4", {"use_bidirectional_attention": "all"}, "causal attention"),
        ("gemma4", {"num_kv_shared_layers": 1}, "without keys of its kind"),
        ("nemotron_h", {"hybrid_override_pattern": "MX"}, "hybrid_override_pattern"),
        ("nemotron_h", {"time_step_limit": [0.0, 5.0]}, "bounds the time step"),
        ("deepseek_v3", {"scoring_func": "sqrtsoftplus"}, "scoring_func"),
        ("deepseek_v3", {"n_group": 5}, "does not divide the 12 experts"),
        ("deepseek_v3", {"n_group": 12}, "n_group leaves a group one expert"),
        ("deepseek_v3", {"num_experts_per_tok": 10}, "topk_group leaves 8 experts"),
        ("deepseek_v32", {"rope_interleave": False}, "rope_interleave"),
        ("qwen3_5_moe", {"norm_topk_prob": False}, "norm_topk_prob"),
        ("nemotron_h", {"n_groups": 3}, "does not divide Mamba's 8 heads"),
        ("deepseek_v3", {"model_type": "deepseek_v4"}, "deepseek_v32"),
        ("gpt_oss", {"quantization_config": {"quant_method": "hqq"}}, "quantization_config"),
    ],
)
def test_what_is_not_built_is_refused_without_the_weights(wick, tmp_path, family, changes, message):
    (tmp_path / "config.json").write_text(json.dumps(SMALL | ARCHITECTURES[family] | changes))
    assert message in wick.error("generate", "-m", tmp_path, "--prompt-ids", 1)


PUBLISHED = """DeepSeek-V2-Lite DeepSeek-V3.2 GLM-5.3 Gemma-4-31B-IT-NVFP4 gemma-4-26B-A4B Kimi-K2.5
    Nemotron-3-Nano-30B-A3B-BF16 Nemotron-3-Nano-30B-A3B-NVFP4 Qwen3.5-27B Qwen3.5-35B-A3B
    Qwen3.6-27B-NVFP4 Qwen3.6-35B-A3B-NVFP4 gpt-oss-20b gpt-oss-120b Llama-3.1-70B-Instruct-FP8
    Qwen3-30B-A3B-FP8 Qwen3-32B-FP8"""


@pytest.mark.parametrize("name", PUBLISHED.split())
def test_a_published_config_passes_the_dry_run(wick, test_data, tmp_path, name):
    """That comes before the search for the weights."""
    for file in test_data.glob(f"configs/{name}.hf_quant_config.json"):
        shutil.copy(file, tmp_path / "hf_quant_config.json")
    shutil.copy(test_data / f"configs/{name}.json", tmp_path / "config.json")
    assert "model.safetensors" in wick.error("generate", "-m", tmp_path, "--prompt-ids", 1)
