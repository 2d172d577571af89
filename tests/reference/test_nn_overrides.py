"""Methods that a subclass overrides are called as torch.nn calls them."""

import pytest
import torch
import wick
from learning import assert_close
from wick import nn

LAYERS = {
    "Linear": (2, 3),
    "Embedding": (4, 2),
    "Conv1d": (2, 2, 3),
    "ConvTranspose2d": (2, 2, 3),
    "LayerNorm": (3,),
    "RMSNorm": (3,),
    "GroupNorm": (1, 2),
    "BatchNorm1d": (2,),
    "LSTM": (2, 3),
    "GRU": (2, 3),
}


def assert_same_state(ours, theirs):
    assert list(ours) == list(theirs)
    for name, value in theirs.items():
        if torch.is_tensor(value):
            assert_close(ours[name], value)
        else:
            assert ours[name] == value


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_starts_from_its_reset_parameters(name):
    def make(t):
        class Layer(getattr(t.nn, name)):
            def reset_parameters(self):
                super().reset_parameters()
                for x in self.parameters():
                    t.nn.init.constant_(x, 0.1)

        return Layer(*LAYERS[name], dtype=t.float64)

    assert_same_state(make(wick).state_dict(), make(torch).state_dict())


@pytest.mark.parametrize("name", LAYERS)
def test_reset_parameters_starts_a_layer_anew(name):
    wick.manual_seed(0)
    layer = getattr(nn, name)(*LAYERS[name])
    first = {key: x.tolist() for key, x in layer.state_dict().items()}
    for x in layer.state_dict().values():
        x.fill_(7)
    wick.manual_seed(0)
    layer.reset_parameters()
    assert {key: x.tolist() for key, x in layer.state_dict().items()} == first


def make_model(t, calls):
    class Renamed(t.nn.Linear):
        _version = 2

        def _save_to_state_dict(self, destination, prefix, keep_vars):
            super()._save_to_state_dict(destination, prefix, keep_vars)
            destination[prefix + "kernel"] = destination.pop(prefix + "weight").T

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            calls.append(("load", prefix, sorted(state), metadata["version"]))
            state[prefix + "weight"] = state.pop(prefix + "kernel").T
            super()._load_from_state_dict(state, prefix, metadata, *rest)
            self.total = round(self.weight.sum().item())

    class Counter(t.nn.Module):
        extra = None

        def get_extra_state(self):
            return self.extra

        def set_extra_state(self, state):
            self.extra = state

        def state_dict(self, *args, **options):
            calls.append(("save", options["prefix"]))
            return super().state_dict(*args, **options)

        def _apply(self, fn, recurse=True):
            calls.append(("apply", str(fn(t.ones(1)).dtype).split(".")[1]))
            return super()._apply(fn, recurse)

        def train(self, mode=True):
            calls.append(("train", mode))
            return super().train(mode)

    model = t.nn.Sequential(t.nn.Linear(2, 2), Renamed(2, 3), Counter(), t.nn.Linear(2, 2))
    model[3].weight = model[0].weight
    return model


def test_overrides_of_inner_modules_are_called():
    our_calls, their_calls = [], []
    ours, theirs = make_model(wick, our_calls), make_model(torch, their_calls)
    source = make_model(torch, [])
    source[2].extra = {"seen": 3}
    torch.nn.init.constant_(source[1].weight, 2)
    for model in ours, theirs:
        assert model.load_state_dict(source.state_dict()) == ([], [])
        assert model[1].total == 12
        model.double().eval()
    assert_same_state(ours.state_dict(), theirs.state_dict())
    assert our_calls == their_calls


def test_keys_that_do_not_fit_are_reported_and_change_no_tensor():
    state = make_model(torch, []).state_dict()
    del state["0.bias"], state["2._extra_state"]
    state["1.other"] = state["9.weight"] = torch.ones(1)
    model = make_model(wick, [])
    before = [x.tolist() for x in model.parameters()]
    with pytest.raises(wick.Error, match='lacks "0.bias", "2._extra_state"; the model has no "9'):
        model.load_state_dict(state)
    assert [x.tolist() for x in model.parameters()] == before
    expected = make_model(torch, []).load_state_dict(state, strict=False)
    assert model.load_state_dict(state, strict=False) == tuple(expected)


def test_a_checkpoint_goes_through_the_overrides(tmp_path):
    path, calls = tmp_path / "run.safetensors", []
    saved, loaded = make_model(wick, []), make_model(wick, calls)
    plain = {"best": float("inf"), 1: (None, ["é", True]), "dict": {}}
    saved[2].extra = {**plain, "mean": wick.arange(2)}
    wick.save_checkpoint(path, saved, wick.optim.SGD(saved.parameters()))
    wick.load_checkpoint(path, loaded, wick.optim.SGD(loaded.parameters()))
    assert calls == [("load", "1.", ["1.bias", "1.kernel"], 2)]
    assert loaded[2].extra.pop("mean").tolist() == [0, 1]
    assert loaded[2].extra == plain
    assert [x.tolist() for x in loaded.parameters()] == [x.tolist() for x in saved.parameters()]
    saved[2].extra = {1}
    with pytest.raises(TypeError, match="2._extra_state may hold tensors, .* but is a set"):
        wick.save_checkpoint(path, saved, wick.optim.SGD(saved.parameters()))
