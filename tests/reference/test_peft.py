"""LoRA adapters as files, beside PEFT: in both directions, merged, and on the command line."""

import json
import shutil

import pytest
import torch
import transformers
import wick as package
from decoders import (
    FAMILIES,
    GROUPED,
    VOCABULARY,
    distance,
    generate,
    load,
    logprobs,
    random_prompt,
    write_model,
    write_seeing_gemma,
)
from learning import code_blocks, on_every_device, to_torch, to_wick
from safetensors.torch import load_file, save_file
from test_distributed import Ranks, every_engine
from text_models import quantize, write_text_model, write_wide_model

peft = pytest.importorskip("peft")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CPU = ("--device", "cpu", "--threads", 1)
IDS = torch.tensor(random_prompt(24)).view(2, 12)
PROMPT = random_prompt(9)
MODELS = ["llama", *FAMILIES, "seeing_gemma"]
ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]


def write_family(folder, family):
    if family == "seeing_gemma":
        return write_seeing_gemma(folder)
    return write_model(folder, FAMILIES.get(family, GROUPED))


def write_adapter(base, folder, safe_serialization=True, **settings):
    """Returns PEFT's model, with random factors."""
    settings = {"r": 4, "lora_alpha": 6, "target_modules": "all-linear", **settings}
    model = peft.get_peft_model(load(base), peft.LoraConfig(task_type="CAUSAL_LM", **settings))
    torch.manual_seed(1)
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.1)
    model.save_pretrained(folder, safe_serialization=safe_serialization)
    return model.eval()


def edit_adapter(folder, **changes):
    path = folder / "adapter_config.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def open_base(folder, device="cpu", **options):
    return package.LanguageModel(folder, device=device, dtype=package.float32, **options)


def randomized(model):
    package.manual_seed(0)
    for name, factor in model.named_parameters():
        if "lora_B" in name:
            package.nn.init.normal_(factor, std=0.1)
    return model.eval()


@torch.no_grad()
def gap(ours, theirs):
    return distance(to_torch(ours(to_wick(IDS))), theirs(IDS).logits)


def reply_gap(wick, model, reference, *flags):
    reply = generate(wick, model, PROMPT, *flags, count=6)
    return distance(reply["logprobs"], logprobs(reference, PROMPT, reply["tokens"]))


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("llama"), GROUPED)


@pytest.fixture(scope="module")
def tuned(llama, tmp_path_factory):
    """An adapter's folder, and PEFT's model with it."""
    folder = tmp_path_factory.mktemp("adapter")
    return folder, write_adapter(llama, folder, target_modules=[*ATTENTION, "down_proj", "lm_head"])


@pytest.fixture
def adapter(tuned, tmp_path):
    return shutil.copytree(tuned[0], tmp_path / "adapter")


@on_every_device
@pytest.mark.parametrize("family", MODELS)
def test_adapters_of_peft_load_and_merge(family, device, tmp_path):
    folder = write_family(tmp_path / "base", family)
    targets = ATTENTION if family in ("mixtral", "qwen3_moe") else "all-linear"
    theirs = write_adapter(folder, tmp_path / "adapter", target_modules=targets)
    base = open_base(folder, device)
    ours = package.LoraModel.load(base, tmp_path / "adapter")
    assert gap(ours, theirs) < 1e-3
    merged = ours.merged()
    assert gap(merged, theirs) < 1e-3
    assert gap(base, theirs) > 0.1
    merged.save(tmp_path / "merged")
    assert gap(ours, load(tmp_path / "merged")) < 1e-3


@pytest.mark.parametrize("family", MODELS)
def test_peft_loads_our_adapters(family, tmp_path):
    folder = write_family(tmp_path / "base", family)
    ours = randomized(package.LoraModel(open_base(folder), rank=3, alpha=5, dropout=0.5))
    ours.save(tmp_path / "adapter")
    assert gap(ours, peft.PeftModel.from_pretrained(load(folder), tmp_path / "adapter")) < 1e-3
    assert gap(ours, load(folder)) > 0.1


@pytest.mark.parametrize(
    "settings",
    [
        {"use_rslora": True, "init_lora_weights": "gaussian", "safe_serialization": False},
        {"rank_pattern": {"k_proj": 2, r"^model\.layers\.1.*": 6}, "alpha_pattern": {"mlp.*": 1.5}},
        {"target_modules": ATTENTION, "layers_to_transform": [1], "layers_pattern": "layers"},
        {"target_modules": ATTENTION, "layers_to_transform": 0},
        {"target_modules": r".*\.(q|up)_proj", "exclude_modules": ["layers.0.mlp.up_proj"]},
    ],
)
def test_settings_mean_what_they_do_in_peft(llama, settings, tmp_path):
    write_adapter(llama, tmp_path / "theirs", **settings)
    theirs = peft.PeftModel.from_pretrained(load(llama), tmp_path / "theirs")
    ours = package.LoraModel.load(open_base(llama), tmp_path / "theirs")
    assert gap(ours, theirs) < 1e-3
    ours.save(tmp_path / "ours")
    assert gap(ours, peft.PeftModel.from_pretrained(load(llama), tmp_path / "ours")) < 1e-3


def test_tensors_that_the_config_does_not_target_are_left_out(llama, adapter):
    edit_adapter(adapter, layers_to_transform=[1])
    theirs = peft.PeftModel.from_pretrained(load(llama), adapter)
    assert gap(package.LoraModel.load(open_base(llama), adapter), theirs) < 1e-3


@pytest.mark.parametrize("family", ["gemma2", "gpt2", "seeing_gemma"])
def test_an_adapter_of_a_tied_head_leaves_the_embedding_alone(wick, family, tmp_path):
    folder = write_family(tmp_path / "base", family)
    theirs = write_adapter(folder, tmp_path / "adapter", target_modules=["lm_head"])
    assert reply_gap(wick, folder, theirs, "--adapter", tmp_path / "adapter", *CPU) < 1e-3
    ours = package.LoraModel.load(open_base(folder), tmp_path / "adapter")
    ours.merged().save(tmp_path / "merged")
    assert gap(ours, theirs) < 1e-3
    assert gap(ours, load(tmp_path / "merged")) < 1e-3


def test_gradients_match_those_of_peft(tmp_path):
    folder = write_family(tmp_path / "base", "phi3")
    theirs = write_adapter(folder, tmp_path / "adapter")
    ours = package.LoraModel.load(open_base(folder), tmp_path / "adapter")
    theirs(IDS).logits.square().mean().backward()
    (ours(to_wick(IDS)) ** 2).mean().backward()
    for name, factor in ours.named_parameters():
        expected = theirs.base_model.model.get_parameter(name.replace("weight", "default.weight"))
        assert distance(to_torch(factor.grad), expected.grad) < 1e-4, name


def test_training_goes_on_from_a_checkpoint(llama, tmp_path):
    first = randomized(package.LoraModel(open_base(llama), targets="q_proj"))
    package.save_checkpoint(tmp_path / "run", first, package.optim.AdamW(first.parameters()))
    second = package.LoraModel(first.base, targets="q_proj")
    package.load_checkpoint(tmp_path / "run", second)
    assert second(to_wick(IDS)).tolist() == first(to_wick(IDS)).tolist()


def test_the_round_trip_of_the_docs_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = write_text_model(tmp_path / "base")
    names = {"wick": package, "nn": package.nn, "F": package.nn.functional}
    names["batches"], names["ids"] = [to_wick(IDS)] * 3, to_wick(IDS)
    for code in code_blocks("fine-tuning.md", "python")[:3]:
        exec(code.replace("HuggingFaceTB/SmolLM2-135M", str(folder)), names)
    losses = [load(each)(IDS, labels=IDS).loss for each in (folder, "my-adapter", "my-model")]
    assert losses[1] < losses[0] > losses[2]


# The command line.


def test_every_way_to_name_an_adapter(wick, llama, tuned, tmp_path):
    adapter, theirs = tuned
    both = shutil.copytree(adapter, shutil.copytree(llama, tmp_path / "both"), dirs_exist_ok=True)
    edit_adapter(both, base_model_name_or_path=str(tmp_path / "gone"))
    assert reply_gap(wick, llama, theirs, "--adapter", adapter, *CPU) < 1e-3
    for name in (adapter, adapter / "adapter_model.safetensors", both, both / "model.safetensors"):
        assert reply_gap(wick, name, theirs, *CPU) < 1e-3
    assert "already" in wick.error("generate", "-m", both, "--adapter", adapter, "--prompt-ids", 1)
    reply = package.Generator(llama, adapter=adapter, device="cpu").generate(PROMPT, max_tokens=4)
    assert distance(reply.logprobs, logprobs(theirs, PROMPT, reply.tokens)) < 1e-3


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_light_adapter_of_bf16_weights_is_not_rounded_away(wick, family, tmp_path):
    base, adapter = write_family(tmp_path / "base", family), tmp_path / "adapter"
    load(base).bfloat16().save_pretrained(base)
    theirs = write_adapter(base, adapter, lora_alpha=0.01)
    effect = reply_gap(wick, base, theirs, *CPU)
    assert reply_gap(wick, base, theirs, "--adapter", adapter, *CPU) < effect / 20
    frozen = package.LanguageModel(base, device="cpu")
    assert gap(package.LoraModel.load(frozen, adapter).merged(), theirs) < gap(frozen, theirs) / 20


@every_engine
def test_ranks_merge_their_shares(llama, tuned, device):
    assert reply_gap(Ranks(device, 2), llama, tuned[1], "--adapter", tuned[0]) < 1e-3


def test_an_adapter_as_the_model_brings_its_chat_template(wick, tmp_path):
    base, adapter = write_text_model(tmp_path / "base"), tmp_path / "adapter"
    write_adapter(base, adapter)
    for file in base.glob("tokenizer*"):
        shutil.copy(file, adapter)
    (adapter / "chat_template.jinja").write_text("{{ messages[0].content }}")
    assert wick.json("chat", "-m", adapter, "-n", 1, *CPU, stdin="abc")["prompt_tokens"] == 3
    flags = ("-m", base, "--adapter", adapter, "-n", 1, *CPU)
    assert wick.json("chat", *flags, stdin="abc")["prompt_tokens"] == len("user:abc;assistant:")


@pytest.mark.parametrize("family", ["llama", "phi3", "gpt2"])
def test_gguf_bases_and_outputs(wick, family, tmp_path):
    base, adapter = write_wide_model(tmp_path / "base", family), tmp_path / "adapter"
    theirs = write_adapter(base, adapter)
    plain = quantize(wick, base, "f16", tmp_path / "plain.gguf")
    assert reply_gap(wick, plain, theirs, "--adapter", adapter, "--dtype", "f32", *CPU) < 1e-3
    for source in (base, plain):
        merged = quantize(wick, source, "f16", tmp_path / "merged.gguf", "--adapter", adapter)
        assert reply_gap(wick, merged, theirs, *CPU) < 1e-2  # The sums are rounded to f16.

    ours = randomized(package.LoraModel(open_base(plain), targets=["v_proj", "up_proj"]))
    ours.save(tmp_path / "ours")
    assert gap(ours, peft.PeftModel.from_pretrained(load(base), tmp_path / "ours")) < 1e-3


def test_an_adapter_is_merged_before_quantizing(wick, tmp_path):
    base, adapter = write_wide_model(tmp_path / "base"), tmp_path / "adapter"
    write_adapter(base, adapter)
    file = quantize(wick, base, "q8_0", tmp_path / "merged.gguf", "--adapter", adapter)
    on_loading = generate(wick, base, PROMPT, "--adapter", adapter, "--quant", "q8_0", *CPU)
    assert distance(on_loading["logprobs"], generate(wick, file, PROMPT, *CPU)["logprobs"]) < 1e-3


def test_an_adapter_runs_beside_weights_that_are_stored_quantized(wick, tmp_path):
    base, adapter = write_wide_model(tmp_path / "base"), tmp_path / "adapter"
    theirs = write_adapter(base, adapter, lora_alpha=24)
    file = quantize(wick, base, "q8_0", tmp_path / "base.gguf")
    rounding = reply_gap(wick, file, load(base), *CPU)
    assert reply_gap(wick, file, theirs, "--adapter", adapter, *CPU) < 4 * rounding
    assert reply_gap(wick, file, theirs, *CPU) > 12 * rounding
    command = ("quantize", "-m", file, "--type", "q8_0", "-o", tmp_path / "again.gguf")
    assert "round the adapter away" in wick.error(*command, "--adapter", adapter)


@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16])
def test_an_encoder_decoder_runs_an_adapter(wick, stored, tmp_path):
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 48, "num_heads": 2, "num_layers": 2}
    config = transformers.T5Config(vocab_size=VOCABULARY, decoder_start_token_id=0, **sizes)
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    model = transformers.T5ForConditionalGeneration(config)
    model.to(stored).save_pretrained(base)
    model.float()
    settings = {"target_modules": "all-linear", "init_lora_weights": False}
    theirs = peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_2_SEQ_LM", **settings))
    theirs.eval().requires_grad_(False).save_pretrained(adapter)
    reply = generate(wick, base, PROMPT, "--adapter", adapter, *CPU, count=4)
    decoded = torch.tensor([[0, *reply["tokens"][:-1]]])
    logits = theirs(input_ids=torch.tensor([PROMPT]), decoder_input_ids=decoded).logits[0]
    assert distance(reply["logprobs"], logits.log_softmax(-1)[range(4), reply["tokens"]]) < 1e-3


# What is refused.


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"use_dora": True}, "use_dora is set"),
        ({"bias": "all"}, 'bias is "all"'),
        ({"lora_bias": True}, "lora_bias is set"),
        ({"modules_to_save": ["norm"]}, "modules_to_save is set"),
        ({"target_parameters": ["experts.down_proj"]}, "target_parameters is set"),
        ({"layer_replication": [[0, 2], [0, 2]]}, "layer_replication is set"),
        ({"alora_invocation_tokens": [0]}, "alora_invocation_tokens is set"),
        ({"some_new_method": {"on": 1}}, "some_new_method is set"),
        ({"peft_type": "IA3"}, 'peft_type is "IA3"'),
        ({"task_type": "SEQ_CLS"}, 'task_type is "SEQ_CLS"'),
        ({"init_lora_weights": "pissa_niter_4"}, 'init_lora_weights is "pissa_niter_4"'),
        ({"init_lora_weights": "olora"}, 'init_lora_weights is "olora"'),
        ({"r": 8}, "has rank 4, but adapter_config.json gives it 8"),
        ({"lora_alpha": "6"}, "lora_alpha must be a number"),
        ({"rank_pattern": {"(": 4}}, "rank_pattern: the pattern"),
        ({"target_modules": ["c_attn"]}, "adapts none"),
    ],
)
def test_a_setting_is_refused_by_name(llama, adapter, changes, cause):
    edit_adapter(adapter, **changes)
    with pytest.raises(package.Error, match=cause):
        package.LoraModel.load(open_base(llama), adapter)


QUERY = "base_model.model.model.layers.0.self_attn.q_proj"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({f"{QUERY}.lora_B.weight": None}, "lora_B.weight.* is missing"),
        ({f"{QUERY}.lora_A.weight": torch.full((4, 64), torch.nan)}, "not finite"),
        ({f"{QUERY}.lora_magnitude_vector": torch.ones(64)}, "lora_magnitude_vector"),
        ({"base_model.model.lm_head.base_layer.weight": torch.ones(VOCABULARY, 64)}, "differs"),
    ],
)
def test_a_tensor_is_refused_by_name(llama, adapter, changes, cause):
    file = adapter / "adapter_model.safetensors"
    tensors = {name: x.clone() for name, x in (load_file(file) | changes).items() if x is not None}
    save_file(tensors, file)
    with pytest.raises(package.Error, match=cause):
        package.LoraModel.load(open_base(llama), adapter)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"hidden_size": 32}, "has shape [4, 64] where the model needs [4, 32]"),
        ({**GROUPED, "num_hidden_layers": 1}, 'no linear layer "model.layers.1.'),
        ({**GROUPED, "num_hidden_layers": 3}, 'no tensors for "model.layers.2.'),
        (FAMILIES["phi3"], 'no linear layer "model.layers.0.self_attn.k_proj"'),
    ],
)
def test_an_adapter_for_another_base_is_refused(wick, llama, tmp_path, changes, cause):
    write_adapter(llama, tmp_path / "adapter", target_modules=["k_proj"])
    other = write_model(tmp_path / "other", changes)
    flags = ("--adapter", tmp_path / "adapter", "--prompt-ids", 1, *CPU)
    message = wick.error("generate", "-m", other, *flags)
    assert "this adapter is not for" in message and cause in message


def test_what_is_no_adapter_is_refused(wick, llama, adapter):
    command = ("generate", "--prompt-ids", 1, *CPU, "-m")
    assert "has no adapter_config.json" in wick.error(*command, llama, "--adapter", llama)
    edit_adapter(adapter, base_model_name_or_path=None)
    assert "does not name its base" in wick.error(*command, adapter)
    (adapter / "adapter_model.safetensors").unlink()
    assert "has no adapter_model" in wick.error(*command, llama, "--adapter", adapter)
