"""Writes a decoder with random weights, for the benchmarks that time a whole process."""

from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM


def word(token: int) -> str:
    """The text of a token. Words with spaces between them are one token each."""
    return f"w{token}"


def write_checkpoint(config_file: Path, folder: Path) -> None:
    config = AutoConfig.from_pretrained(config_file)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = AutoModelForCausalLM.from_config(config, dtype=config.dtype)
    model.save_pretrained(folder, max_shard_size="2GB")
    del model
    torch.cuda.empty_cache()

    vocabulary = {word(token): token for token in range(config.vocab_size)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token=word(0)))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.save(str(folder / "tokenizer.json"))
