"""In f32 on the CPU, wick's log-probabilities are those of transformers."""

import pytest
import torch
from decoders import (
    FAMILIES,
    SMALL,
    WINDOW,
    change_config,
    change_weights,
    distance,
    generate,
    load,
    logprobs,
    long_rope,
    outgrow_f16,
    random_prompt,
    randomize,
    write_model,
)
from huggingface_hub import snapshot_download
from python_support import every_device
from transformers import AutoTokenizer, Gemma3Config, Gemma3ForConditionalGeneration

TOLERANCE = 1e-3
F32 = ("--device", "cpu", "--dtype", "f32")
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

MISTRAL = {"model_type": "mistral", "num_key_value_heads": 2, "head_dim": 16}
ORIGINAL = {"original_max_position_embeddings": 128, "factor": 32.0}
LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **ORIGINAL}
YARN = {"rope_type": "yarn", **ORIGINAL}
UNSCALED = {"rope_scaling": None, "rope_parameters": None}
PLAIN_YARN = {"rope_scaling": YARN}
QWEN3_MOE = FAMILIES["qwen3_moe"]

# A config with a feature, and the change that takes the feature away. Those that shape the weights
# have none, since they could not be overlooked.
FEATURES = {
    "plain": ({}, None),
    "grouped_queries": ({"num_key_value_heads": 2}, None),
    "one_kv_head": ({"num_key_value_heads": 1}, None),
    "tied_embeddings": ({"tie_word_embeddings": True}, None),
    "head_dim": ({"head_dim": 40}, None),
    "attention_bias": ({"attention_bias": True}, {"attention_bias": False}),
    "mlp_bias": ({"mlp_bias": True}, {"mlp_bias": False}),
    "norm_eps": ({"rms_norm_eps": 0.01}, {"rms_norm_eps": 1e-6}),
    "relu": ({"hidden_act": "relu"}, {"hidden_act": "silu"}),
    "gelu": ({"hidden_act": "gelu"}, {"hidden_act": "silu"}),
    "gelu_tanh": ({"hidden_act": "gelu_pytorch_tanh"}, {"hidden_act": "silu"}),
    "window": ({**MISTRAL, "sliding_window": 37}, {"sliding_window": 38}),
    "null_window": ({**MISTRAL, "sliding_window": None}, {"sliding_window": 37}),
    "alternating_windows": (
        {**MISTRAL, "sliding_window": 37, "layer_types": ["full_attention", "sliding_attention"]},
        {"layer_types": ["sliding_attention"] * 2},
    ),
    "old_theta": ({"rope_theta": 5e5}, {"rope_theta": 1e4}),
    "new_theta": ({"rope_theta": 1e4, "rope_parameters": {"rope_theta": 5e5}}, UNSCALED),
    "old_linear": ({"rope_scaling": {"type": "linear", "factor": 4.0}}, UNSCALED),
    "new_linear": ({"rope_parameters": {"rope_type": "linear", "factor": 4.0}}, UNSCALED),
    "old_llama3": ({"rope_theta": 500.0, "rope_scaling": LLAMA3}, UNSCALED),
    "new_llama3": ({"rope_parameters": {**LLAMA3, "rope_theta": 1e4}}, UNSCALED),
    "old_yarn": ({"rope_scaling": {"type": "yarn", **ORIGINAL}}, UNSCALED),
    "new_yarn": ({"rope_parameters": {**YARN, "rope_theta": 1e4}}, UNSCALED),
    "yarn_betas": ({"rope_scaling": {**YARN, "beta_fast": 4, "beta_slow": 0.1}}, PLAIN_YARN),
    "yarn_untruncated": ({"rope_scaling": {**YARN, "truncate": False}}, PLAIN_YARN),
    "yarn_attention_factor": ({"rope_scaling": {**YARN, "attention_factor": 0.8}}, PLAIN_YARN),
    "yarn_mscale": ({"rope_scaling": {**YARN, "mscale": 1, "mscale_all_dim": 0.7}}, PLAIN_YARN),
    "qwen2": (FAMILIES["qwen2"], {"max_window_layers": 0}),
    "qwen2_unused_window": (
        {**FAMILIES["qwen2"], "use_sliding_window": False},
        {"use_sliding_window": True},
    ),
    "qwen3": (FAMILIES["qwen3"], None),
    "gemma2": (FAMILIES["gemma2"], {"attn_logit_softcapping": None}),
    "gemma3": (FAMILIES["gemma3"], {"rope_local_base_freq": 1e4}),
    "phi3": (FAMILIES["phi3"], {"sliding_window": WINDOW + 1}),
    "phi3_partial_rotary": (
        {**FAMILIES["phi3"], "partial_rotary_factor": 0.5},
        {"partial_rotary_factor": 1.0},
    ),
    "gpt2": (FAMILIES["gpt2"], None),
    "gpt2_unscaled": (
        {**FAMILIES["gpt2"], "scale_attn_weights": False, "n_inner": 88},
        {"scale_attn_weights": True},
    ),
    "mixtral": (FAMILIES["mixtral"], {"num_experts_per_tok": 3}),
    "qwen3_moe": (QWEN3_MOE, {"norm_topk_prob": False}),
    "plain_shares": ({**QWEN3_MOE, "norm_topk_prob": False}, {"norm_topk_prob": True}),
    "listed_dense_layers": ({**QWEN3_MOE, "mlp_only_layers": [1]}, None),
    "alternating_dense_layers": ({**QWEN3_MOE, "decoder_sparse_step": 2}, None),
}


def check_parity(wick, folder, prompt):
    reply = generate(wick, folder, prompt, *F32)
    assert distance(reply["logprobs"], logprobs(load(folder), prompt, reply["tokens"])) < TOLERANCE
    return reply


@pytest.mark.parametrize("feature", FEATURES)
def test_config_feature(wick, tmp_path, feature):
    config, removal = FEATURES[feature]
    prompt = random_prompt(180)
    reply = check_parity(wick, write_model(tmp_path, config), prompt)
    if removal:
        change_config(tmp_path, removal)
        without = logprobs(load(tmp_path), prompt, reply["tokens"])
        assert distance(reply["logprobs"], without) > 10 * TOLERANCE


@pytest.mark.parametrize("feature", ["old_llama3", "alternating_windows", "gemma3", "qwen3_moe"])
def test_prompt_of_several_chunks(wick, tmp_path, feature):
    check_parity(wick, write_model(tmp_path, FEATURES[feature][0]), random_prompt(1600))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_sharded_files_as_transformers_saves_them(wick, tmp_path, dtype):
    source = write_model(tmp_path / "source", {"attention_bias": True, "rope_scaling": LLAMA3})
    saved = tmp_path / "saved"
    load(source, dtype).save_pretrained(saved, max_shard_size="40KB")
    assert len(list(saved.glob("*.safetensors"))) > 2
    check_parity(wick, saved, random_prompt(70))


@pytest.mark.parametrize("family", FAMILIES)
def test_families_as_transformers_saves_them(wick, tmp_path, family):
    """With its own spelling of the config, and with experts as it holds them: stacked."""
    source = write_model(tmp_path / "source", FAMILIES[family])
    load(source, torch.bfloat16).save_pretrained(tmp_path / "saved", save_original_format=False)
    check_parity(wick, tmp_path / "saved", random_prompt(70))


@pytest.mark.parametrize(
    ("original", "length"), [(100, 50), (100, 90), (100, 100), (100, 101), (600, 590), (600, 700)]
)
def test_long_rope(wick, tmp_path, original, length):
    """A sequence beyond the original context has the long factors from its first token on."""
    write_model(tmp_path, {**FAMILIES["phi3"], "sliding_window": None, **long_rope(16, original)})
    prompt = random_prompt(length)
    reply = generate(wick, tmp_path, prompt, *F32)
    model, tokens = load(tmp_path), reply["tokens"]
    expected = logprobs(model, prompt, tokens)
    if short := tokens[: max(original - length + 1, 0)]:
        expected[: len(short)] = logprobs(model, prompt, short)
    assert distance(reply["logprobs"], expected) < TOLERANCE


@every_device
@pytest.mark.parametrize("length", [50, 90, 700])
def test_dynamic_rope(wick, tmp_path, length, device):
    """Each key keeps the rotation of the length at which it was made."""
    rope = {"rope_type": "dynamic", "factor": 3.0}
    write_model(tmp_path, {"max_position_embeddings": 100, "rope_scaling": rope})
    prompt = random_prompt(length)
    reply = generate(wick, tmp_path, prompt, "--context", 800, "--device", device, "--dtype", "f32")
    tokens = reply["tokens"]
    steps = load(tmp_path).generate(
        torch.tensor([prompt]),
        max_new_tokens=len(tokens),
        prefix_allowed_tokens_fn=lambda _, ids: [tokens[len(ids) - length]],
        eos_token_id=None,
        output_logits=True,
        return_dict_in_generate=True,
    )
    expected = torch.cat(steps.logits).log_softmax(-1)[range(len(tokens)), tokens]
    assert distance(reply["logprobs"], expected) < TOLERANCE


@pytest.mark.parametrize("differs", [True, False])
def test_a_head_that_is_stored_though_tied(wick, tmp_path, differs):
    model = write_model(tmp_path / "model", {"tie_word_embeddings": True})
    command = "quantize", "-m", model, "--type", "f16", "-o", tmp_path / "model.gguf"
    tied = wick.json(*command)["parameters"]

    def add_head(tensors):
        head = tensors["model.embed_tokens.weight"].clone()
        head[-20:] *= -1 if differs else 1
        return {**tensors, "lm_head.weight": head}

    change_weights(model, add_head)
    check_parity(wick, model, random_prompt(20))
    assert wick.json(*command)["parameters"] == tied + differs * SMALL["vocab_size"] * 64
    from_file = generate(wick, tmp_path / "model.gguf", [1, 2], *F32)
    from_folder = generate(wick, model, [1, 2], "--quant", "f16", *F32)
    assert distance(from_file["logprobs"], from_folder["logprobs"]) < TOLERANCE


def test_gemma3_with_an_image_encoder(wick, tmp_path):
    text = {**SMALL, **FAMILIES["gemma3"]}
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = Gemma3Config(text_config=text, vision_config={**vision, "num_attention_heads": 1})
    randomize(Gemma3ForConditionalGeneration(config)).save_pretrained(tmp_path)
    check_parity(wick, tmp_path, random_prompt(70))


def test_gemma_beyond_f16(wick, tmp_path):
    outgrow_f16(write_model(tmp_path, FAMILIES["gemma3"], torch.float16))
    prompt = random_prompt(70)
    check_parity(wick, tmp_path, prompt)
    ids = ",".join(map(str, prompt))
    message = wick.error("generate", "-m", tmp_path, "--prompt-ids", ids, "--dtype", "f16")
    assert "use dtype bf16 or f32" in message


def test_gpt2_as_it_was_published(wick, tmp_path):
    """Without its head's prefix, and with the causal masks."""

    def published(tensors):
        masks = {f"h.{i}.attn.bias": torch.ones(1, 1, 512, 512).tril() for i in range(2)}
        return {name.removeprefix("transformer."): t for name, t in tensors.items()} | masks

    change_weights(write_model(tmp_path, FAMILIES["gpt2"]), published)
    check_parity(wick, tmp_path, random_prompt(488))
    message = wick.error("generate", "-m", tmp_path, "--prompt-ids", 1, "--context", 513)
    assert "set a context of at most 512" in message


def test_repeat_penalty(wick, tmp_path):
    prompt = random_prompt(100)
    reply = wick.json(
        *("generate", "-m", write_model(tmp_path), "--prompt-ids", ",".join(map(str, prompt))),
        *("-n", 30, "--repeat-penalty", 1.5, "--ignore-eos", *F32),
    )
    expected = load(tmp_path).generate(
        torch.tensor([prompt]), max_new_tokens=30, repetition_penalty=1.5, eos_token_id=None
    )
    assert reply["tokens"] == expected[0, len(prompt) :].tolist()


def test_real_model(wick):
    try:
        folder = snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"])
    except Exception as error:  # The hub's client has no common base class for its failures.
        pytest.skip(f"{REAL_MODEL} cannot be downloaded: {error}")
    question = "Why is the sky blue?"
    reply = wick.json("generate", "-m", folder, "--chat", "-p", question, "-n", 40, *F32)

    tokenizer = AutoTokenizer.from_pretrained(folder)
    messages = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert reply["prompt_tokens"] == len(prompt)
    assert reply["text"] == tokenizer.decode(reply["tokens"], skip_special_tokens=True)
    assert "light" in reply["text"]
    assert distance(reply["logprobs"], logprobs(load(folder), prompt, reply["tokens"])) < TOLERANCE
