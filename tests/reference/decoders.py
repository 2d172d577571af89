"""Small random models, and the log-probabilities that transformers gives for them."""

import json

import torch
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


def change_config(folder, changes):
    path = folder / "config.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def write_model(folder, changes=None, dtype=torch.float32, **save_options):
    """Its config.json holds SMALL and `changes`, spelt as they are here."""
    folder.mkdir(exist_ok=True)
    config = json.dumps({**SMALL, **(changes or {})})
    (folder / "config.json").write_text(config)
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder))
    # transformers' own initial weights are so small that most mistakes would not show.
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        if weight.dim() == 2:
            torch.nn.init.normal_(weight, std=1.2 / weight.shape[1] ** 0.5)
        else:
            torch.nn.init.normal_(weight, mean=0 if name.endswith("bias") else 1, std=0.3)
    model.to(dtype).save_pretrained(folder, **save_options)
    (folder / "config.json").write_text(config)
    return folder


def random_prompt(length):
    generator = torch.Generator().manual_seed(length)
    return torch.randint(VOCABULARY, (length,), generator=generator).tolist()


def generate(wick, folder, prompt, *flags, count=24, **options):
    """Samples, so that the reply wanders over the vocabulary."""
    ids = ",".join(map(str, prompt))
    reply = wick.json(
        *("generate", "-m", folder, "--prompt-ids", ids, "-n", count, "--ignore-eos"),
        *("--temperature", 1, "--seed", 1, *flags),
        **options,
    )
    assert len(reply["tokens"]) == count
    return reply


def load(folder, dtype=torch.float32):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, attn_implementation="eager")


@torch.no_grad()
def logprobs(model, prompt, tokens):
    """Of each of `tokens`, after the prompt and the tokens before it."""
    ids = torch.tensor([prompt + tokens[:-1]], device=model.device)
    logits = model(ids, logits_to_keep=len(tokens)).logits[0]
    return logits.float().cpu().log_softmax(-1)[range(len(tokens)), tokens]


def distance(actual, expected):
    return (torch.as_tensor(actual) - expected).abs().max().item()
