"""Optimizers, clipping and schedules, beside torch.optim."""

import pytest
import torch
import wick
from learning import assert_close, on_every_device, to_torch, to_wick
from torch.optim import lr_scheduler

OPTIMIZERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.05}),
    ("SGD", {"lr": 0.1, "momentum": 0.8, "nesterov": True}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.05, "betas": (0.7, 0.95), "eps": 1e-3, "weight_decay": 0.3}),
]
SHAPES = [(33, 7), (), (0, 3), (4096,), (5,)]


def make_parameters(device, dtype=torch.float32):
    """PyTorch's are what wick's masters should be."""
    torch.manual_seed(0)
    values = [torch.randn(shape).to(dtype) for shape in SHAPES] + [torch.randn(3, 4).to(dtype).T]
    wide = torch.promote_types(dtype, torch.float32)
    ours = [wick.from_dlpack(x.clone()).to(device).requires_grad_() for x in values]
    return ours, [x.to(wide).requires_grad_() for x in values]


def give_gradients(ours, theirs, dtype=torch.float32, skipped=None):
    for index, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        if index != skipped:
            gradient = torch.randn(b.shape).to(dtype)
            a.grad, b.grad = to_wick(gradient, a.device), gradient.to(b.dtype)


@on_every_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("kind", "options"), OPTIMIZERS)
def test_an_optimizer_follows_pytorch(kind, options, dtype, device):
    ours, theirs = make_parameters(device, dtype)
    optimizers = [
        getattr(library.optim, kind)(
            [{"params": x[:2]}, {"params": x[2:], "lr": 0.02, "weight_decay": 0.1}], **options
        )
        for library, x in ((wick, ours), (torch, theirs))
    ]
    for step in range(12):
        give_gradients(ours, theirs, dtype, skipped=step % 4)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
            optimizer.param_groups[0]["lr"] *= 0.9
    state = optimizers[0].state_dict()
    for index, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        master = state[f"{index}.master"] if dtype.itemsize == 2 else a
        assert_close(master, b)
        assert torch.equal(to_torch(a), to_torch(master).to(dtype))
        for name, values in optimizers[1].state[b].items():
            if name != "step":
                assert_close(state[f"{index}.{name}"], values)


@on_every_device
@pytest.mark.parametrize("kind", ["SGD", "AdamW"])
def test_weights_loaded_later_are_not_overwritten_by_old_masters(kind, device):
    model = wick.nn.Linear(4, 4, device=device, dtype=wick.bfloat16)
    optimizer = getattr(wick.optim, kind)(model.parameters(), lr=1e-4)
    for value in (3.0, -5.0):
        model.load_state_dict({k: wick.full_like(v, value) for k, v in model.state_dict().items()})
        model(wick.ones(4, device=device, dtype=wick.bfloat16)).sum().backward()
        optimizer.step()
        assert (model.weight == value).all()
        assert (optimizer.state_dict()["0.master"] != value).all()


def test_what_another_library_writes_is_not_overwritten_by_old_masters():
    x = wick.ones(1, dtype=wick.float16, requires_grad=True)
    optimizer = wick.optim.SGD([x], lr=1)

    def step():
        x.grad = wick.ones_like(x)
        optimizer.step()
        return x.item()

    step()
    x.detach().numpy()[0] = 5
    assert step() == 4
    lasting = x.detach().numpy()
    step()
    lasting[0] = 9
    assert step() == 8


@on_every_device
@pytest.mark.parametrize("options", [{}, {"lr": 0.05, "weight_decay": 0.3}])
def test_adam_follows_pytorch_and_leaves_the_gradients(options, device):
    ours, theirs = make_parameters(device)
    optimizers = wick.optim.Adam(ours, **options), torch.optim.Adam(theirs, **options)
    for step in range(6):
        give_gradients(ours, theirs, skipped=step)
        for optimizer in optimizers:
            optimizer.step()
    for a, b in zip(ours, theirs, strict=True):
        assert_close(a, b)
        assert_close(a.grad, b.grad, rtol=0, atol=0)


def test_what_an_optimizer_cannot_honour_is_refused():
    model = wick.nn.Linear(2, 2)
    with pytest.raises(NotImplementedError, match="AdamW: amsgrad"):
        wick.optim.AdamW([{"params": model.weight, "amsgrad": True}])
    with pytest.raises(TypeError, match="lr must be a number, but is the string '1e-3'"):
        wick.optim.SGD(model.parameters(), lr="1e-3")
    with pytest.raises(TypeError, match="params must hold tensors, but holds a tuple"):
        wick.optim.SGD(model.named_parameters())
    optimizer = wick.optim.SGD([{"params": model.weight, "name": "matrices"}])
    with pytest.raises(TypeError, match="expected a factor for the rate, but got a function"):
        optimizer.step(wick.optim.cosine_schedule(10))
    with pytest.raises(TypeError, match="expected a factor for the rate, but got a Tensor"):
        optimizer.step(model.weight.sum())
    with pytest.raises(wick.Error, match="the state is PyTorch's"):
        optimizer.load_state_dict(torch.optim.SGD([torch.ones(1)]).state_dict())
    optimizer.param_groups[0]["params"].append(model.bias)
    with pytest.raises(wick.Error, match="use add_param_group"):
        optimizer.step()


def test_a_checkpoint_names_a_wrong_argument(tmp_path):
    model, path = wick.nn.Linear(2, 2), tmp_path / "run.safetensors"
    optimizer = wick.optim.SGD(model.parameters())
    with pytest.raises(TypeError, match="after the path, but got StateDict and SGD"):
        wick.save_checkpoint(path, model.state_dict(), optimizer)
    with pytest.raises(TypeError, match="after the path, but got SGD and Linear"):
        wick.load_checkpoint(path, optimizer, model)
    with pytest.raises(TypeError, match="metadata holds strings, but 'epoch' is 3"):
        wick.save_checkpoint(path, model, optimizer, metadata={"epoch": 3})


def test_a_state_moves_to_another_optimizer_of_its_kind_only():
    (ours, theirs), (copies, _) = make_parameters("cpu"), make_parameters("cpu")
    first, second = wick.optim.AdamW(ours, lr=0.1), wick.optim.AdamW(copies, lr=0.1)
    reference = torch.optim.AdamW(theirs, lr=0.1)
    give_gradients(ours, theirs)
    first.step()
    reference.step()
    with pytest.raises(wick.Error, match="this kind of optimizer does not keep"):
        wick.optim.SGD(copies).load_state_dict(first.state_dict())
    second.load_state_dict(first.state_dict())
    for copy, original in zip(copies, ours, strict=True):
        copy.detach().copy_(original.detach())
    give_gradients(copies, theirs)
    second.step()
    reference.step()
    for a, b in zip(copies, theirs, strict=True):
        assert_close(a, b)


@pytest.mark.parametrize("through_a_file", [False, True])
@pytest.mark.parametrize(("kind", "options"), [*OPTIMIZERS, ("Adam", {"weight_decay": 0.3})])
def test_a_resumed_optimizer_has_the_options_that_were_saved(
    kind, options, through_a_file, tmp_path
):
    def make(library, x, **options):
        return getattr(library.optim, kind)([{"params": x[:2]}, {"params": x[2:]}], **options)

    def step_both(optimizer):
        give_gradients(ours, theirs)
        optimizer.step()
        reference.step()

    ours, theirs = make_parameters("cpu")
    model = wick.nn.ParameterList(ours)
    ours = list(model)
    first, reference = make(wick, ours, **options), make(torch, theirs, **options)
    step_both(first)
    model.zero_grad()
    first.step(0.5)  # A schedule's factor is no part of the state.
    for optimizer in first, reference:
        optimizer.param_groups[1].update(lr=0.007, initial_lr=0.07, drops=1)
    resumed = make(wick, ours, lr=9.0)
    if through_a_file:
        wick.save_checkpoint(tmp_path / "run", model, first)
        wick.load_checkpoint(tmp_path / "run", model, resumed)
    else:
        resumed.load_state_dict(first.state_dict())
    for group, expected in zip(resumed.param_groups, reference.param_groups, strict=True):
        assert all(group[name] == expected[name] for name in group.keys() - {"params"})
    assert [repr(resumed.param_groups[1][name]) for name in ("initial_lr", "drops")] == [
        "0.07",
        "1",
    ]
    step_both(resumed)
    for a, b in zip(ours, theirs, strict=True):
        assert_close(a, b)


@on_every_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("limit", [0.5, 1000, float("inf")])
@pytest.mark.parametrize("name", ["clip_grad_norm_", "clip_grad_value_"])
def test_clipping(name, limit, dtype, device):
    ours, theirs = make_parameters(device, dtype)
    give_gradients(ours, theirs, dtype)
    norm = getattr(wick.nn.utils, name)(iter(ours), limit)
    expected = getattr(torch.nn.utils, name)(theirs, limit)
    if expected is not None:
        assert_close(norm, expected)
    for a, b in zip(ours, theirs, strict=True):
        assert_close(a.grad, b.grad.to(dtype))


SCHEDULES = {
    "cosine": (
        wick.optim.cosine_schedule(20, 0.1),
        lambda o: lr_scheduler.CosineAnnealingLR(o, 20, 0.1),
    ),
    "linear": (wick.optim.linear_schedule(12, 0.2), lambda o: lr_scheduler.LinearLR(o, 1, 0.2, 12)),
    "step": (wick.optim.step_schedule(6, 0.5), lambda o: lr_scheduler.StepLR(o, 6, 0.5)),
    "warm-up": (wick.optim.warmup_schedule(4), lambda o: lr_scheduler.LinearLR(o, 1 / 4, 1, 3)),
    "both": (
        wick.optim.warmup_schedule(5, wick.optim.cosine_schedule(15)),
        lambda o: lr_scheduler.SequentialLR(
            o, [lr_scheduler.LinearLR(o, 1 / 5, 1, 4), lr_scheduler.CosineAnnealingLR(o, 15)], [5]
        ),
    ),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_gives_the_steps_that_pytorch_takes(name):
    schedule, make_scheduler = SCHEDULES[name]
    ours, theirs = make_parameters("cpu", torch.float64)
    optimizer, reference = wick.optim.SGD(ours, lr=1), torch.optim.SGD(theirs, lr=1)
    scheduler = make_scheduler(reference)
    for step in range(21):
        assert schedule(step) == pytest.approx(scheduler.get_last_lr()[0])
        give_gradients(ours, theirs, torch.float64)
        optimizer.step(schedule(step))
        reference.step()
        scheduler.step()
    assert_close(ours[0], theirs[0])


def test_a_decay_stays_at_its_end():
    assert wick.optim.cosine_schedule(10, 0.25)(15) == 0.25


def test_a_state_dict_that_is_kept_counts_the_steps_of_its_moments():
    w = wick.ones(2, requires_grad=True)
    w.grad = wick.ones(2)
    optimizer = wick.optim.AdamW([w], betas=(0.5, 0.5))
    optimizer.step()
    state = optimizer.state_dict()
    optimizer.step()
    assert (state["0.step"].item(), state["0.exp_avg"].tolist()) == (2, [0.75, 0.75])
