"""Views and changes in place under autograd, beside PyTorch."""

import random

import pytest
import torch
import wick
from python_support import assert_same, assert_same_gradients, every_device, to_wick
from test_ops import CASES

SHAPES = [(4, 3), (3,), (2, 3, 2), (), (4, 4), (1, 3)]
VIEWS = [
    "{x}[{i}]",
    "{x}[..., {j}]",
    "{x}[1:]",
    "{x}[..., ::2]",
    "{x}[None]",
    "{x}[...]",
    "{x}.transpose(0, -1)",
    "{x}.view(-1)",
    "{x}.reshape(-1, 2)",
    "{x}.reshape({x}.shape)",
    "{x}.squeeze()",
    "{x}.diagonal()",
    "{x}.expand(2, *{x}.shape)",
    "{x}.narrow(0, 0, 1).expand(3, *{x}.shape[1:])",
    "{x}.split(2)[-1]",
    "{x}.detach()",
]
# `y` has the shape of `x`.
RESULTS = ["{x} * {y}", "{x} + {y}", "{x}.sin()", "{x}.tanh()", "{x} * 2", "{x}.clone()", "{y}"]
CHANGES = [
    "{x} += {y}",
    "{x} -= {y}",
    "{x} *= {y}",
    "{x} *= -1.5",
    "{x} /= {y}.abs() + 1",
    "{x} **= 2",
    "{x}.add_({y}.sum(), alpha=0.5)",
    "{x}.mul_({y}.float())",
    "{x}.copy_({y})",
    "{x}.fill_({y}.mean())",
    "{x}.zero_()",
    "{x}.relu_()",
    "{x}.sigmoid_()",
    "{x}.sin_()",
    "{x}.clamp_(-0.3, 0.7)",
    "{x}.clip_(max={y} + 0.1)",
    "{x}.masked_fill_({y} > 0, 0.25)",
    "{x}.tril_()",
    "{x}.index_add_(0, to([0, 0]), {y}[:2])",
    "{x}.scatter_(0, ({y}[:1] > 0).long(), {y}[:1])",
    "F.silu({x}, inplace=True)",
    "F.leaky_relu({x}, 0.1, inplace=True)",
    "F.elu({x}, inplace=True)",
    "{x}[{i}] = {y}[0]",
    "{x}[{i}] *= {y}[-1]",
    "{x}[0] += {x}[-1] * 1",
    "{x}[..., {j}] = 2",
    "{x}[[1, 0]] = {y}[:2]",
    "{x}[..., [-1]] += {y}[..., :1]",
    "{x}[[0, 1], [1, 0]] = {y}[0, 0]",
    "{x}[{y} > 0] = 1",
    "{x}[{y} > 0] *= 3",
]


class Program:
    """Lines of Python over numbered tensors, of which the first are leaves."""

    def __init__(self, library, leaves, device="cpu"):
        def to(values):
            x = torch.as_tensor(values).clone()
            return x if library is torch else to_wick(x, device)

        # Half of them are not contiguous, and yet no views.
        copies = [to(x).transpose(0, -(i // 2)).detach() for i, x in enumerate(leaves)]
        self.leaves = [x.requires_grad_(i % 2 == 0) for i, x in enumerate(copies)]
        self.tensors = list(self.leaves)
        self.names = {"t": self.tensors, "F": library.nn.functional, "to": to, "like": self.like}

    def like(self, source, x):
        """The elements of `source`, as often as it takes, in new memory."""
        flat = source.reshape(-1)
        return flat.repeat(x.numel() // len(flat) + 1)[: x.numel()].view(x.shape)

    def run(self, *lines):
        for line in lines:
            exec(line, self.names)
            # PyTorch brings a view up to date, or refuses to, only when it is asked.
            for x in self.tensors:
                getattr(x, "grad_fn", None)
        return self

    def backward(self, weights):
        total = sum((self.names["to"](w) * self.tensors[i]).sum() for i, w in weights.items())
        if total.requires_grad:
            total.backward()


def draw_program(draw, leaves):
    """Lines that PyTorch accepts."""
    lines = []
    program = Program(torch, leaves)
    for _ in range(draw.randint(3, 24)):
        count = len(program.tensors)
        target = max(draw.randrange(count), draw.randrange(count))
        sources = [i for i, x in enumerate(program.tensors) if x.numel() > 0]
        forms = draw.choice([VIEWS, VIEWS, RESULTS, CHANGES, CHANGES])
        line = draw.choice(forms).format(
            # PyTorch's results keep their inputs' strides, which decide whether `reshape` copies.
            x=f"t[{target}].contiguous()" if forms is RESULTS else f"t[{target}]",
            y=f"like(t[{draw.choice(sources)}], t[{target}])",
            i=draw.randint(-1, 1),
            j=draw.randint(-1, 1),
        )
        x = program.tensors[target]
        # PyTorch lets some changes of an expanded tensor through, with no defined result.
        if forms is CHANGES and 0 in x.stride():
            continue
        line = line if forms is CHANGES else f"t.append({line})"
        try:
            program.run(line)
            lines.append(line)
        except (RuntimeError, IndexError):
            program = Program(torch, leaves).run(*lines)
    return lines, program.tensors


def compare(lines, leaves, weights, device):
    """False if both libraries find that a tensor which they saved has been changed."""
    # With what it saves cloned, PyTorch gives the true gradients of every program.
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda x: x):
        expected = Program(torch, leaves).run(*lines)
        expected.backward(weights)
    found = Program(wick, leaves, device).run(*lines)
    for i, (ours, theirs) in enumerate(zip(found.tensors, expected.tensors, strict=True)):
        assert_same(ours, theirs, f"t[{i}]", rtol=1e-9, atol=1e-9)
        assert (ours.requires_grad, ours.is_leaf) == (theirs.requires_grad, theirs.is_leaf)
    try:
        found.backward(weights)
    except wick.Error as error:
        assert "has since been changed in place" in str(error)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            Program(torch, leaves).run(*lines).backward(weights)
        return False
    for ours, theirs in zip(found.leaves[::2], expected.leaves[::2], strict=True):
        assert (ours.grad is None) == (theirs.grad is None)
        if theirs.grad is not None:
            tolerance = 1e-5 if "float()" in "".join(lines) else 1e-9
            assert_same(ours.grad, theirs.grad, "a gradient", rtol=tolerance, atol=tolerance)
    return True


@every_device
def test_random_programs(device):
    compared = 0
    for seed in range(400):
        draw = random.Random(seed)
        torch.manual_seed(seed)
        leaves = [torch.randn(draw.choice(SHAPES), dtype=torch.float64) for _ in range(4)]
        lines, tensors = draw_program(draw, leaves)
        used = draw.sample(range(len(tensors)), 4)
        weights = {i: torch.randn(tensors[i].shape, dtype=torch.float64) for i in used}
        try:
            compared += compare(lines, leaves, weights, device)
        except BaseException as error:
            error.add_note("\n".join([f"seed {seed}, of {[x.shape for x in leaves]}:", *lines]))
            raise
    assert compared > 300


def each_of_a_list(library, x, w):
    hs = [x * 1, x * 2]
    for h in hs:
        h += w
    return hs[0] * hs[1]


def a_row(library, x, w):
    h = x * w
    row = h[0]
    row *= 5
    return h


def an_activation(library, x, w):
    h = x * w
    library.nn.ReLU(inplace=True)(h)
    return h


def a_filled_buffer(library, x, w):
    out = library.zeros(2, 3, device=x.device)
    for i in range(2):
        out[i] = x[i] * w
    return out


def a_custom_op(library, x, w):
    class Triple(library.autograd.Function):
        @staticmethod
        def forward(ctx, y):
            ctx.mark_dirty(y)
            return y.mul_(3)

        @staticmethod
        def backward(ctx, gradient):
            return gradient * 3

    h = x * w
    Triple.apply(h[1])
    return h


def a_checkpoint(library, x, w):
    def block(y):
        h = y.sin()
        h[0] *= w
        return h.relu_()

    return block(x) if library is torch else wick.checkpoint(block, x)


def new_data(library, x, w):
    y = x * w + library.nn.functional.linear(x.sin(), x)[:, :1]
    x.data, w.data = x.data + 1, w.data * 2
    return y


def changed_data(library, x, w):
    y = x * w
    w.data.clamp_(-0.1, 0.1)
    x.data -= 1
    return y


def new_data_of_a_result(library, x, w):
    h = x * w
    h.data = h.data.sign()
    return h * h


@every_device
@pytest.mark.parametrize(
    "idiom",
    [
        each_of_a_list,
        a_row,
        an_activation,
        a_filled_buffer,
        a_custom_op,
        a_checkpoint,
        new_data,
        changed_data,
        new_data_of_a_result,
    ],
)
def test_idiom(idiom, device):
    torch.manual_seed(0)
    inputs = [torch.randn(2, 3, requires_grad=True), torch.randn(3, requires_grad=True)]
    assert_same_gradients(idiom, inputs, device)


def test_dropout_in_place():
    x = wick.ones(1000, requires_grad=True)
    h = x * 1
    assert wick.nn.Dropout(0.5, inplace=True)(h) is h
    h.sum().backward()
    assert set(h.tolist()) == {0, 2} and x.grad.tolist() == h.tolist()


@pytest.mark.parametrize(
    "line",
    [
        "w += 1",
        "w[0] = 1",
        "w[[0]] = 1",
        "w[0].masked_fill_(w[0] > 0, 1)",
        "L.nn.ReLU(inplace=True)(w)",
        "h = w.exp(); h += 1; h.sum().backward()",
        "h = w * 1; y = h * h; h[0] = 0; y.sum().backward()",
        "h = w * 1\nwith L.no_grad(): row = h[0]\nrow *= 2",
        "y = (w * 2).sum(); w.data = L.ones(5); y.backward()",
        "h = L.ones(2, dtype=L.int64); h **= 0.5",
        "h = L.ones(2); h %= w",
    ],
)
def test_what_pytorch_refuses(line):
    for library, error in [(torch, RuntimeError), (wick, wick.Error)]:
        w = library.ones(2, 2, requires_grad=True)
        with pytest.raises(error):
            exec(line, {"L": library, "w": w})


# These save tensors of which PyTorch, at least for some shapes, has saved a copy or a function.
SAVE_THEIR_INPUTS = {"attention", "cross_entropy", "einsum", "matmul", "truediv"}


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize("name", CASES)
def test_an_op_shares_and_saves_no_more_than_in_pytorch(name):
    changes = [] if name in SAVE_THEIR_INPUTS else ["inputs"]
    CASES[name].check_changes(name, changes + ([] if name == "attention" else ["results"]))


def test_an_optimizers_master_yields_to_a_change_through_data():
    w = wick.ones(2, dtype=wick.bfloat16, requires_grad=True)
    optimizer = wick.optim.SGD([w], lr=0.5)
    for expected in (0.5, 3.5):
        w.grad = wick.ones_like(w)
        optimizer.step()
        assert w.tolist() == [expected] * 2
        w.data.data.fill_(4)
