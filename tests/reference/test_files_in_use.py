"""Files that another program overwrites while wick holds what it read from them."""

import os
import shutil

import numpy as np
import pytest
import safetensors.numpy
import torch
import wick as package
from random_pipelines import warble
from serving import serve
from text_models import quantize
from tiny_models import tiny_model

CHANGED = "the file was changed while it was in use"
GREEDY = {"max_tokens": 4, "temperature": 0}


def shorten(file):
    os.truncate(file, 0)


def copy_over(file):
    """As cp does, with other weights of the same size."""
    content = file.read_bytes()
    half = len(content) // 2
    file.write_bytes(content[:half].ljust(len(content), b"\1"))


# How each format is written and read.
FORMATS = {
    "npy": (np.save, package.load_npy),
    "npz": (
        lambda path, array: package.save_npz(path, {"x": package.tensor(array)}),
        lambda path, **options: package.load_npz(path, **options)["x"],
    ),
    "safetensors": (
        lambda path, array: safetensors.numpy.save_file({"x": array}, path),
        lambda path, **options: package.load_safetensors(path, **options)["x"],
    ),
    "pt": (
        lambda path, array: torch.save(torch.from_numpy(array), path),
        lambda path, **options: package.load_pytorch(path, **options)[""],
    ),
}


@pytest.mark.parametrize("extension", FORMATS)
def test_loaded_tensors_own_their_data_unless_they_are_mapped(tmp_path, extension):
    save, load = FORMATS[extension]
    file, array = tmp_path / f"x.{extension}", np.arange(3_000_000, dtype="f4")
    save(file, array)
    owned, mapped = load(file), load(file, mmap=True)
    assert np.array_equal(mapped.numpy(), array)
    copy_over(file)
    assert not np.array_equal(mapped.numpy(), array)
    shorten(file)
    assert np.array_equal(owned.numpy(), array)


def test_a_module_may_keep_what_a_checkpoint_gives_it(tmp_path):
    class Keeper(package.nn.Linear):
        def _load_from_state_dict(self, state, prefix, *rest, **options):
            self.kept = [state[prefix + "weight"]]
            super()._load_from_state_dict(state, prefix, *rest, **options)

    model, file = Keeper(64, 64), tmp_path / "checkpoint"
    package.save_checkpoint(file, model, package.optim.SGD(model.parameters(), lr=1))
    package.load_checkpoint(file, model)
    copy_over(file)
    assert model.kept[0].tolist() == model.weight.tolist()


# How each kind of model is opened and used, and the file of its weights.
MODELS = {
    "Generator": ("decoder", "", lambda model: model.generate("a", **GREEDY).tokens),
    "LanguageModel": ("decoder", "", lambda model: model(package.tensor([[1, 2]])).tolist()),
    "Embedder": ("encoder", "", lambda model: model.encode(["w1"]).tolist()),
    "Transcriber": (
        "whisper",
        "",
        lambda model: model.transcribe(package.tensor(warble(1).numpy()), temperature=0).text,
    ),
    "ImageGenerator": (
        "diffusion",
        "unet",
        lambda model: model.generate("a", steps=1, seed=0, width=16, height=16).tolist(),
    ),
}


@pytest.mark.parametrize("change", [shorten, copy_over])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_survives_a_rename_and_stops_at_a_change(tmp_path, name, change):
    kind, part, use = MODELS[name]
    folder = shutil.copytree(tiny_model(kind), tmp_path / "model")
    model = getattr(package, name)(folder, device="cpu")
    before = use(model)
    (file,) = (folder / part).glob("*.safetensors")
    moved = file.rename(tmp_path / "moved")
    shutil.copy(moved, file)
    assert use(model) == before
    change(moved)
    with pytest.raises(package.Error, match=CHANGED):
        use(model)
    assert use(getattr(package, name)(folder, device="cpu")) == before


@pytest.mark.parametrize("change", [shorten, copy_over])
@pytest.mark.parametrize("checkpointing", [False, True])
def test_backward_gives_no_gradient_from_changed_weights(tmp_path, checkpointing, change):
    folder = shutil.copytree(tiny_model("decoder"), tmp_path / "model")
    base = package.LanguageModel(folder, device="cpu", gradient_checkpointing=checkpointing)
    model = package.LoraModel(base)
    loss = model(package.tensor([[1, 2]])).sum()
    change(folder / "model.safetensors")
    with pytest.raises(package.Error, match=CHANGED):
        loss.backward()
    assert all(factor.grad is None for factor in model.parameters())


@pytest.mark.parametrize(("kind", "status"), [("f16", 500), ("q8_0", 200)])
def test_a_server_gives_the_same_answer_or_says_why_not(wick, tmp_path, kind, status):
    file = quantize(wick, tiny_model("decoder"), kind, tmp_path / "model.gguf")
    with serve(file, "--device", "cpu", "--threads", 1) as server:
        before = server.post("/v1/completions", {"prompt": "a", **GREEDY}).json()["choices"]
        shorten(file)
        after = server.post("/v1/completions", {"prompt": "a", **GREEDY})
        assert after.status == status
        if status == 200:
            assert after.json()["choices"] == before
        else:
            message = after.json()["error"]["message"]
            assert CHANGED in message and str(tmp_path) not in message
            assert server.get("/health").status == 503
