"""Modules and layers, beside torch.nn. Each case is built once with each library's `nn`."""

import copy
import subprocess
from collections import OrderedDict

import numpy as np
import pytest
import torch
import wick
from learning import assert_close, on_every_device, to_torch, to_wick
from python_support import assert_same_gradients
from safetensors.torch import load_file
from wick import nn
from wick_binary import Wick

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
    "BatchNorm averaging": (lambda nn: nn.BatchNorm1d(4, momentum=None), (6, 4)),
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
    "named": (
        lambda nn: nn.Sequential(
            OrderedDict(a=nn.Identity(4), b=nn.Linear(4, 6), c=nn.Unflatten(1, (2, 3)))
        ),
        (2, 4),
    ),
    "slice": (lambda nn: nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 3))[1:], (2, 4)),
    "NumPy's sizes": (
        lambda nn: nn.Sequential(nn.Conv1d(2, 3, np.int64(3)), nn.LayerNorm(np.int64(4))),
        (2, 2, 6),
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


LOSSES = [
    "nn.NLLLoss()(x, ids)",
    "nn.NLLLoss(p[0, :, 0].detach(), ignore_index=1)(x, ids)",
    "nn.NLLLoss(ignore_index=0, reduction='none')(x.masked_fill(x == x[0, 0, 0], -1e30), ids)",
    "F.nll_loss(x[0, :, 0], ids[0, 1], reduction='sum')",
    "nn.SmoothL1Loss(beta=0.7)(x, p)",
    "F.smooth_l1_loss(x, p, beta=0, reduction='none')",
    "nn.KLDivLoss(reduction='batchmean')(x, p)",
    "F.kl_div(x, (p * (p > 0.5)).detach(), reduction='sum')",
    "F.kl_div(x, p, reduction='none', log_target=True)",
    "nn.BCEWithLogitsLoss(pos_weight=p[0, 0].detach() * 4)(x * 30, p)",
    "F.smooth_l1_loss(x, p, reduction='sum')",
    "F.binary_cross_entropy_with_logits(x, p, pos_weight=p[0, :, :1].detach(), reduction='none')",
    "F.cosine_similarity(x, p[:1])",
    "F.cosine_similarity(x, p[:, :1])",
]


@on_every_device
@pytest.mark.parametrize("code", LOSSES)
def test_a_composed_loss_and_its_gradients(code, device):
    def loss(library, x, p, ids):
        return eval(code, {"nn": library.nn, "F": library.nn.functional, **locals()})

    torch.manual_seed(0)
    x, p = torch.randn(2, 3, 4, requires_grad=True), torch.rand(2, 3, 4, requires_grad=True)
    assert_same_gradients(loss, [x, p, torch.arange(8).view(2, 4) % 3], device)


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
    wick.manual_seed(0)
    layer, x = nn.Dropout(0.25), wick.ones(40_000, device=device)
    dropped = to_torch(layer(x))
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert (layer.eval()(x) == 1).all()


@on_every_device
def test_dropout2d_drops_whole_channels(device):
    wick.manual_seed(0)
    layer, x = nn.Dropout2d(0.25), wick.ones(100, 100, 2, 2, device=device)
    dropped = to_torch(layer(x))
    assert (dropped == dropped[..., :1, :1]).all()
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.02)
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
        ("kaiming_normal_", {"nonlinearity": "conv2d"}),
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
            self.register_buffer("count", library.zeros(1, dtype=library.int64))
            self.scale = nn.Parameter(library.ones(1), requires_grad=False)
            self.unchanged = nn.Parameter(library.ones(2)).to("cpu").float().contiguous()
            self.changed = nn.Parameter(library.ones(2)).double().detach()
            self.register_buffer("fixed", nn.Parameter(library.ones(2), requires_grad=False))
            self.gains = nn.ParameterList([nn.Parameter(library.ones(1)), library.ones(2)])
            self.register_buffer("table", library.ones(2), persistent=False)
            self.plain = library.ones(3)
            blocks = nn.ModuleList(nn.Sequential(nn.Linear(4, 4), nn.Dropout()) for _ in range(2))
            blocks += [nn.Linear(4, 4)]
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


def test_to_leaves_a_registered_tensor_to_its_other_users():
    table, model = wick.ones(2), nn.Module()
    model.register_buffer("a", table)
    model.register_buffer("b", table)
    model.register_buffer("computed", wick.ones(2, requires_grad=True) * 2)
    assert model.float().a is table
    assert model.double().a is model.b
    assert (model.a.dtype, model.computed.dtype) == (wick.float64, wick.float64)
    assert table.dtype == wick.float32


@pytest.mark.parametrize(
    "code",
    [
        "len(list(model.parameters(recurse=False)))",
        "model.get_submodule('body.blocks.1.0') is model.body.blocks[1][0]",
        "[x.shape == (2,) for x in model.gains], len(model.gains), model.gains[-1].tolist()",
        "(c := nn.Conv2d(1, 1, 3, 2)).stride, c.padding, c.dilation",
        "nn.RMSNorm(3).normalized_shape, nn.MaxPool2d(3).stride, nn.BatchNorm1d(1).affine",
        "setattr(p := nn.MaxPool1d(2), 'stride', 1), p(t.ones(1, 4)).tolist()",
        "setattr(u := nn.Upsample(scale_factor=2), 'scale_factor', 3), u(t.ones(1, 1, 1)).tolist()",
        "setattr(b := nn.BatchNorm1d(2), 'track_running_stats', False), b(t.eye(2)).ndim,"
        "b.running_mean.tolist(), b.num_batches_tracked.item()",
        "delattr(model, 'count'), setattr(model, 'count', t.ones(1)), list(model.state_dict())",
        "setattr(model, '_state', None), list(model.state_dict())",
        "(w := model.unchanged).sum().backward(), setattr(w, 'data', w.data * 3),"
        "w.tolist(), w.grad.tolist()",
        "(c := nn.ConvTranspose1d(1, 1, 3, 2)).stride, c.padding, c.output_padding",
        "(e := nn.Embedding.from_pretrained(t.eye(2), padding_idx=0)).weight.requires_grad,"
        "e(t.tensor([1, 0])).tolist()",
        "model.unchanged.sum().backward(), model.double().unchanged.grad.element_size()",
        "model.unchanged.sum().backward(), model.zero_grad(False), model.unchanged.grad.tolist()",
        "(b := nn.BatchNorm1d(1, momentum=None)) and"
        "[b(t.tensor([[0.0], [v]])).ndim for v in (2, 6)], b.running_mean.tolist()",
    ],
)
def test_a_spelling_gives_what_pytorch_gives(code):
    ours, theirs = (eval(code, {"t": t, "nn": t.nn, "model": make_model(t)}) for t in (wick, torch))
    assert ours == theirs


def test_a_checkpointed_batch_norm_counts_each_batch_once():
    ours, theirs = twins(lambda nn: nn.BatchNorm1d(3, momentum=None), "cpu")
    for _ in range(3):
        ours.zero_grad()
        theirs.zero_grad()
        x, y = random_pair((5, 3), "cpu")
        compare(ours, theirs, wick.checkpoint(wick.checkpoint, ours, x), theirs(y), [(x, y)])


def test_appending_to_a_slice_loses_no_module():
    assert len(nn.Sequential(nn.ReLU(), nn.Tanh())[1:].append(nn.ReLU())) == 2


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
    with pytest.raises(TypeError, match="head must stay a Module"):
        make_model(wick).head = wick.relu
    with pytest.raises(TypeError, match="count must stay a Tensor"):
        make_model(wick).count = 3
    with pytest.raises(TypeError, match="gain must be a Parameter, but was given a Tensor"):
        layer.register_parameter("gain", wick.ones(1))
    with pytest.raises(TypeError, match="mask must be a Tensor, but was given a ndarray"):
        layer.register_buffer("mask", np.ones(1))
    with pytest.raises(TypeError, match="'model' must be a tensor, but is a dict"):
        layer.load_state_dict({"model": dict(layer.state_dict())})
    with pytest.raises(TypeError, match="expected names with tensors, but got a str"):
        layer.load_state_dict("model.pt")
    with pytest.raises(wick.Error, match=r"nll_loss: target must be .* \[3\], but is \[2\]"):
        nn.NLLLoss()(wick.ones(3, 4), wick.arange(2))
    with pytest.raises(TypeError, match="must be a Module"):
        nn.Sequential(layer, wick.relu)
    with pytest.raises(wick.Error, match="do not divide into 2 groups"):
        nn.Conv2d(3, 4, 1, groups=2)
    with pytest.raises(wick.Error, match="BatchNorm2d: input must have 4 dimensions"):
        nn.BatchNorm2d(3)(wick.ones(2, 3))
