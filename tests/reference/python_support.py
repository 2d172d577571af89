"""What the tests of the Python package share."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
import wick
from conftest import HAS_GPU

needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="no NVIDIA GPU")
needs_torch_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")
needs_fork = pytest.mark.skipif(sys.platform == "win32", reason="Windows does not fork")
every_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
every_torch_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=needs_torch_gpu)]
)


def to_wick(x, device="cpu"):
    """A copy of a PyTorch tensor. Anything else stays as it is."""
    if not torch.is_tensor(x):
        return x
    return wick.tensor(x.detach().numpy(), device=device, requires_grad=x.requires_grad)


def assert_same(found, expected, note=None, **tolerances):
    """In shape and dtype too."""
    found = torch.from_numpy(found.detach().cpu().numpy().copy())
    torch.testing.assert_close(found, expected.detach(), msg=lambda m: f"{note}: {m}", **tolerances)


def assert_same_gradients(function, inputs, device, **tolerances):
    """`function` takes the library, and then the inputs."""
    inputs = [x.detach().requires_grad_(x.requires_grad) for x in inputs]
    copies = [to_wick(x, device) for x in inputs]
    found, expected = function(wick, *copies), function(torch, *inputs)
    assert_same(found, expected, "result", **tolerances)
    weights = torch.randn_like(expected)
    found.backward(to_wick(weights, device))
    expected.backward(weights)
    for i, (copy, x) in enumerate(zip(copies, inputs, strict=True)):
        if x.grad is None:
            assert copy.grad is None
        else:
            assert_same(copy.grad, x.grad, f"gradient {i}", **tolerances)


def run_quietly(code):
    """What a Python program prints. It has to end well, and without a complaint."""
    result = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", code],
        cwd=Path(wick.__file__).parents[1],
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@contextmanager
def interrupted(after=0.05):
    """Expects its body to be stopped by the handler of Ctrl-C."""
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, after)
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
