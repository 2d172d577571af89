"""Fixtures for the tests that compare the wick binary with independent references."""

import os
import shutil
from pathlib import Path

import pytest
from wick_binary import Wick

ROOT = Path(__file__).resolve().parents[2]
HAS_GPU = Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi") is not None
# Beside a GPU, transformers would fetch kernels from the hub. The reference is its plain PyTorch.
os.environ["USE_HUB_KERNELS"] = "0"


def pytest_addoption(parser):
    parser.addoption("--gpu-only", action="store_true", help="run only what needs a GPU")


def needs_gpu(item):
    reasons = [mark.kwargs.get("reason", "") for mark in item.iter_markers("skipif")]
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return any(reason.endswith("GPU") for reason in reasons) or any(
        isinstance(value, str) and value.startswith("cuda") for value in parameters
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--gpu-only"):
        items[:] = filter(needs_gpu, items)


@pytest.fixture(scope="session")
def wick():
    return Wick()


@pytest.fixture
def fakes(tmp_path, monkeypatch):
    """Puts a library of tests/cuda/fakes where wick looks first, under a name of NVIDIA's."""
    folder = tmp_path / "fakes"
    folder.mkdir()
    monkeypatch.setenv("WICK_CUDA_LIBRARY_PATH", str(folder))
    return lambda fake, name: shutil.copy(Wick.binary.parent / f"fakes/{fake}.so", folder / name)


@pytest.fixture
def fake_nvrtc(fakes):
    fakes("nvrtc", "libnvrtc.so.13")


@pytest.fixture(scope="session")
def test_data():
    if not os.environ.get("WICK_TEST_DATA"):
        pytest.skip("WICK_TEST_DATA is not set")
    return Path(os.environ["WICK_TEST_DATA"])
