"""Modules and layers, beside torch.nn. Each case is built once with each library's `nn`."""

import copy
import subprocess

import pytest
import torch
import wick
from conftest import Wick
from learning import assert_close, on_every_device, to_torch, to_wick
from safetensors.torch import load_file
from wick import nn

# How to make the layer, and its input's shape.
LAYERS = {
    "Linear": (lambda nn: nn.Linear(5, 7), (2, 3, 5)),
    "Linear without bias": (lambda nn: nn.Linear(5, 7, bias=False), (5,)),
    "Conv1d": (lambda nn: nn.Conv1d(4, 6, 3, stride=2, padding=1, groups=2), (2, 4, 9)),
    "Conv2d": (lambda nn: nn.Conv2d(3, 4, (2, 3), dilation=(2, 1), bias=False), (2, 3, 7, 6)),
    "ConvTranspose1d": (lambda nn: nn.ConvTranspose1d(4, 6, 3, 2, 1, 1, 2), (2, 4, 5)),
    "ConvTranspose2d": (lambda nn: nn.ConvTranspose2d(3, 2, 3, (2, 1), dilation=2), (2, 3, 4, 5)),
    "LayerNorm": (lambda nn: nn.LayerNorm((3, 5)), (2, 3, 5)),
    "LayerNorm without bias": (lambda nn: nn.LayerNorm(5, eps=0.1, bias=False), (4, 5)),
    "RMSNorm": (lambda nn: nn.RMSNorm(6), (2, 3, 6)),
    "GroupNorm": (lambda nn: nn.GroupNorm(2, 6), (3, 6, 5)),
    "BatchNorm1d": (lambda nn: nn.BatchNorm1d(4, momentum=0.3), (6, 4)),
    "BatchNorm2d": (lambda nn: nn.BatchNorm2d(3), (2, 3, 4, 5)),
    "BatchNorm untracked": (lambda nn: nn.BatchNorm1d(3, track_running_stats=False), (4, 3, 2)),
    "LSTM": (lambda nn: nn.LSTM(3, 5), (6, 2, 3)),
    "LSTM deep": (lambda nn: nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True), (2, 5, 3)),
    "LSTM unbatched": (lambda nn: nn.LSTM(3, 4, bias=False, batch_first=True), (5, 3)),
    "LSTM all dropped": (lambda nn: nn.LSTM(3, 4, 2, dropout=1.0), (5, 2, 3)),
    "GRU": (lambda nn: nn.GRU(3, 5), (6, 2, 3)),
    "GRU deep": (lambda nn: nn.GRU(3, 4, 3, False, True, bidirectional=True), (2, 5, 3)),
    "activations": (
        lambda nn: nn.Sequential(
            *(nn.Linear(4, 4), nn.GELU("tanh"), nn.LeakyReLU(0.2), nn.ELU(), nn.SiLU(), nn.Tanh()),
            *(nn.Softplus(), nn.ReLU(True), nn.Identity(), nn.Flatten(), nn.LogSoftmax(1)),
            *(nn.Sigmoid(), nn.Softmax(-1)),
        ),
        (2, 3, 4),
    ),
    "pooling": (
        lambda nn: nn.Sequential(
            *(nn.Upsample(scale_factor=2), nn.AvgPool2d(3, 1), nn.MaxPool2d(2, stride=1)),
            *(nn.AdaptiveAvgPool2d(3), nn.Flatten(2), nn.MaxPool1d(2), nn.AvgPool1d(2)),
        ),
        (2, 3, 5, 4),
    ),
}


def twins(make, device):
    torch.manual_seed(0)
    ours, theirs = make(nn).to(device), make(torch.nn)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def flattened(result):
    return [x for part in result for x in flattened(part)] if type(result) is tuple else [result]


def compare(ours, theirs, our_result, their_result, inputs=()):
    close = {"rtol": 1e-4, "atol": 2e-5}
    our_loss = their_loss = 0
    for a, b in zip(flattened(our_result), flattened(their_result), strict=True):
        assert_close(a, b, **close)
        weights = torch.randn(b.shape)
        our_loss = our_loss + (a * to_wick(weights, a.device)).sum()
        their_loss = their_loss + (b * weights).sum()
    our_loss.backward()
    their_loss.backward()
    for a, b in [*inputs, *zip(ours.parameters(), theirs.parameters(), strict=True)]:
        assert_close(a.grad, b.grad, **close)
    for a, b in zip(ours.buffers(), theirs.buffers(), strict=True):
        assert_close(a, b, **close)


def random_pair(shape, device):
    x = torch.randn(shape, requires_grad=True)
    return to_wick(x, device, requires_grad=True), x


@on_every_device
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_matches_pytorch_in_training_and_after(name, device):
    make, shape = LAYERS[name]
    ours, theirs = twins(make, device)
    for mode in (True, False):
        x, y = random_pair(shape, device)
        compare(ours, theirs, ours.train(mode)(x), theirs.train(mode)(y), [(x, y)])


@on_every_device
@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_a_recurrent_layer_starts_from_a_given_state(kind, batch, device):
    ours, theirs = twins(lambda nn: getattr(nn, kind)(3, 5, 2, bidirectional=True), device)
    shapes = [(6, *batch, 3)] + [(4, *batch, 5)] * (2 if kind == "LSTM" else 1)
    pairs = [random_pair(shape, device) for shape in shapes]
    results = [
        layer(x, tuple(state) if kind == "LSTM" else state[0])
        for layer, (x, *state) in zip((ours, theirs), zip(*pairs, strict=True), strict=True)
    ]
    compare(ours, theirs, *results, pairs)


@on_every_device
@pytest.mark.parametrize("padding", [None, 2])
def test_embedding(padding, device):
    ours, theirs = twins(lambda nn: nn.Embedding(5, 3, padding), device)
    ids = torch.tensor([[0, 2, 2], [4, 0, 1]])
    compare(ours, theirs, ours(to_wick(ids, device)), theirs(ids))


@pytest.mark.parametrize("name", ["MSELoss", "L1Loss", "BCELoss", "BCEWithLogitsLoss"])
def test_a_loss(name):
    ours, theirs = twins(lambda nn: getattr(nn, name)(reduction="sum"), "cpu")
    x, target = torch.rand(2, 3, 4)
    assert_close(ours(to_wick(x), to_wick(target)), theirs(x, target))


def test_cross_entropy_converts_its_weight_with_it():
    x, target, weight = (
        torch.arange(12.0).view(3, 4).double(),
        torch.tensor([0, 3, 1]),
        torch.ones(4),
    )
    options = {"ignore_index": 1, "reduction": "none", "label_smoothing": 0.1}
    ours = nn.CrossEntropyLoss(to_wick(weight.cumsum(0)), **options).double()
    theirs = torch.nn.CrossEntropyLoss(weight.cumsum(0), **options).double()
    assert_close(ours(to_wick(x), to_wick(target)), theirs(x, target))


@on_every_device
def test_dropout_drops_only_in_training(device):
    layer, x = nn.Dropout(0.25), wick.ones(40_000, device=device)
    dropped = to_torch(layer(x))
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert (layer.eval()(x) == 1).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda nn: nn.Linear(30, 3000),
        lambda nn: nn.Embedding(100, 100),
        lambda nn: nn.Conv2d(6, 3000, (3, 2), groups=2),
        lambda nn: nn.ConvTranspose1d(6, 3000, 3, groups=3),
        lambda nn: nn.LSTM(2, 500),
        lambda nn: nn.BatchNorm1d(3),
        lambda nn: nn.LayerNorm(3),
    ],
)
def test_layers_start_as_in_pytorch(make):
    wick.manual_seed(0)
    torch.manual_seed(0)
    theirs = make(torch.nn).state_dict()
    for name, values in make(nn).state_dict().items():
        assert_alike_in_distribution(values, theirs[name])


def assert_alike_in_distribution(ours, theirs):
    levels = torch.tensor([0.02, 0.25, 0.5, 0.75, 0.98])
    a, b = (x.float().flatten().quantile(levels) for x in (to_torch(ours), theirs))
    assert (a - b).abs().max() <= 0.05 * (b[-1] - b[0])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": 5**0.5}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
        ("normal_", {"mean": 1, "std": 0.02}),
        ("ones_", {}),
    ],
)
def test_init(name, options):
    wick.manual_seed(0)
    torch.manual_seed(0)
    ours = getattr(nn.init, name)(nn.Parameter(wick.empty(200, 20, 3)), **options)
    theirs = getattr(torch.nn.init, name)(torch.empty(200, 20, 3), **options)
    assert_alike_in_distribution(ours, theirs)


# Those of tests/training/run_layers.cpp.
CPP_LAYERS = {
    "Linear": lambda nn: nn.Linear(7, 3000),
    "Embedding": lambda nn: nn.Embedding(100, 100),
    "Dropout": lambda nn: nn.Dropout(1),
    "Conv1d": lambda nn: nn.Conv1d(6, 3000, 3, stride=2, groups=2),
    "Conv2d": lambda nn: nn.Conv2d(6, 300, (3, 2), padding=(1, 0), bias=False),
    "ConvTranspose1d": lambda nn: nn.ConvTranspose1d(6, 3000, 3, dilation=2, groups=3),
    "ConvTranspose2d": lambda nn: nn.ConvTranspose2d(6, 3000, 2, stride=2, output_padding=1),
    "LayerNorm": lambda nn: nn.LayerNorm(7, eps=0.1, bias=False),
    "RMSNorm": lambda nn: nn.RMSNorm(7),
    "GroupNorm": lambda nn: nn.GroupNorm(2, 6),
    "BatchNorm": lambda nn: nn.BatchNorm2d(6, eps=0.1, momentum=0.3),
    "LSTM": lambda nn: nn.LSTM(7, 500, batch_first=True),
    "GRU": lambda nn: nn.GRU(7, 200, 2, bias=False, bidirectional=True),
}


@pytest.fixture(scope="module")
def cpp_results(tmp_path_factory):
    path = tmp_path_factory.mktemp("layers") / "results.safetensors"
    subprocess.run([Wick.binary.with_name("run_layers"), path], check=True)
    return load_file(path)


@pytest.mark.parametrize("name", CPP_LAYERS)
def test_a_cpp_layer_starts_and_runs_as_in_pytorch(name, cpp_results):
    def state(when):
        prefix = f"{name}/{when}/"
        return {k.removeprefix(prefix): v for k, v in cpp_results.items() if k.startswith(prefix)}

    torch.manual_seed(0)
    layer = CPP_LAYERS[name](torch.nn)
    for key, values in layer.state_dict().items():
        assert_alike_in_distribution(to_wick(state("start")[key]), values)
    layer.load_state_dict(state("start"))
    for mode in ("training", "eval"):
        expected = flattened(layer.train(mode == "training")(cpp_results[f"{name}/input"]))[0]
        torch.testing.assert_close(cpp_results[f"{name}/{mode}"], expected)
    torch.testing.assert_close(state("end"), dict(layer.state_dict()))


def make_model(library):
    nn = library.nn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = nn.Parameter(library.ones(1), requires_grad=False)
            self.register_buffer("count", library.zeros(1, dtype=library.int64))
            self.register_buffer("table", library.ones(2), persistent=False)
            self.plain = library.ones(3)
            blocks = nn.ModuleList(nn.Sequential(nn.Linear(4, 4), nn.Dropout()) for _ in range(2))
            self.body = nn.ModuleDict({"tokens": nn.Embedding(6, 4), "blocks": blocks})
            self.head = nn.Linear(4, 6, bias=False)
            self.head.weight = self.body["tokens"].weight
            self.again = blocks[-1]

    return Model()


@pytest.mark.parametrize("kind", ["parameters", "buffers", "children", "modules"])
def test_names_match_pytorch(kind):
    ours, theirs = (getattr(make_model(library), f"named_{kind}")() for library in (wick, torch))
    assert list(dict(ours)) == list(dict(theirs))


def test_state_dict_matches_pytorch():
    ours, theirs = make_model(wick), make_model(torch)
    assert ours.load_state_dict(theirs.state_dict()) == ([], [])
    assert list(ours.state_dict()) == list(theirs.state_dict())
    for name, values in ours.state_dict().items():
        assert_close(values, theirs.state_dict()[name], rtol=0, atol=0)


def test_a_failed_load_changes_nothing():
    model = make_model(wick)
    state = {**make_model(wick).state_dict(), "scale": wick.full([1], 7.0)}
    with pytest.raises(wick.Error, match=r'"head.weight" is f32 \[2\], but the model'):
        model.load_state_dict({**state, "head.weight": wick.ones(2)})
    assert model.scale.item() == 1
    del state["count"]
    with pytest.raises(wick.Error, match='lacks "count"; the model has no "extra"'):
        model.load_state_dict({**state, "extra": wick.ones(2)})
    assert model.scale.item() == 1
    assert model.load_state_dict({**state, "extra": 1}, strict=False) == (["count"], ["extra"])
    assert model.scale.item() == 7


@on_every_device
def test_to_changes_the_tensors_in_place(device):
    model = make_model(wick)
    weight = model.head.weight
    assert model.to(device, wick.bfloat16) is model
    assert weight is model.body.tokens.weight
    assert (weight.dtype, weight.device.type, weight.requires_grad) == (wick.bfloat16, device, True)
    assert (model.table.dtype, model.count.dtype) == (wick.bfloat16, wick.int64)
    assert (model.scale.requires_grad, model.plain.dtype) == (False, wick.float32)


def test_a_deep_copy_has_its_own_tensors_and_keeps_its_ties():
    model = make_model(wick)
    twin = copy.deepcopy(model)
    nn.init.zeros_(twin.head.weight)
    twin.count += 1
    assert not twin.body.tokens.weight.any()
    assert model.head.weight.any()
    assert (model.count.item(), twin.count.item()) == (0, 1)
    assert list(twin.state_dict()) == list(model.state_dict())


def test_mistakes_are_refused():
    layer = nn.Linear(2, 2)
    with pytest.raises(TypeError, match="weight must stay a Parameter"):
        layer.weight = layer.weight * 2
    with pytest.raises(TypeError, match="must be a Module"):
        nn.Sequential(layer, wick.relu)
    with pytest.raises(wick.Error, match="do not divide into 2 groups"):
        nn.Conv2d(3, 4, 1, groups=2)
    with pytest.raises(wick.Error, match="BatchNorm2d: input must have 4 dimensions"):
        nn.BatchNorm2d(3)(wick.ones(2, 3))
