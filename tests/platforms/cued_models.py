"""Tiny models whose reply depends only on the last token of the prompt."""

import itertools

import torch
from decoders import change_weights, write_model
from scripted_models import END, write_tokenizer


def write_cued_model(folder, template, scripts):
    """A script is a cue and the pieces of its reply, each of which becomes a token.

    A piece has the same successor wherever it comes, so a script that repeats one never ends.
    """
    folder.mkdir(exist_ok=True)
    tokenizer = write_tokenizer(folder, template, special_markers=False)
    tokenizer.add_tokens([piece for script in scripts for piece in script])
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    size, width = len(tokenizer), 384
    sizes = {"vocab_size": size, "hidden_size": width, "max_position_embeddings": 2**18}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 32}
    ids = {"bos_token_id": None, "eos_token_id": None}
    write_model(folder, {"num_hidden_layers": 1, **sizes, **heads, **ids})

    successors = torch.full((size,), tokenizer.convert_tokens_to_ids(END))
    for script in scripts:
        for token, successor in itertools.pairwise(tokenizer.convert_tokens_to_ids(script)):
            successors[token] = successor

    def follow(tensors):
        tensors = {name: torch.zeros_like(tensor) for name, tensor in tensors.items()}
        tensors["model.norm.weight"] += 3
        tensors["model.embed_tokens.weight"] = torch.eye(size, width)
        tensors["lm_head.weight"][successors, torch.arange(size)] = 1
        return tensors

    change_weights(folder, follow)
    return folder
