"""Python's own functions on the tape."""

import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import wick
from python_support import assert_same_gradients, every_device, interrupted


def scaled_product(library):
    class ScaledProduct(library.autograd.Function):
        @staticmethod
        def forward(ctx, a, scale, b):
            ctx.save_for_backward(a, None, b)
            ctx.scale = scale
            return a * b * scale, "note", a.argmax(), a + b

        @staticmethod
        def backward(ctx, of_product, _note, _index, of_sum):
            a, nothing, b = ctx.saved_tensors
            assert nothing is None
            for_b = of_product * a * ctx.scale + of_sum if ctx.needs_input_grad[2] else None
            return of_product * b * ctx.scale + of_sum, None, for_b

    return ScaledProduct.apply


class Double(wick.autograd.Function):
    @staticmethod
    def forward(ctx, x, keep=None):
        ctx.keep = keep
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 2, None


@every_device
@pytest.mark.parametrize("both", [False, True])
def test_function(device, both):
    def run(library, a, b):
        product, note, index, total = scaled_product(library)(a.sin(), 3, b)
        assert note == "note" and not index.requires_grad
        return product + total.exp() if both else product

    inputs = [torch.randn(4, requires_grad=True), torch.randn(4, requires_grad=both)]
    assert_same_gradients(run, inputs, device)


@pytest.mark.parametrize(
    ("gradients", "error", "message"),
    [
        (lambda g: 1 / 0, ZeroDivisionError, "division"),
        (lambda g: (g, g), wick.Error, "Bad: backward must give a gradient for each of the 1"),
        (lambda g: g[:1], wick.Error, "Bad: gradient 0 must"),
        (lambda g: 2.0, TypeError, "Bad: backward must give tensors"),
    ],
)
def test_a_bad_backward(gradients, error, message):
    class Bad(wick.autograd.Function):
        forward = staticmethod(lambda ctx, x: x + 1)
        backward = staticmethod(lambda ctx, g: gradients(g))

    with pytest.raises(error, match=message):
        Bad.apply(wick.ones(2, requires_grad=True)).sum().backward()
    assert wick.is_grad_enabled()


def test_saved_tensors_are_guarded():
    a, b = wick.ones(2, requires_grad=True), wick.ones(2)
    product = scaled_product(wick)(a, 1, b)[0]
    b += 1
    with pytest.raises(wick.Error, match="ScaledProduct .* changed in place"):
        product.sum().backward()


def watched():
    """A tensor, and a weak reference that dies with its memory."""
    array = np.ones(2, np.float32)
    return wick.from_numpy(array), weakref.ref(array)


@pytest.mark.parametrize("ending", ["backward", "drop"])
@pytest.mark.parametrize(
    "run", [Double.apply, lambda x, kept: wick.checkpoint(lambda x: x.sin() * kept, x)]
)
def test_the_tape_lets_go(run, ending):
    kept, alive = watched()
    y = run(wick.ones(2, requires_grad=True), kept)
    del kept
    assert alive() is not None
    if ending == "backward":
        y.sum().backward()
    else:
        del y
    assert alive() is None


def test_only_saved_inputs_are_kept():
    unsaved, alive = watched()
    y = Double.apply(unsaved.requires_grad_())
    del unsaved
    assert alive() is None and y.requires_grad


def test_a_deep_chain_is_freed():
    x = wick.ones(1, requires_grad=True)
    for _ in range(30_000):
        x = Double.apply(x, x)
    last = weakref.ref(x)
    del x
    assert last() is None


def test_threads_share_a_leaf():
    x = wick.ones(2, requires_grad=True)

    def work(_):
        for _ in range(100):
            wick.checkpoint(lambda x: Double.apply(x) * watched()[0], x).sum().backward()
            assert x.grad is not None

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4), timeout=120))
    assert x.grad.tolist() == [800, 800]


@every_device
def test_checkpoint(device):
    calls = []

    def run(library, x, weight):
        def block(x, scale, *, shift):
            calls.append(library)
            return {"out": (x @ weight).tanh() * scale + shift}

        if library is torch:
            return block(x.exp(), 2, shift=1)["out"]
        return wick.checkpoint(block, x.exp(), 2, shift=1)["out"]

    inputs = [torch.randn(2, 3, requires_grad=True), torch.randn(3, 3, requires_grad=True)]
    assert_same_gradients(run, inputs, device, rtol=1e-5, atol=1e-5)
    assert calls.count(wick) == 2


@every_device
def test_checkpoint_repeats_its_random_numbers(device):
    x = wick.ones(100, device=device, requires_grad=True)
    y = wick.checkpoint(wick.nn.functional.dropout, x, 0.5)
    y.sum().backward()
    assert x.grad.tolist() == y.tolist() != x.tolist()


def test_backward_can_be_interrupted():
    # Each slice is free to take, and has a gradient of 32 MB, so this would take many seconds.
    x = y = wick.zeros(8_000_000, requires_grad=True)
    for _ in range(2000):
        y = y[1:]
    total = y.sum()
    with interrupted():
        total.backward()
    assert x.grad is None
    x[:2].sum().backward()
    assert x.grad[:3].tolist() == [1, 1, 0]


def test_new_data_keeps_a_gradient_that_fits():
    x = wick.ones(2, requires_grad=True)
    x.sum().backward()
    x.data = wick.zeros(2)
    assert (x.tolist(), x.grad.tolist()) == ([0, 0], [1, 1])
    x.data = wick.zeros(3)
    assert x.grad is None
