"""LanguageModel's logits, and the gradients of adapters, beside transformers."""

import pytest
import torch
import wick
from decoders import FAMILIES, VOCABULARY, load, long_rope, write_model
from learning import code_blocks, losses_in, on_every_device, run_example, to_torch, to_wick
from safetensors.torch import load_file
from text_models import encode, write_text_model

RANK = 4
MODELS = {
    "llama": {"num_key_value_heads": 2, "attention_bias": True, "mlp_bias": True},
    **FAMILIES,
    "phi3": {**FAMILIES["phi3"], **long_rope(16, 32)},
}
# Where transformers has a projection, if not under its own name, and which share of that one's
# outputs it is.
PHI = {
    "q_proj": ("qkv_proj", 0),
    "k_proj": ("qkv_proj", 1 / 2),
    "v_proj": ("qkv_proj", 3 / 4),
    "gate_proj": ("gate_up_proj", 0),
    "up_proj": ("gate_up_proj", 1 / 2),
}
GPT2 = {
    "q_proj": ("attn.c_attn", 0),
    "k_proj": ("attn.c_attn", 1 / 3),
    "v_proj": ("attn.c_attn", 2 / 3),
    "o_proj": ("attn.c_proj", 0),
    "up_proj": ("mlp.c_fc", 0),
    "down_proj": ("mlp.c_proj", 0),
}


def attach(model, name, a, b):
    *path, last = name.split(".")
    start = 0
    if model.config.model_type == "gpt2" and path:
        path, (last, start) = ["transformer.h", path[2]], GPT2[last]
    elif model.config.model_type == "phi3":
        last, start = PHI.get(last, (last, 0))

    def add(_, inputs, output):
        before = round(start * output.shape[-1])
        term = (inputs[0].float() @ a.T @ b.T).to(output.dtype)
        return output + torch.nn.functional.pad(term, (before, output.shape[-1] - before - len(b)))

    model.get_submodule(".".join([*path, last])).register_forward_hook(add)


def random_problem(model):
    """Ids that outrun the families' windows, and the two matrices of each projection's adapter."""
    torch.manual_seed(0)
    return torch.randint(VOCABULARY, (2, 51)), {
        p.name: (
            torch.randn(RANK, p.in_features) / p.in_features**0.5,
            torch.randn(p.out_features, RANK) * 0.1,
        )
        for p in model.projections
    }


def run_wick(model, ids, pairs):
    """The logits, and then the gradients."""
    pairs = {name: [to_wick(x, model.device, True) for x in pair] for name, pair in pairs.items()}
    adapters = {name: lambda x, a=a, b=b: x.float() @ a.T @ b.T for name, (a, b) in pairs.items()}
    logits = model(to_wick(ids[:, :-1]), adapters)
    targets = to_wick(ids[:, 1:].flatten(), model.device)
    wick.nn.functional.cross_entropy(logits.flatten(0, 1), targets).backward()
    return [to_torch(logits)] + [to_torch(x.grad) for pair in pairs.values() for x in pair]


def run_transformers(model, ids, pairs):
    pairs = {name: [x.clone().requires_grad_() for x in pair] for name, pair in pairs.items()}
    for name, pair in pairs.items():
        attach(model, name, *pair)
    logits = model.requires_grad_(False)(ids[:, :-1]).logits.float()
    torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten()).backward()
    return [logits.detach()] + [x.grad for pair in pairs.values() for x in pair]


def largest_error(results, expected):
    return max(((a - b).norm() / b.norm()).item() for a, b in zip(results, expected, strict=True))


@on_every_device
@pytest.mark.parametrize("family", MODELS)
def test_gradients_match_transformers(family, device, tmp_path):
    folder = write_model(tmp_path, MODELS[family])
    model = wick.LanguageModel(folder, device=device, dtype=wick.float32)
    problem = random_problem(model)
    assert largest_error(run_wick(model, *problem), run_transformers(load(folder), *problem)) < 1e-4


@on_every_device
@pytest.mark.parametrize("family", ["llama", "qwen3", "gemma2"])
def test_bf16_gradients_are_as_close_as_those_of_transformers(family, device, tmp_path):
    folder = write_model(tmp_path, MODELS[family], torch.bfloat16)
    model = wick.LanguageModel(folder, device=device, dtype=wick.bfloat16)
    problem = random_problem(model)
    exact = run_transformers(load(folder), *problem)
    theirs = largest_error(run_transformers(load(folder, torch.bfloat16), *problem), exact)
    assert largest_error(run_wick(model, *problem), exact) < 1.5 * theirs


def round_to_8_bits(_, inputs):
    """As the CPU does before a quantized product. The gradient passes straight through."""
    blocks = inputs[0].detach().unflatten(-1, (-1, 32))
    step = blocks.abs().amax(-1, keepdim=True) / 127
    return inputs[0] + ((blocks / step).round() * step - blocks).flatten(-2)


@on_every_device
@pytest.mark.parametrize("kind", ["Q8_0", "Q4_0"])
def test_gradients_pass_through_quantized_weights(kind, device, tmp_path):
    """The weights are ones that the format holds exactly, so only the activations are rounded."""
    gguf = pytest.importorskip("gguf")
    from gguf_files import write_gguf

    folder = write_model(tmp_path / "model", {"hidden_size": 256, "intermediate_size": 256})
    reference, blocks = load(folder), gguf.GGMLQuantizationType[kind]
    for weight in (x.detach() for x in reference.parameters() if x.dim() == 2):
        weight.copy_(torch.tensor(gguf.dequantize(gguf.quantize(weight.numpy(), blocks), blocks)))
    reference.save_pretrained(folder)
    file = write_gguf(folder, tmp_path / "model.gguf", types=lambda name: kind)
    model = wick.LanguageModel(file, device=device)
    problem = random_problem(model)
    exact, rounding = run_transformers(reference, *problem), load(folder)
    for layer in (x for x in rounding.modules() if isinstance(x, torch.nn.Linear)):
        layer.register_forward_pre_hook(round_to_8_bits)
    theirs = largest_error(run_transformers(rounding, *problem), exact)
    assert largest_error(run_wick(model, *problem), exact) < 1.5 * theirs


def test_the_adapters_of_the_docs_learn(tmp_path):
    code = code_blocks("fine-tuning.md", "python")[-1]
    names = {"wick": wick, "nn": wick.nn, "F": wick.nn.functional, "ids": wick.arange(9)[None]}
    exec(code.replace("HuggingFaceTB/SmolLM2-135M", str(write_model(tmp_path))), names)
    assert [bool(pair[1].weight.grad.any()) for pair in names["lora"].values()] == [True] * 4


def test_the_model_brings_its_tokenizer(tmp_path):
    model = wick.LanguageModel(write_text_model(tmp_path), device="cpu")
    assert model.tokenizer.encode("café") == encode(tmp_path, "café")


def test_an_adapters_exception_comes_through(tmp_path):
    model = wick.LanguageModel(write_model(tmp_path), device="cpu")
    ids = wick.zeros(1, 2, dtype=wick.int64)
    with pytest.raises(ZeroDivisionError):
        model(ids, {"lm_head": lambda x: 1 / 0})
    assert wick.is_grad_enabled()
    assert not model(ids).requires_grad


@on_every_device
def test_the_example_learns_a_text_that_transformers_then_knows(device, tmp_path):
    text = "The quick brown fox jumps over the lazy dog."
    (tmp_path / "text").write_text(text)
    folder, saved = write_text_model(tmp_path / "model"), tmp_path / "adapters.safetensors"
    output = run_example("lora", device, folder, tmp_path / "text", saved, 100)
    assert f"after: <s>{text[:23]}" in output
    assert f"before: <s>{text[:23]}" not in output

    model, adapters = load(folder), load_file(saved)
    for name in {key.rsplit(".", 2)[0] for key in adapters}:
        attach(
            model, name, adapters[f"{name}.lora_A.weight"], 2 * adapters[f"{name}.lora_B.weight"]
        )
    ids = torch.tensor([encode(folder, text)])
    assert model(ids, labels=ids).loss.item() == pytest.approx(losses_in(output)[-1], abs=0.02)
