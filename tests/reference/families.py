"""Small configs of the families that go beyond Llama's layer, as changes to decoders.SMALL."""

WINDOW = 37
# Fewer keys than the prompts have, so that the indexers decide.
BUDGET = 72
GROUPED = {"num_key_value_heads": 2}
EXPERTS = {"num_experts_per_tok": 3, "moe_intermediate_size": 32}
GROUP_ROUTER = {
    **EXPERTS,
    "n_routed_experts": 12,
    "n_group": 3,
    "topk_group": 2,
    "routed_scaling_factor": 1.5,
    "norm_topk_prob": True,
}
YARN = {"rope_type": "yarn", "factor": 32.0, "original_max_position_embeddings": 128}

QWEN_HYBRID = {
    **GROUPED,
    "head_dim": 64,
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
}
QWEN_EXPERTS = {**EXPERTS, "num_experts": 12, "shared_expert_intermediate_size": 64}
QWEN4 = {
    **QWEN_HYBRID,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.25},
    "hc_count": 3,
    "hc_lowrank": 32,
    "indexer_n_heads": 16,
    "indexer_head_dim": 32,
    "indexer_budget": BUDGET,
}
GEMMA4 = {
    **GROUPED,
    "model_type": "gemma4_text",
    "head_dim": 32,
    "global_head_dim": 64,
    "sliding_window": WINDOW,
    "layer_types": ["sliding_attention", "full_attention"],
    "hidden_size_per_layer_input": 0,
    "num_kv_shared_layers": 0,
    "final_logit_softcapping": 5.0,
    "tie_word_embeddings": True,
}
NEMOTRON = {
    **GROUPED,
    "model_type": "nemotron_h",
    "head_dim": 64,
    "num_hidden_layers": 4,
    "mamba_num_heads": 8,
    "mamba_head_dim": 16,
    "n_groups": 2,
    "ssm_state_size": 32,
    "chunk_size": 32,
}
NEMOTRON_MOE = {
    **NEMOTRON,
    **GROUP_ROUTER,
    "hybrid_override_pattern": "ME*M",
    "moe_shared_expert_intermediate_size": 64,
    "n_shared_experts": 1,
    "n_group": 1,
    "topk_group": 1,
}
LFM2 = {**GROUPED, "num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"]}
LATENT = {
    **GROUP_ROUTER,
    "first_k_dense_replace": 1,
    "n_shared_experts": 2,
    "q_lora_rank": 32,
    "kv_lora_rank": 64,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "v_head_dim": 32,
    "rope_scaling": {**YARN, "mscale": 0.7, "mscale_all_dim": 0.7},
}
INDEXED = {**LATENT, "index_n_heads": 24, "index_head_dim": 32, "index_topk": BUDGET}

ARCHITECTURES = {
    "qwen3_5": {**QWEN_HYBRID, "model_type": "qwen3_5_text"},
    "qwen3_5_moe": {**QWEN_HYBRID, **QWEN_EXPERTS, "model_type": "qwen3_5_moe_text"},
    "qwen3_next": {**QWEN_HYBRID, **QWEN_EXPERTS, "model_type": "qwen3_next"},
    "qwen4": {**QWEN4, "model_type": "qwen4_text", "output_gate_type": "sigmoid"},
    "qwen4_moe": {
        **QWEN4,
        **QWEN_EXPERTS,
        "model_type": "qwen4_moe_text",
        "ple_layer_ids": [1, 3],
        "heads_per_ngram": 2,
        "ngram_vocab_size_base": 100,
        "split_ngram_parts": 4,
        "eos_token_id": 7,
    },
    "gemma4": {**GEMMA4, "attention_k_eq_v": True, "num_global_key_value_heads": 1},
    "gemma4_e2b": {
        **GEMMA4,
        "num_hidden_layers": 4,
        "layer_types": GEMMA4["layer_types"] * 2,
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
        "hidden_size_per_layer_input": 32,
        "vocab_size_per_layer_input": 211,
    },
    "gemma4_moe": {
        **GEMMA4,
        "enable_moe_block": True,
        "num_experts": 12,
        "top_k_experts": 3,
        "moe_intermediate_size": 32,
    },
    "gpt_oss": {
        **GROUPED,
        "model_type": "gpt_oss",
        "head_dim": 64,
        "intermediate_size": 96,
        "sliding_window": WINDOW,
        "num_local_experts": 6,
        "num_experts_per_tok": 2,
        "swiglu_limit": 1.5,
        "rope_scaling": {**YARN, "truncate": False},
    },
    "nemotron_h": {**NEMOTRON, "hybrid_override_pattern": "M-*M"},
    "nemotron_h_moe": NEMOTRON_MOE,
    "nemotron_h_latent": {**NEMOTRON_MOE, "moe_latent_size": 32},
    "lfm2": {**LFM2, "model_type": "lfm2", "block_multiple_of": 32},
    "lfm2_moe": {
        **LFM2,
        **EXPERTS,
        "model_type": "lfm2_moe",
        "num_experts": 12,
        "num_dense_layers": 1,
    },
    "glm4_moe": {
        **GROUPED,
        **GROUP_ROUTER,
        "model_type": "glm4_moe",
        "head_dim": 64,
        "attention_bias": True,
        "use_qk_norm": True,
        "first_k_dense_replace": 1,
        "n_shared_experts": 1,
    },
    "deepseek_v2": {
        **LATENT,
        "model_type": "deepseek_v2",
        "q_lora_rank": None,
        "topk_method": "group_limited_greedy",
        "norm_topk_prob": False,
    },
    "deepseek_v3": {**LATENT, "model_type": "deepseek_v3"},
    "glm4_moe_lite": {**LATENT, "model_type": "glm4_moe_lite", "rope_scaling": None},
    "deepseek_v32": {**INDEXED, "model_type": "deepseek_v32"},
    "glm_moe_dsa": {
        **INDEXED,
        "model_type": "glm_moe_dsa",
        "num_hidden_layers": 3,
        "indexer_types": ["full", "full", "shared"],
        "rope_scaling": None,
    },
    "smollm3": {**GROUPED, "model_type": "smollm3", "pad_token_id": 0, "num_hidden_layers": 4},
    "granite": {
        **GROUPED,
        "model_type": "granite",
        "embedding_multiplier": 6.0,
        "residual_multiplier": 0.4,
        "attention_multiplier": 0.1,
        "logits_scaling": 2.0,
    },
    "ministral3": {
        **GROUPED,
        "model_type": "ministral3",
        "head_dim": 64,
        "rope_parameters": {
            **YARN,
            "rope_theta": 1e4,
            "mscale": 1.0,
            "mscale_all_dim": 1.0,
            "llama_4_scaling_beta": 0.5,
        },
    },
}
# Between them, these have every kind of layer and of stored tensor.
UNLIKE = [
    "qwen3_next",
    "gemma4_e2b",
    "gemma4_moe",
    "gpt_oss",
    "nemotron_h_latent",
    "lfm2_moe",
    "deepseek_v3",
    "qwen4",
]
