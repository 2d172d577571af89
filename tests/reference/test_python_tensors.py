"""Making, reading and changing tensors, as in PyTorch."""

import copy
import itertools
import operator
import sys
import threading
import time

import numpy as np
import pytest
import torch
import wick
from python_support import (
    assert_same,
    assert_same_gradients,
    every_device,
    needs_fork,
    run_quietly,
    to_wick,
)

CREATIONS = [
    "t.tensor(3, **on)",
    "t.tensor([[1.5, 2]], **on)",
    "t.tensor([True, False], **on)",
    "t.tensor([], **on)",
    "t.tensor([0.1], dtype=t.float64, **on)",
    "t.tensor([1.7], dtype=t.long, **on)",
    "t.tensor(np.arange(3.0), **on)",
    "t.tensor(np.arange(3, dtype=np.int16), dtype=t.int, **on)",
    "t.tensor([t.tensor(1.0), t.tensor(2.0)], **on)",
    "t.tensor([np.ones(2) / 3, np.zeros(2)], **on)",
    "t.tensor([t.tensor(0.1, dtype=t.double)], **on)",
    "t.tensor([t.pi, t.inf], **on)",
    "t.tensor([t.ones(1), t.ones(1, 1)], **on)",
    "t.tensor([[t.ones(1, dtype=t.half)], [2]], **on)",
    "t.tensor([t.ones(2, requires_grad=True).sum(), 2.5], **on)",
    "t.tensor([1.5, np.float64(0.1)], **on)",
    "t.tensor([np.float16(1.5), 2], **on)",
    "t.tensor([2**70, 1.0], **on)",
    "t.tensor([2**62 + 1, 1.0], dtype=t.long, **on)",
    "t.tensor([-1, 255], dtype=t.uint8, **on)",
    "t.tensor(np.array([300]), dtype=t.uint8, **on)",
    "t.tensor(np.array([2**63], np.uint64), dtype=t.float, **on)",
    "t.tensor(range(3), **on)",
    "t.arange(0.5, 4.2, dtype=t.long, **on)",
    "t.arange(0, 5, 1.5, dtype=t.long, **on)",
    "t.arange(-1.5, 2, dtype=t.int, **on)",
    "t.arange(5.5, 0, -1.5, dtype=t.uint8, **on)",
    "t.linspace(-3.5, 9.7, 7, dtype=t.int, **on)",
    "t.ones(1, dtype=t.half, **on).new_full((2,), 3)",
    "t.ones(2, **on).to(t.double, non_blocking=True)",
    "t.eye(2, 3, **on).var(False)",
    "t.std(t.eye(2, 3, **on), True)",
    "t.eye(2, 3, **on).var(0, False)",
    "t.zeros(2, 3, **on)",
    "t.ones((2, 0), dtype=t.bool, **on)",
    "t.full((2,), 3, **on)",
    "t.full((), True, **on)",
    "t.full_like(t.ones(2, dtype=t.half, **on), 2.5)",
    "t.arange(4, **on)",
    "t.arange(1, 2, 0.25, **on)",
    "t.linspace(0, 1, 5, **on)",
    "t.eye(2, 3, **on)",
    "t.ones(2, **on).to(t.int32).new_zeros(1, 2)",
    "t.randperm(5, **on).sort().values",
    "t.randint(3, 4, (2,), **on) + t.randint(1, (2,), **on)",
]


@every_device
@pytest.mark.parametrize("code", CREATIONS)
def test_creation(device, code):
    found = eval(code, {"t": wick, "np": np, "on": {"device": device}})
    assert found.device.type == device
    assert_same(found, eval(code, {"t": torch, "np": np, "on": {}}))


@pytest.mark.parametrize(
    "code",
    [
        "t.tensor([300], dtype=t.uint8)",
        "t.tensor(-1.0, dtype=t.uint8)",
        "t.tensor([t.tensor(2**31)], dtype=t.int)",
        "t.tensor([t.nan], dtype=t.long)",
        "t.tensor([2**63])",
        "t.tensor([t.ones(2), t.ones(2)])",
        "t.full((2,), 70000, dtype=t.half)",
        "t.ones(2).fill_(1e300)",
        "t.ones(2, dtype=t.uint8).clamp(0, 256)",
        "t.ones(2, dtype=t.uint8) ** 300",
        "t.where(t.ones(2).bool(), t.ones(2).int(), 2**40)",
        "t.linspace(0, 300, 3, dtype=t.uint8)",
        "t.arange(0, 2, 0.5, dtype=t.long)",
        "t.randperm(300, dtype=t.uint8)",
        "t.randperm(3000, dtype=t.half)",
        "t.randint(5, (2,), dtype=t.bool)",
    ],
)
@pytest.mark.parametrize("library", [wick, torch], ids=["wick", "torch"])
def test_a_number_that_does_not_fit_is_refused(library, code):
    with pytest.raises((RuntimeError, ValueError)):
        eval(code, {"t": library})


COMPARISONS = "eq ne lt le gt ge"


@pytest.mark.parametrize("name", f"add sub mul truediv floordiv mod pow {COMPARISONS}".split())
def test_an_array_beside_a_tensor_gives_a_tensor(name):
    op = getattr(operator, name)
    for ours, theirs in itertools.product(["uint8", "int64", "float32", "float64"], repeat=2):
        x, array = np.array([1, 2, 3], ours), np.array([[2, 2, 2], [3, 1, 2]], theirs)[::-1]
        assert_same(op(wick.tensor(x), array), torch.from_numpy(op(x, array)), (ours, theirs))
        if name in ("truediv", *COMPARISONS.split()):
            assert_same(op(array, wick.tensor(x)), torch.from_numpy(op(array, x)), (theirs, ours))


@pytest.mark.parametrize("name", ["add", "iadd", "isub", "imul", "imod", "ipow", "iand", "matmul"])
def test_an_array_takes_no_tensor_as_its_operand(name):
    for library in (torch, wick):
        with pytest.raises(TypeError):
            getattr(operator, name)(np.ones(2, np.int64), library.ones(2, dtype=library.int64))


def test_arrays_in_products_assignments_and_gradients():
    x, array = wick.ones(2, requires_grad=True), np.array([2.0, 3.0])
    loss = 2 * (x @ array) + (x * array).sum()
    array[:] = 1
    loss.backward()
    assert x.grad.tolist() == [6, 9]
    alias = total = wick.zeros(2)
    total += array
    assert total is alias and total.tolist() == [1, 1]
    assert (wick.tensor([3, 3]) & np.array([6, 5], np.int16)).tolist() == [2, 1]


EXPRESSIONS = [
    "2 - x / 3 + 2**x - 1 / x + (-x) ** 2 + abs(x) % 0.3",
    "n // 2 + 7 // n + 7 % n + (n & 3) + (1 | n) + (n ^ n) + ~n",
    "((x > 0) & True) | (0.5 >= x) ^ (n != 2)",
    "np.float32(2) * x + np.int64(1)",
    "x * t.tensor(2.0) + t.add(x, n, alpha=2) - x.sub(1, alpha=3)",
    "t.div(n, -2, rounding_mode='trunc') * 10 + t.div(n, -2, rounding_mode='floor')",
    "x @ x.T + x.mm(x.t()) + t.outer(x[:, 0], x[:, 1]) + x[0].dot(x[1])",
    "t.where(x > 0, x, 0) + x.clamp(max=0.1) + x.where(n > 1, 2)",
    "t.logical_and(x, n - 1) | x.logical_not()",
    "x.var(1, unbiased=False) + x.std(dim=1, correction=0) + x.norm(dim=1) + x.norm(1, 1)",
    "x.max(1).values + x.min(dim=1)[0] + x.max() + t.max(x, -x)[:, 0]",
    "x.argsort(descending=True) + x.topk(3).indices",
    "t.cat(x.split([1, 2], 1)[::-1], 1) + t.stack(list(x)) + x.roll(1) + x.flip(0, 1)",
    "x.view(3, -1).unflatten(0, (1, -1)).permute(2, 0, 1).repeat(1, 2, 1).expand(2, -1, -1, -1)",
    "n.sum(dtype=t.int32) + n.to(t.int32).cumsum(1, dtype=t.int32)",
    "x.clone().add_(n, alpha=2).mul_(2).clamp_(min=0).masked_fill_(n > 2, 9).div_(3)",
    "t.zeros_like(x).scatter_(1, n[:, :1] % 3, 1).index_add_(0, n[:, 1] % 2, x)",
]


@every_device
@pytest.mark.parametrize("code", EXPRESSIONS)
def test_expressions(device, code):
    x, n = torch.randn(2, 3), torch.tensor([[1, 2, 3], [-5, 4, -1]])
    found = eval(code, {"t": wick, "np": np, "x": to_wick(x, device), "n": to_wick(n, device)})
    assert_same(found, eval(code, {"t": torch, "np": np, "x": x, "n": n}), rtol=1e-5, atol=1e-5)


@every_device
def test_reading(device):
    big = 2**62 + 1
    assert wick.tensor([big], device=device).item() == big
    x = wick.tensor([[1.5, 2]], dtype=wick.bfloat16, device=device, requires_grad=True)
    assert x.tolist() == [[1.5, 2]]
    assert (len(x), x.shape, x.size(-1), f"{x[0, 0]:.2f}") == (1, (1, 2), 2, "1.50")
    assert (float(x[0, 0]), int(x[0, 0]), (x[0, 0] > 2).item()) == (1.5, 1, False)
    assert "ab"[wick.tensor(1, device=device)] == "b"
    assert wick.allclose(x, x + 1e-9) and not wick.equal(x, x + 1)
    with pytest.raises(wick.Error, match="one element"):
        bool(x)


def test_numpy_shares_memory_and_tensor_copies():
    array = np.zeros(3, np.float32)
    shared, copied = wick.from_numpy(array), wick.tensor(array)
    shared.numpy()[0] = 1
    shared[1] = 2
    assert (array.tolist(), copied.tolist()) == ([1, 2, 0], [0, 0, 0])
    assert wick.as_tensor(array[::-1]).tolist() == [0, 2, 1]
    with pytest.raises(wick.Error, match="detach"):
        shared.requires_grad_().numpy()
    with pytest.raises(TypeError, match="real numbers"):
        wick.tensor(["a"])


def test_assignment_operators_change_in_place():
    x = alias = wick.ones(2)
    x += 2
    x **= 2
    x /= 3
    assert x is alias
    assert x.tolist() == [3, 3]


@every_device
def test_recorded_assignment_operators_make_new_tensors(device):
    def accumulate(library, x):
        total = library.zeros_like(x)
        total += x
        total *= 3
        total -= x.sin()
        return total

    assert_same_gradients(accumulate, [torch.randn(3, requires_grad=True)], device)


def test_a_leaf_changes_only_unrecorded():
    x = alias = wick.ones(2, requires_grad=True)
    (x * 2).sum().backward()
    with pytest.raises(wick.Error, match="no_grad"):
        x -= x.grad
    with wick.no_grad():
        x -= x.grad
    x.data -= x.grad
    x.grad /= 2
    assert x is alias
    assert (x.tolist(), x.grad.tolist()) == ([-3, -3], [1, 1])


def test_deep_copies_are_apart():
    x = wick.ones(2, requires_grad=True)
    first, second = copy.deepcopy([x, x])
    first.data.zero_()
    assert first is second and first.requires_grad
    assert x.tolist() == [1, 1]


def test_a_deep_copy_has_a_gradient_of_its_own():
    x = wick.ones(2, requires_grad=True)
    (x * 3).sum().backward()
    twin = copy.deepcopy(x)
    x.grad.zero_()
    assert twin.grad.tolist() == [3, 3]


def test_grad_modes():
    x = wick.ones(1, requires_grad=True)

    @wick.no_grad()
    def steps():
        yield x * 2
        with wick.enable_grad():
            y = x * 2
        yield y

    assert [(y.requires_grad, (x * 2).requires_grad) for y in steps()] == [
        (False, True),
        (True, True),
    ]
    with pytest.raises(KeyError), wick.no_grad():
        raise KeyError
    assert wick.is_grad_enabled()


ATTENTIONS = {
    "plain": ((2, 4, 5, 8), (2, 4, 7, 8), {"scale": 0.3}),
    "fewer_queries": ((2, 4, 5, 8), (2, 4, 7, 8), {"is_causal": True}),
    "more_queries": ((2, 4, 7, 8), (2, 4, 5, 8), {"is_causal": True}),
    "grouped": ((2, 4, 5, 8), (2, 2, 5, 8), {"is_causal": True, "enable_gqa": True}),
    "no_heads": ((5, 8), (7, 8), {"attn_mask": torch.arange(7) != 2}),
    "two_batches": ((2, 3, 2, 5, 8), (1, 3, 2, 7, 8), {"attn_mask": torch.randn(3, 1, 5, 7)}),
    "dropout": ((2, 4, 5, 8), (2, 4, 7, 8), {"is_causal": True, "dropout_p": 1e-12}),
}


@every_device
@pytest.mark.parametrize("case", ATTENTIONS)
def test_scaled_dot_product_attention(device, case):
    queries, keys, options = ATTENTIONS[case]

    def attend(library, *inputs):
        given = options if library is torch else {k: to_wick(v, device) for k, v in options.items()}
        return library.nn.functional.scaled_dot_product_attention(*inputs, **given)

    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in (queries, keys, keys)]
    assert_same_gradients(attend, inputs, device, rtol=1e-5, atol=1e-5)


def test_integers_are_not_divided_by_zero():
    for divide in operator.floordiv, operator.mod:
        for divisor in 0, wick.arange(2):
            with pytest.raises(wick.Error, match="cannot be divided by 0"):
                divide(wick.arange(2), divisor)
    assert (wick.ones(1) // 0).item() == wick.inf


def test_errors():
    with pytest.raises(RuntimeError, match=r"matmul: cannot multiply \[2, 3\] by \[2, 3\]"):
        wick.ones(2, 3) @ wick.ones(2, 3)
    with pytest.raises(IndexError, match="dimension 2 is out of range"):
        wick.ones(2).sum(2)
    with pytest.raises(wick.Error, match="expected auto, cpu"):
        wick.ones(2, device="tpu")
    with pytest.raises(TypeError):
        wick.ones(2) + "a"
    with pytest.raises(TypeError):
        wick.ones(2).masked_fill(wick.ones(2).bool(), wick.ones((), requires_grad=True))


def test_ops_let_other_threads_run():
    x, is_done = wick.ones(300, 300), threading.Event()
    other = threading.Thread(target=lambda: (time.sleep(0.01), is_done.set()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So only an op can hand the GIL over.
    try:
        other.start()
        assert any((x @ x).ndim and is_done.is_set() for _ in range(10_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_needs_no_pytorch_and_exits_quietly_beside_daemons():
    run_quietly("""import sys, threading, time, numpy, wick
def repeat(work):
    while True: work(wick.ones(1, requires_grad=True))
for work in [
    lambda x: x @ x,
    lambda x: (x + numpy.ones(1))[[0]].max(0),
    lambda x: wick.checkpoint(lambda x: time.sleep(0.001) or x * x, x).backward(),
]:
    threading.Thread(target=repeat, args=[work], daemon=True).start()
time.sleep(0.05)
assert "torch" not in sys.modules
class Slow:
    def __del__(self, sleep=time.sleep): sleep(0.05)
sys.lingering = Slow()  # So the threads wake while Python exits.""")


@needs_fork
def test_a_forked_child_computes_on_threads_of_its_own():
    run_quietly("""import os, wick
wick.set_num_threads(3)
x = wick.ones(1 << 20)
x + x
if os.fork() == 0:
    wick.set_num_threads(2)
    os._exit(0 if (x + x).sum().item() == 1 << 21 else 1)
assert os.wait()[1] == 0""")


@pytest.mark.parametrize("name", ["float64", "float32", "bfloat16", "float16", "float8_e4m3fn"])
def test_finfo(name):
    ours, theirs = (library.finfo(getattr(library, name)) for library in (wick, torch))
    for field in ("min", "max", "eps", "tiny", "bits"):
        assert getattr(ours, field) == getattr(theirs, field)


def test_inference_mode_records_nothing():
    x = wick.ones(1, requires_grad=True)
    with wick.inference_mode():
        assert not (x * 2).requires_grad
    assert (x * 2).requires_grad
