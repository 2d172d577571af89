"""Tensors cross between wick, PyTorch and NumPy without copies."""

import gc
import weakref
from contextlib import nullcontext

import numpy as np
import pytest
import torch
import wick
from python_support import every_torch_device, needs_gpu, needs_torch_gpu, run_quietly

DTYPES = "float32 float16 bfloat16 float64 int64 int32 uint8 bool float8_e4m3fn".split()  # noqa: SIM905
VIEWS = [lambda x: x, lambda x: x.T[1:, ::2], lambda x: x[1, 2], lambda x: x[:1].expand(5, 4)]


@every_torch_device
@pytest.mark.parametrize("dtype", DTYPES)
def test_both_ways(device, dtype):
    for view in VIEWS:
        x = view(torch.arange(12, device=device).view(3, 4).to(getattr(torch, dtype)))
        ours = wick.from_dlpack(x)
        assert (ours.dtype, ours.device.type) == (getattr(wick, dtype), device)
        assert ours.tolist() == x.tolist()
        back = torch.from_dlpack(ours)
        assert ours.data_ptr() == back.data_ptr() == x.data_ptr()
        assert (back.dtype, back.device, back.tolist()) == (x.dtype, x.device, x.tolist())


@every_torch_device
def test_empty_tensors(device):
    assert torch.from_dlpack(wick.from_dlpack(torch.ones(2, 0, device=device))).shape == (2, 0)


def test_memory_lives_as_long_as_a_view_of_it():
    array = np.arange(4.0)
    alive = weakref.ref(array)
    view = torch.from_dlpack(wick.from_dlpack(array)[1:])
    del array
    gc.collect()
    assert alive() is not None and view.tolist() == [1, 2, 3]
    del view
    assert alive() is None


def test_an_unused_capsule_frees_its_memory():
    array = np.arange(4.0)
    alive = weakref.ref(array)
    wick.from_dlpack(array).__dlpack__()
    del array
    assert alive() is None


def test_read_only_memory_stays_so():
    x = wick.from_numpy(np.frombuffer(bytes(8), np.float32))
    for change in (lambda: x.add_(1), lambda: x.__setitem__([0], 1)):
        with pytest.raises(wick.Error, match="writable"):
            change()
    assert not x.numpy().flags.writeable
    assert (x + 1).tolist() == [1, 1]


def test_a_copy_is_made_on_request():
    x = wick.zeros(2)
    np.from_dlpack(x, copy=True)[0] = 1
    assert x.tolist() == [0, 0]


def test_a_producer_from_before_versions():
    class Old:
        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, stream=None):
            return np.arange(2).__dlpack__()

    assert wick.from_dlpack(Old()).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (np.arange(3)[::-1], "negative strides"),
        (np.zeros(2, np.int16), "no dtype int16"),
        (np.zeros(2, np.complex64), "no dtype complex64"),
        (np.zeros(9, np.uint8)[1:].view(np.float32), "aligned"),
    ],
)
def test_refusals(array, reason):
    with pytest.raises(BufferError, match=reason):
        wick.from_dlpack(array)


def test_what_cannot_be_shared():
    with pytest.raises(BufferError, match="detach"):
        torch.from_dlpack(wick.ones(2, requires_grad=True))
    with pytest.raises(BufferError, match="q8_0"):
        torch.from_dlpack(wick.ones(1, 32).to(wick.dtype.q8_0))
    with pytest.raises(TypeError, match="list has no __dlpack__"):
        wick.from_dlpack([1])


@needs_gpu
def test_numpy_may_ask_for_a_copy_on_the_host():
    assert np.from_dlpack(wick.arange(3, device="cuda"), device="cpu").tolist() == [0, 1, 2]


# Each of these keeps one stream busy, so that the other would overtake it if nothing held it back.
# The first round compiles the kernels, which hides any race.

COUNT = 1 << 22
every_stream = pytest.mark.parametrize("stream", ["default", "side"])


def on(stream):
    return nullcontext() if stream == "default" else torch.cuda.stream(torch.cuda.Stream())


def delay_torch():
    torch.cuda._sleep(100_000_000)


def delay_wick():
    x = wick.zeros(1 << 28, device="cuda")
    for _ in range(50):
        x += 1
    return x


@needs_torch_gpu
@every_stream
def test_wick_waits_for_the_producer(stream):
    with on(stream):
        for value in range(1, 4):
            x = torch.zeros(COUNT, device="cuda")
            delay_torch()
            x += value
            assert wick.from_dlpack(x).amin().item() == value


@needs_torch_gpu
@every_stream
def test_the_consumer_waits_for_wick(stream):
    with on(stream):
        for value in range(1, 4):
            x = wick.zeros(COUNT, device="cuda")
            _busy = delay_wick()
            x += value
            assert torch.from_dlpack(x).amin().item() == value


@needs_torch_gpu
@every_stream
def test_lent_memory_is_not_reused_early(stream):
    with on(stream):
        for _ in range(3):
            x = torch.from_dlpack(wick.ones(COUNT, device="cuda"))
            delay_torch()
            least = x.amin()
            del x
            _reused = [wick.zeros(COUNT, device="cuda") for _ in range(4)]
            assert least.item() == 1


@needs_torch_gpu
@every_stream
def test_borrowed_memory_is_not_reused_early(stream):
    with on(stream):
        for _ in range(3):
            x = wick.from_dlpack(torch.ones(COUNT, device="cuda"))
            _busy = delay_wick()
            least = x.amin()
            del x
            _reused = [torch.zeros(COUNT, device="cuda") for _ in range(4)]
            assert least.item() == 1


def test_a_long_chain_of_round_trips_is_freed():
    code = """import threading, wick
def go_round():
    x = wick.ones(1)
    for _ in range(3000):
        x = wick.from_numpy(x.numpy())
    print(x.item())
threading.stack_size(1 << 18)  # A short chain fills it.
threading.Thread(target=go_round).start()"""
    assert run_quietly(code) == "1.0\n"
