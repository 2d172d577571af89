"""Small random encoders with a tokenizer, and what transformers gives for them."""

import json
import random

import torch
import transformers
from decoders import randomize
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = [f"w{i}" for i in range(200)]
# RoBERTa and MPNet take id 1 for padding.
VOCABULARY = ["<s>", "<pad>", "</s>", "<unk>", *WORDS]
SMALL = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 64,
    "intermediate_size": 88,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 300,
    "pad_token_id": 1,
}
ROBERTA = {"type_vocab_size": 1, "layer_norm_eps": 1e-5}
MODERNBERT = {
    "model_type": "modernbert",
    "num_hidden_layers": 3,
    "global_attn_every_n_layers": 2,
    "local_attention": 20,
    "global_rope_theta": 5000.0,
    "local_rope_theta": 100.0,
    **dict.fromkeys(["bos_token_id", "cls_token_id"], 0),
    **dict.fromkeys(["eos_token_id", "sep_token_id"], 2),
}
# What each family brings, as changes to SMALL.
FAMILIES = {
    "bert": {"model_type": "bert"},
    "roberta": {**ROBERTA, "model_type": "roberta"},
    "xlm-roberta": {**ROBERTA, "model_type": "xlm-roberta", "hidden_act": "gelu_new"},
    "camembert": {**ROBERTA, "model_type": "camembert", "tie_word_embeddings": False},
    "distilbert": {"model_type": "distilbert", "activation": "relu"},
    "mpnet": {"model_type": "mpnet"},
    "modernbert": MODERNBERT,
    "modernbert-biased": {
        **MODERNBERT,
        **dict.fromkeys(["norm_bias", "attention_bias", "mlp_bias", "classifier_bias"], True),
        "decoder_bias": False,
        "classifier_pooling": "mean",
        "classifier_activation": "silu",
    },
    "qwen3": {"model_type": "qwen3", "num_key_value_heads": 2, "head_dim": 32},
}
ENCODERS = [family for family in FAMILIES if family != "qwen3"]
DISTILBERT_KEYS = {
    "hidden_size": "dim",
    "intermediate_size": "hidden_dim",
    "num_hidden_layers": "n_layers",
    "num_attention_heads": "n_heads",
}


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def write_tokenizer(folder):
    ids = {token: i for i, token in enumerate(VOCABULARY)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(VOCABULARY[:4])
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> $B:1 </s>:1", [("<s>", 0), ("</s>", 2)]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>"}
    write_json(folder / "tokenizer_config.json", {**settings, "eos_token": "</s>"})


def write_encoder(folder, family, head="", changes=None, alter=None):
    """Returns the model, whose class is AutoModel + `head`. `alter` may change its weights.

    Its config.json holds only the keys above and `changes`, spelt as they are here."""
    config = {**SMALL, **FAMILIES[family], **(changes or {})}
    if family == "distilbert":
        config = {DISTILBERT_KEYS.get(key, key): value for key, value in config.items()}
    write_json(folder / "config.json", config)
    model = getattr(transformers, f"AutoModel{head}").from_config(
        transformers.AutoConfig.from_pretrained(folder), attn_implementation="eager"
    )
    randomize(model).eval().requires_grad_(False)
    if alter:
        alter(model)
    model.save_pretrained(folder)
    write_json(folder / "config.json", {**config, "architectures": [type(model).__name__]})
    write_tokenizer(folder)
    return model


def random_texts(lengths):
    words = random.Random(len(lengths))
    return [" ".join(words.choices(WORDS, k=length)) for length in lengths]


def encode(folder, text, second=None, limit=None):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    if limit:
        tokenizer.enable_truncation(limit)
    return tokenizer.encode(text, second)


def forward(model, encoding):
    """The hidden states or the logits of one sequence."""
    inputs = {"input_ids": torch.tensor([encoding.ids])}
    if model.config.model_type == "bert":
        inputs["token_type_ids"] = torch.tensor([encoding.type_ids])
    return model(**inputs)[0][0]


POOLINGS = {
    "cls": lambda rows: rows[0],
    "mean": lambda rows: rows.mean(0),
    "last-token": lambda rows: rows[-1],
    "splade": lambda rows: rows.relu().log1p().amax(0),
}


def pooled(model, folder, texts, pooling):
    return torch.stack([POOLINGS[pooling](forward(model, encode(folder, text))) for text in texts])


def embed(wick, folder, texts, *flags, device="cpu", **options):
    lines = "".join(f"{text}\n" for text in texts)
    command = ("embed", "-m", folder, "--prompt-file", "-", "--device", device, *flags)
    return torch.tensor(wick.json(*command, stdin=lines, **options)["embeddings"])


def least_cosine(actual, expected):
    """NaN if anything is not finite."""
    actual, expected = torch.as_tensor(actual).double(), torch.as_tensor(expected).double()
    assert actual.shape == expected.shape
    return torch.cosine_similarity(actual, expected, dim=-1).min().item()
