"""Writes a decoder with random weights, for the benchmarks that time a whole process.

As a program, it takes a config and a folder, and writes one that `wick quantize` takes.
"""

import sys
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM


def word(token: int) -> str:
    """The text of a token. Words with spaces between them are one token each."""
    return f"w{token}"


def write_weights(config_file: Path, folder: Path) -> int:
    """Returns the size of the vocabulary."""
    config = AutoConfig.from_pretrained(config_file)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = AutoModelForCausalLM.from_config(config, dtype=config.dtype)
    if getattr(config, "num_experts_per_tok", None):
        # Or else attention's averages drown the tokens, and all choose the same experts.
        torch.nn.init.normal_(model.get_input_embeddings().weight)
    model.save_pretrained(folder, max_shard_size="2GB")
    del model
    torch.cuda.empty_cache()
    return int(config.vocab_size)


def write_byte_tokenizer(folder: Path) -> None:
    """One that GGUF can hold. It has a merge, since the gguf package writes no empty list."""
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "ab"]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, [("a", "b")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))


def write_checkpoint(config_file: Path, folder: Path) -> None:
    vocabulary = {word(token): token for token in range(write_weights(config_file, folder))}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token=word(0)))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.save(str(folder / "tokenizer.json"))


if __name__ == "__main__":
    write_weights(Path(sys.argv[1]), Path(sys.argv[2]))
    write_byte_tokenizer(Path(sys.argv[2]))
