"""Small random models that also have a tokenizer, with a token for each byte."""

import json

import torch
from decoders import FAMILIES, write_model
from gguf import GGUFReader
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

START, END = 256, 257
TEXT = " ".join(f"Line {i} has {i * i % 97} words, café." for i in range(20))


def write_text_model(folder, changes=None, dtype=torch.float32, marks_start=True):
    ids = {"vocab_size": END + 1, "bos_token_id": START, "eos_token_id": END, "pad_token_id": None}
    write_model(folder, {**ids, **(changes or {})}, dtype)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    if marks_start:
        start = [("<s>", START)]
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=start)
    tokenizer.save(str(folder / "tokenizer.json"))
    template = "{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}assistant:"
    settings = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def encode(folder, text):
    return Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids


def write_wide_model(folder, family="llama", changes=None):
    """Its rows are whole blocks of any type."""
    sizes = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 3}
    if family == "gpt2":
        sizes = {"n_embd": 256, "n_inner": 256, "n_layer": 3}
    elif family == "qwen3_moe":
        sizes |= {"moe_intermediate_size": 256, "num_experts": 4}
    config = {**FAMILIES.get(family, {}), **sizes, **(changes or {})}
    return write_text_model(folder, config, torch.float16)


def quantize(wick, source, kind, output, *flags):
    wick.json("quantize", "-m", source, "--type", kind, "-o", output, *flags)
    return output


def tensor_types(file):
    return {tensor.name: tensor.tensor_type.name.lower() for tensor in GGUFReader(file).tensors}
