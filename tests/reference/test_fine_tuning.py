"""Training all of a LanguageModel's weights, and the folder that it saves, beside transformers."""

import json

import pytest
import torch
import wick
from decoders import (
    FAMILIES,
    GROUPED,
    change_weights,
    distance,
    load,
    random_prompt,
    write_model,
    write_seeing_gemma,
)
from families import ARCHITECTURES, UNLIKE
from learning import on_every_device, to_torch, to_wick
from safetensors.torch import load_file
from text_models import write_text_model

IDS = torch.tensor(random_prompt(24)).view(2, 12)
RATE = 0.05


def write_stacked_experts(folder):
    return write_model(folder, FAMILIES["qwen3_moe"], save_original_format=False)


def write_bare_gpt2(folder):
    """As the published ones are stored."""
    write_model(folder, FAMILIES["gpt2"])
    change_weights(folder, lambda t: {k.removeprefix("transformer."): v for k, v in t.items()})
    return folder


WRITERS = {
    "llama": lambda folder: write_model(folder, {**GROUPED, "attention_bias": True}),
    **{name: lambda folder, name=name: write_model(folder, FAMILIES[name]) for name in FAMILIES},
    **{name: lambda folder, name=name: write_model(folder, ARCHITECTURES[name]) for name in UNLIKE},
    "stacked_experts": write_stacked_experts,
    "bare_gpt2": write_bare_gpt2,
    "seeing_gemma": write_seeing_gemma,
}


def step(model):
    logits = model(to_wick(IDS[:, :-1])).flatten(0, 1)
    targets = to_wick(IDS[:, 1:].flatten(), model.device)
    wick.nn.functional.cross_entropy(logits, targets).backward()
    wick.optim.SGD(model.parameters(), lr=RATE).step()


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@on_every_device
@pytest.mark.parametrize("family", WRITERS)
def test_a_step_gives_the_model_that_it_does_in_transformers(family, device, tmp_path):
    source = WRITERS[family](tmp_path / "source")
    ours = wick.LanguageModel(source, device=device, trainable=True, gradient_checkpointing=True)
    step(ours)
    ours.save(tmp_path / "tuned")

    theirs = load(source)
    before = theirs(IDS).logits
    torch.nn.functional.cross_entropy(before[:, :-1].flatten(0, 1), IDS[:, 1:].flatten()).backward()
    torch.optim.SGD(theirs.parameters(), lr=RATE).step()
    saved = load(tmp_path / "tuned")
    torch.testing.assert_close(saved.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0)
    with torch.no_grad():
        assert distance(to_torch(ours(to_wick(IDS))), saved(IDS).logits) < 1e-3
        assert distance(before, saved(IDS).logits) > 0.1


def test_the_folder_has_the_other_files_and_the_dtype(tmp_path):
    source = write_text_model(tmp_path / "source", {"torch_dtype": "bfloat16"}, torch.bfloat16)
    model = wick.LanguageModel(source, device="cpu", trainable=True)
    for dtype, name in ((None, "float32"), (wick.bfloat16, "bfloat16")):
        model.save(tmp_path / "tuned", dtype=dtype)
        config = json.loads((tmp_path / "tuned/config.json").read_text())
        assert config["dtype"] == config["torch_dtype"] == name
        tensors = load_file(tmp_path / "tuned/model.safetensors")
        assert {x.dtype for x in tensors.values()} == {getattr(torch, name)}
    torch.testing.assert_close(tensors, load_file(source / "model.safetensors"), atol=0, rtol=0)
    saved, original = contents(tmp_path / "tuned"), contents(source)
    assert saved.keys() == original.keys()
    for name in original.keys() - {"config.json", "model.safetensors"}:
        assert saved[name] == original[name]


def test_shards_and_one_file_replace_each_other(tmp_path):
    model = wick.LanguageModel(write_model(tmp_path / "source"), device="cpu", trainable=True)
    folder = tmp_path / "tuned"
    for size, count in ((10**9, 1), (150_000, 3), (300_000, 2), (10**9, 1)):
        step(model)
        model.save(folder, max_shard_size=size)
        files = list(folder.glob("*.safetensors"))
        assert len(files) == count
        assert (folder / "model.safetensors.index.json").exists() == (count > 1)
        assert distance(to_torch(model(to_wick(IDS))), load(folder)(IDS).logits.detach()) < 1e-3


def test_a_failed_write_keeps_the_earlier_save(tmp_path):
    resource = pytest.importorskip("resource")
    model = wick.LanguageModel(write_model(tmp_path / "source"), device="cpu", trainable=True)
    model.save(tmp_path / "tuned", max_shard_size=150_000)
    earlier, limits = contents(tmp_path / "tuned"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(wick.Error, match="too large"):
            model.save(tmp_path / "tuned", dtype=wick.float16)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path / "tuned") == earlier


def test_no_file_of_an_earlier_model_stays(tmp_path):
    (tmp_path / "tuned").mkdir()
    (tmp_path / "tuned/chat_template.jinja").write_text("another model's")
    wick.LanguageModel(write_model(tmp_path / "source"), device="cpu").save(tmp_path / "tuned")
    assert not (tmp_path / "tuned/chat_template.jinja").exists()


def test_a_module_can_hold_the_parameters_for_a_checkpoint(tmp_path):
    source = write_model(tmp_path / "source")
    first, second = (wick.LanguageModel(source, device="cpu", trainable=True) for _ in range(2))
    step(first)
    optimizer = wick.optim.AdamW(first.parameters())
    wick.save_checkpoint(tmp_path / "run", wick.nn.ParameterList(first.parameters()), optimizer)
    wick.load_checkpoint(tmp_path / "run", wick.nn.ParameterList(second.parameters()))
    assert second(to_wick(IDS)).tolist() == first(to_wick(IDS)).tolist()
