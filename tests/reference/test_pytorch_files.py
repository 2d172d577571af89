"""What torch.save writes, in both forms and every pickle protocol."""

import argparse
import collections
import os
import re
import zipfile

import numpy as np
import pytest
import torch
import transformers
import wick
from huggingface_hub import save_torch_state_dict

FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn]
NATIVE = [*FLOATS, torch.int64, torch.int32, torch.uint8, torch.bool]
WIDENED = {
    **dict.fromkeys([torch.int8, torch.int16, torch.uint16], torch.int32),
    **dict.fromkeys([torch.uint32, torch.uint64], torch.int64),
    torch.float8_e5m2: torch.float16,
}


@pytest.fixture(params=[(f, p) for f in ("zip", "legacy") for p in (2, 3, 4, 5)], ids=str)
def through_file(request, tmp_path):
    def save_and_load(value):
        form, protocol = request.param
        options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": form == "zip"}
        torch.save(value, tmp_path / "mon modèle.pt", **options)
        return wick.load_pytorch(tmp_path / "mon modèle.pt")

    return save_and_load


def assert_same(loaded, expected):
    assert not any(tensor.requires_grad for tensor in loaded.values())
    actual = {name: torch.from_dlpack(tensor) for name, tensor in loaded.items()}
    torch.testing.assert_close(actual, dict(expected), rtol=0, atol=0)


def test_dtypes_and_shapes(through_file):
    random = torch.Generator().manual_seed(0)
    tensors = {
        f"{dtype} é {shape}": (
            torch.rand(shape, generator=random) * 200 - 100 * dtype.is_signed
        ).to(dtype)
        for dtype in [*NATIVE, *WIDENED]
        for shape in [(), (3,), (0, 2), (5, 1, 7)]
    }
    expected = {name: t.to(WIDENED.get(t.dtype, t.dtype)) for name, t in tensors.items()}
    assert_same(through_file(tensors), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int16])
def test_views_keep_their_strides_and_share_their_storage(through_file, dtype):
    x = torch.arange(120).to(dtype).view(2, 3, 4, 5)
    views = {
        "whole": x,
        "tied": x,
        "permuted": x.permute(3, 0, 2, 1),
        "sliced": x[1, :, 1::2, 3:],
        "expanded": x[0, 2, 1].expand(7, 5),
        "windows": x.flatten().unfold(0, 4, 3),
        "last": x[-1, -1, -1, -1],
        "empty": x[2:],
    }
    loaded = through_file(views)
    assert torch.from_dlpack(loaded["permuted"]).stride() == views["permuted"].stride()
    loaded["whole"].add_(1)
    assert_same(loaded, {name: (v + 1).to(WIDENED.get(dtype, dtype)) for name, v in views.items()})


def test_a_training_checkpoint(through_file):
    model = torch.nn.Sequential(torch.nn.Conv1d(2, 3, 1), torch.nn.BatchNorm1d(3))
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [3, 5])
    model(torch.arange(8.0).view(1, 2, 4)).square().sum().backward()
    optimizer.step()
    plain = [None, True, -(2**40), 2**100, 1.5, 1j, "é", b"", b"\xff", bytearray(b"a"), {1}]
    plain += [frozenset([2]), torch.Size([1]), torch.device("cpu"), torch.half, np.float32(1)]
    checkpoint = {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "schedule": schedule.state_dict(),
        "plain": {(1, 2): plain, "version": torch.__version__},
    }
    expected = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        expected |= {f"optimizer.state.{index}.{name}": tensor for name, tensor in state.items()}
    assert_same(through_file(checkpoint), expected)


def test_parameters_and_containers(through_file):
    x, tagged = torch.arange(3.0), torch.arange(3.0)
    parameter, tagged_parameter = torch.nn.Parameter(x), torch.nn.Parameter(x)
    tagged.note = tagged_parameter.note = "skipped"
    shared = [parameter, "text", (tagged, {-(2**40): tagged_parameter})]
    saved = collections.OrderedDict(a=shared, b=argparse.Namespace(c=shared))
    names = [f"{top}.{rest}" for top in ("a", "b.c") for rest in ("0", "2.0", f"2.1.{-(2**40)}")]
    assert_same(through_file(saved), dict.fromkeys(names, x))


def test_a_lone_tensor(through_file):
    assert_same(through_file(torch.eye(2)), {"": torch.eye(2)})


def test_nothing_is_executed(through_file, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(wick.Error, match=r'modèle.pt: the pickle names "\w+.mkdir"'):
        through_file({"weight": torch.ones(1), "extra": MakesFolder()})
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (torch.nn.Linear(1, 1), "torch.nn.modules.linear.Linear"),
        (torch.ones(1, dtype=torch.complex64), "torch.complex64"),
        (torch.ones(1).to(torch.float8_e4m3fnuz), "torch.float8_e4m3fnuz"),
        (torch.ones(1).to_sparse(), "_rebuild_sparse_tensor"),
        (torch.ones(1, device="meta"), "_rebuild_meta_tensor"),
        (np.ones(1), "multiarray._reconstruct"),
        ({"x": torch.ones(1)._neg_view()}, 'tensor "x": it is a negated'),
        ({"x": torch.ones((1,) * 9)}, "limit of 8 dimensions"),
        ({"a.b": torch.ones(1), "a": {"b": torch.ones(1)}}, 'two tensors would be named "a.b"'),
        ({"a": {1.5: torch.ones(1)}}, 'in "a" has a key that is neither'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_rest_is_refused_by_name(tmp_path, value, cause):
    torch.save(value, tmp_path / "a.pt")
    with pytest.raises(wick.Error, match=re.escape(cause)):
        wick.load_pytorch(tmp_path / "a.pt")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_is_refused(tmp_path):
    torch.jit.trace(torch.nn.Linear(1, 1), torch.ones(1)).save(tmp_path / "a.pt")
    with pytest.raises(wick.Error, match="TorchScript"):
        wick.load_pytorch(tmp_path / "a.pt")


def test_a_file_that_was_zipped_again(tmp_path):
    tensors = {"a": torch.eye(30), "b": torch.empty(0)}
    torch.save(tensors, tmp_path / "a.pt")
    with (
        zipfile.ZipFile(tmp_path / "a.pt") as source,
        zipfile.ZipFile(tmp_path / "b.pt", "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for name in source.namelist():
            target.writestr(name, source.read(name))
    assert_same(wick.load_pytorch(tmp_path / "b.pt"), tensors)


def test_shards(tmp_path):
    tensors = {f"layer.{i}": torch.full([20], float(i)) for i in range(5)}
    save_torch_state_dict(tensors, tmp_path, max_shard_size=200, safe_serialization=False)
    assert_same(wick.load_pytorch(tmp_path / "pytorch_model.bin.index.json"), tensors)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_models_extras_may_have_a_dtype_that_wick_lacks(tmp_path, zipped):
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(
            vocab_size=32,
            hidden_size=16,
            intermediate_size=16,
            num_hidden_layers=1,
            num_attention_heads=2,
        )
    )
    model.config.save_pretrained(tmp_path)
    complex_ones = torch.ones(4, dtype=torch.complex128)

    def load(changes):
        file = tmp_path / "pytorch_model.bin"
        torch.save(model.state_dict() | changes, file, _use_new_zipfile_serialization=zipped)
        return wick.LanguageModel(tmp_path, device="cpu")

    logits = load({"model.rotary_emb.cos_cached": complex_ones})(wick.tensor([[1, 2]]))
    expected = model(torch.tensor([[1, 2]])).logits.detach()
    torch.testing.assert_close(torch.from_dlpack(logits), expected)
    with pytest.raises(wick.Error, match=r"model.norm.weight.* a dtype that wick lacks"):
        load({"model.norm.weight": complex_ones})
