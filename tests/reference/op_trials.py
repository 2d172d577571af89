"""Runs one function on equal random tensors in wick and in PyTorch, and compares what comes of it.

PyTorch gives the shapes and dtypes from the same inputs, and the values from those inputs in f64.
"""

import math
import random
import zlib
from dataclasses import dataclass

import torch
import wick

FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = ("int64", "int32", "uint8")
NUMBERS = FLOATS + INTEGERS
ALL = (*NUMBERS, "bool")

# A few roundings of each dtype, as a share of the largest finite magnitude in the tensor.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}
SPECIALS = (math.nan, math.inf, -math.inf, 0.0, -0.0)
LAYOUTS = ("contiguous", "transposed", "stepped", "offset", "expanded")


@dataclass
class Given:
    """An argument: a view of `base`, in the same strides for both libraries."""

    base: torch.Tensor
    shape: tuple
    layout: str

    def view_of(self, base):
        if self.layout == "transposed":
            return base.transpose(0, -1)
        if self.layout == "stepped":
            return base[..., ::2]
        if self.layout == "offset":
            return base[..., 1:]
        return base.expand(self.shape)


class Draw(random.Random):
    """Makes the arguments of one trial."""

    def __init__(self, seed, dtype, has_specials):
        super().__init__(seed)
        self.dtype, self.has_specials = dtype, has_specials
        self.generator = torch.Generator().manual_seed(seed)

    def size(self, least=0):
        return max(least, self.choice([0, 1, 1, 2, 2, 3, 3, 3, 4, 5, 5, 7, 8, 8, 9, 16]))

    def shape(self, ranks=(0, 4), least=0):
        sizes = [self.size(least) for _ in range(self.randint(*ranks))]
        if 0 < len(sizes) < 3 and self.random() < 0.2:
            sizes[self.randrange(len(sizes))] = self.choice([33, 64, 515, 2500])
        return tuple(sizes)

    def broadcasting_to(self, shape):
        kept = shape[self.randint(0, len(shape)) :] if self.random() < 0.4 else shape
        return tuple(1 if self.random() < 0.2 else size for size in kept)

    def dim(self, shape):
        rank = max(len(shape), 1)
        return self.randrange(-rank, rank)

    def dims(self, shape):
        if not shape:
            return (0,)
        return tuple(self.sample(range(len(shape)), self.randint(1, len(shape))))

    def flag(self):
        return self.random() < 0.5

    def values(self, shape, dtype, kind):
        if not dtype.is_floating_point:
            low = 1 if kind == "positive" else 0 if dtype in (torch.uint8, torch.bool) else -9
            high = 2 if dtype == torch.bool else 10
            return torch.randint(low, high, shape, generator=self.generator).to(dtype)
        x = torch.randn(shape, generator=self.generator, dtype=torch.float64)
        forms = {"any": x, "positive": x.abs() + 0.25, "ties": (2 * x).round() / 2}
        x = {**forms, "unit": x.sigmoid()}[kind]
        if self.has_specials and kind != "unit":
            for place in self.sample(range(x.numel()), min(x.numel(), 2)):
                x.view(-1)[place] = self.choice(SPECIALS)
        return x.to(dtype)

    def tensor(self, shape, kind="any", dtype=None):
        layout = self.choice(LAYOUTS) if shape else "contiguous"
        stored = list(shape)
        if layout == "transposed":
            stored[0], stored[-1] = stored[-1], stored[0]
        elif layout == "expanded":
            stored[self.randrange(len(shape))] = 1
        elif layout != "contiguous":
            stored[-1] = 2 * shape[-1] if layout == "stepped" else shape[-1] + 1
        return Given(self.values(stored, getattr(torch, dtype or self.dtype), kind), shape, layout)

    def exactly(self, values):
        return Given(values, tuple(values.shape), "contiguous")

    def index(self, shape, size):
        return self.exactly(torch.randint(max(size, 1), shape, generator=self.generator))


def to_wick(x, device):
    return wick.from_dlpack(x.clone()).to(device)


def to_torch(x):
    return torch.from_dlpack(x.detach().to("cpu").contiguous())


def run(library, function, arguments, convert):
    """The results as a list, and the leaves."""
    leaves = [
        argument.view_of(convert(argument.base)).requires_grad_(argument.base.is_floating_point())
        for argument in arguments
    ]
    results = function(library, *leaves)
    return (list(results) if isinstance(results, tuple | list) else [results]), leaves


def assert_agrees(what, actual, expected, dtype, tolerance):
    assert (actual.shape, actual.dtype) == (expected.shape, dtype), what
    if not dtype.is_floating_point:
        assert torch.equal(actual, expected), f"{what}: {actual} is not {expected}"
        return
    expected = expected.detach().to(dtype).double()
    scale = expected.nan_to_num(0, 0, 0).abs().max().item() if expected.numel() else 0
    torch.testing.assert_close(
        actual.double(),
        expected,
        rtol=0,
        atol=tolerance * max(scale, 1),
        equal_nan=True,
        msg=lambda text: f"{what}: {text}\n{actual}\n{expected}",
    )


def try_once(function, arguments, draw, device, checks_gradients):
    def widen(x):
        return x.to(torch.float64 if x.is_floating_point() else x.dtype, copy=True)

    native, _ = run(torch, function, arguments, torch.clone)
    expected, expected_leaves = run(torch, function, arguments, widen)
    actual, leaves = run(wick, function, arguments, lambda x: to_wick(x, device))
    dtypes = [x.dtype for x in native] + [argument.base.dtype for argument in arguments]
    tolerance = max(TOLERANCES.get(dtype, 0) for dtype in dtypes)

    totals = []
    for ours, theirs, like in zip(actual, expected, native, strict=True):
        assert_agrees("the result", to_torch(ours), theirs, like.dtype, tolerance)
        assert ours.requires_grad == like.requires_grad
        if like.requires_grad:
            weights = torch.randn(like.shape, generator=draw.generator).to(like.dtype)
            totals.append(((ours * to_wick(weights, device)).sum(), (theirs * weights).sum()))
    if not (totals and checks_gradients):
        return
    for side in zip(*totals, strict=True):
        sum(side[1:], side[0]).backward()
    for i, (ours, theirs) in enumerate(zip(leaves, expected_leaves, strict=True)):
        assert (ours.grad is None) == (theirs.grad is None)
        if theirs.grad is not None:
            dtype = arguments[i].base.dtype
            assert_agrees(f"gradient {i}", to_torch(ours.grad), theirs.grad, dtype, tolerance)


def survives_change(library, function, arguments, convert, changed):
    """Whether backward works once the inputs, or the results, have been changed in place."""
    leaves = [x.view_of(convert(x.base)) for x in arguments]
    inputs = [x.requires_grad_() * 1 if x.is_floating_point() else x for x in leaves]
    results = function(library, *inputs)
    results = list(results) if isinstance(results, tuple | list) else [results]
    totals = [y.sum() for y in results if y.requires_grad]
    try:
        for x in inputs if changed == "inputs" else results:
            if x.requires_grad:
                x.mul_(1)
        for total in totals:
            total.backward(retain_graph=True)
    except (RuntimeError, wick.Error):
        return False
    return True


def try_changes(function, arguments, changes):
    """A program that changes tensors in place sees what shares memory, and what an op saves."""
    sharing = []
    for library, convert in [(torch, torch.clone), (wick, lambda x: to_wick(x, "cpu"))]:
        results, leaves = run(library, function, arguments, convert)
        pairs = [(x, y) for x in leaves for y in results if x.numel() and y.numel()]
        sharing.append([x.data_ptr() == y.data_ptr() for x, y in pairs])
    assert sharing[0] == sharing[1]
    for changed in changes:
        if survives_change(torch, function, arguments, torch.clone, changed):
            ours = survives_change(wick, function, arguments, lambda x: to_wick(x, "cpu"), changed)
            assert ours, f"the {changed} cannot be changed"


@dataclass
class Case:
    """`make(draw)` gives a function of a library and some tensors, and then those tensors."""

    make: object
    dtypes: tuple = FLOATS
    # Whether PyTorch's gradient at NaN and infinities follows from the op, and not from the order
    # in which its own formula happens to multiply.
    has_special_gradients: bool = True

    def check_changes(self, name, changes):
        for trial in range(24):
            draw = Draw(zlib.crc32(f"{name} {trial}".encode()), self.dtypes[0], False)
            function, *arguments = self.make(draw)
            try_changes(function, arguments, changes)

    def check(self, name, device, trials=24):
        for dtype in self.dtypes:
            for trial in range(trials):
                has_specials = trial % 3 == 2
                draw = Draw(zlib.crc32(f"{name} {dtype} {trial}".encode()), dtype, has_specials)
                function, *arguments = self.make(draw)
                gradients = self.has_special_gradients or not has_specials
                try:
                    try_once(function, arguments, draw, device, gradients)
                except Exception as error:
                    shapes = [(x.shape, x.layout, x.base.dtype) for x in arguments]
                    error.add_note(f"{name} in {dtype}, trial {trial}, of {shapes}")
                    raise
