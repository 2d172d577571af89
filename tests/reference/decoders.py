"""Small random models, and the log-probabilities that transformers gives for them."""

import json

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

VOCABULARY = 211
SMALL = {
    "model_type": "llama",
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 88,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "max_position_embeddings": 4096,
    "tie_word_embeddings": False,
}
SMALL_GPT2 = {"vocab_size": VOCABULARY, "n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 512}

WINDOW = 37
GROUPED = {"num_key_value_heads": 2}
GEMMA = {
    **GROUPED,
    "head_dim": 64,
    "query_pre_attn_scalar": 48,
    "sliding_window": WINDOW,
    "tie_word_embeddings": True,
}
# What each family brings, as changes to SMALL. Caps are low, so that they are reached.
FAMILIES = {
    "qwen2": {
        **GROUPED,
        "model_type": "qwen2",
        "use_sliding_window": True,
        "sliding_window": WINDOW,
        "max_window_layers": 1,
    },
    "qwen3": {**GROUPED, "model_type": "qwen3", "head_dim": 64},
    "gemma2": {
        **GEMMA,
        "model_type": "gemma2",
        "attn_logit_softcapping": 3.0,
        "final_logit_softcapping": 5.0,
    },
    "gemma3": {
        **GEMMA,
        "model_type": "gemma3_text",
        "sliding_window_pattern": 2,
        "rope_local_base_freq": 100.0,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    "phi3": {**GROUPED, "model_type": "phi3", "pad_token_id": 0, "sliding_window": WINDOW},
    "gpt2": {"model_type": "gpt2"},
    "mixtral": {**GROUPED, "model_type": "mixtral", "sliding_window": WINDOW},
    "qwen3_moe": {
        **GROUPED,
        "model_type": "qwen3_moe",
        "head_dim": 64,
        "num_experts": 12,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 96,
        "norm_topk_prob": True,
    },
}


def long_rope(head_dim, original_context, share=0.75):
    """Phi's settings, where only a share of each head is rotated."""
    pairs = range(int(head_dim * share) // 2)
    return {
        "partial_rotary_factor": share,
        "original_max_position_embeddings": original_context,
        "rope_scaling": {
            "type": "longrope",
            "short_factor": [1 + i / 8 for i in pairs],
            "long_factor": [1.5 + i for i in pairs],
        },
    }


def change_config(folder, changes):
    path = folder / "config.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def randomize(model):
    """transformers' own initial weights are so small that most mistakes would not show."""
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        if weight.dim() > 1:
            inputs = weight.shape[0 if ".c_" in name else -1]  # GPT-2's matrices are transposed.
            torch.nn.init.normal_(weight, std=1.2 / inputs**0.5)
        elif name.endswith("A_log"):
            torch.nn.init.uniform_(weight, -5, 1)  # Some heads remember many chunks back.
        else:
            # Some norms add 1 to their weights, which then start as zeros.
            is_offset = name.endswith("bias") or not weight.any()
            torch.nn.init.normal_(weight, mean=0 if is_offset else 1, std=0.3)
    for name, buffer in model.named_buffers():
        if name.endswith(("correction_bias", "expert_bias", "layer_scalar")):
            buffer += torch.randn_like(buffer) * 0.1
    return model


def write_model(folder, changes=None, dtype=torch.float32, **save_options):
    """Its config.json holds SMALL and `changes`, spelt as they are here."""
    folder.mkdir(exist_ok=True)
    changes = changes or {}
    config = json.dumps(
        {**(SMALL_GPT2 if changes.get("model_type") == "gpt2" else SMALL), **changes}
    )
    (folder / "config.json").write_text(config)
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder))
    randomize(model).to(dtype).save_pretrained(folder, **save_options)
    (folder / "config.json").write_text(config)
    return folder


def write_seeing_gemma(folder):
    """A Gemma 3 with an encoder of images."""
    text = {**SMALL, **FAMILIES["gemma3"]}
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    vision = {**sizes, "num_attention_heads": 2, "image_size": 8, "patch_size": 4}
    config = AutoConfig.for_model(
        "gemma3", text_config=text, vision_config=vision, mm_tokens_per_image=4
    )
    randomize(AutoModelForCausalLM.from_config(config)).save_pretrained(folder)
    return folder


def change_weights(folder, change):
    """`change` takes the dict of tensors, and returns the one to store."""
    path = folder / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    save_file(change(tensors), path, metadata={"format": "pt"})


def outgrow_f16(folder):
    """Gives a Gemma activations beyond 65,504, as the published ones have."""
    name = "model.layers.1.post_feedforward_layernorm.weight"
    change_weights(folder, lambda tensors: {**tensors, name: torch.full_like(tensors[name], 2**15)})
    return folder


def random_prompt(length):
    generator = torch.Generator().manual_seed(length)
    return torch.randint(VOCABULARY, (length,), generator=generator).tolist()


def generate(wick, folder, prompt, *flags, count=24, temperature=1, **options):
    """Samples, so that the reply wanders over the vocabulary."""
    ids = ",".join(map(str, prompt))
    reply = wick.json(
        *("generate", "-m", folder, "--prompt-ids", ids, "-n", count, "--ignore-eos"),
        *("--temperature", temperature, "--seed", 1, *flags),
        **options,
    )
    assert len(reply["tokens"]) == count
    return reply


def load(folder, dtype=torch.float32):
    return AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, attn_implementation="eager", experts_implementation="eager"
    )


@torch.no_grad()
def logprobs(model, prompt, tokens):
    """Of each of `tokens`, after the prompt and the tokens before it."""
    ids = torch.tensor([prompt + tokens[:-1]], device=model.device)
    logits = model(ids, logits_to_keep=len(tokens)).logits[0]
    return logits.float().cpu().log_softmax(-1)[range(len(tokens)), tokens]


def distance(actual, expected, quantile=1.0):
    return (torch.as_tensor(actual) - torch.as_tensor(expected)).abs().quantile(quantile).item()
