"""Tiny models that give a scripted reply to one chat, under a real chat template."""

import json

import torch
from decoders import change_weights, write_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

END = "<|end|>"
# As in the real tokenizers, Qwen's markers are ordinary tokens and Llama's are special.
MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
SPECIAL = [END, "<|start|>", "<|python_tag|>", "<|eom_id|>"]
WIDTH = 320


def write_tokenizer(folder, template, special_markers, special=(), end=END):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    bytes_ = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    bytes_.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytes_.decoder = decoders.ByteLevel()
    bytes_.add_special_tokens([*SPECIAL, *special, end])
    (bytes_.add_special_tokens if special_markers else bytes_.add_tokens)(MARKERS)
    bytes_.save(str(folder / "tokenizer.json"))
    tokens = {"bos_token": "<|start|>", "eos_token": end}
    (folder / "tokenizer_config.json").write_text(json.dumps({**tokens, "chat_template": template}))
    return PreTrainedTokenizerFast(tokenizer_object=bytes_, chat_template=template, **tokens)


def write_scripted_model(
    folder, template, reply, messages, special_markers=False, special=(), end=END, **variables
):
    """A GPT-2 whose position embeddings spell `reply` and then `end`.

    They do so from where transformers' prompt ends, so one of another length garbles the reply.
    Where a mask rules the scripted token out, all the others are about equally likely.
    """
    folder.mkdir(exist_ok=True)
    tokenizer = write_tokenizer(folder, template, special_markers, special, end)
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, **variables)
    start = len(prompt["input_ids"]) - 1
    script = tokenizer.encode(reply + end)
    positions = start + len(script) + 256
    sizes = {"vocab_size": len(tokenizer), "n_embd": WIDTH, "n_head": 5, "n_positions": positions}
    ids = {"bos_token_id": None, "eos_token_id": None}
    write_model(folder, {"model_type": "gpt2", "n_layer": 1, "n_inner": 32, **sizes, **ids})

    def spell(tensors):
        tensors = {name: torch.zeros_like(tensor) for name, tensor in tensors.items()}
        tensors["transformer.ln_f.weight"] += 3
        tensors["transformer.wte.weight"] = torch.eye(len(tokenizer), WIDTH)
        tensors["transformer.wpe.weight"][:, tokenizer.eos_token_id] = 1000
        for position, token in enumerate(script, start):
            tensors["transformer.wpe.weight"][position] = 1000 * torch.eye(WIDTH)[token]
        return tensors

    change_weights(folder, spell)
    return folder
