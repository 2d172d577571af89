"""What is said and what still works when one of NVIDIA's libraries will not do, with fake ones."""

import pytest


@pytest.fixture
def doctor(wick, fakes, tmp_path, monkeypatch):
    """The report beside a driver for CUDA 12.4, with no real library of that version in reach."""
    monkeypatch.setenv("WICK_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("FAKE_DRIVER_VERSION", "12040")
    fakes("driver", "libcuda.so.1")

    def report():
        cuda = wick.json("doctor")["cuda"]
        return cuda | {library["name"]: library for library in cuda["libraries"]}

    if report()["NVRTC"]["path"] or report()["cuBLASLt"]["path"]:
        pytest.skip("CUDA 12 is installed")
    return report


def test_an_nvrtc_that_is_newer_than_the_driver_is_named(doctor, fakes):
    too_new = fakes("nvrtc", "libnvrtc.so.13")
    problem = doctor()["problem"]
    assert f"NVRTC (libnvrtc.so.12) was not found in {too_new.parent}, the system's" in problem
    assert f"{too_new} is too new for the NVIDIA driver, which runs CUDA 12 at most" in problem
    assert "pip install nvidia-cuda-nvrtc-cu12" in problem

    fitting = fakes("nvrtc", "libnvrtc.so.12")
    assert doctor()["available"] and doctor()["NVRTC"]["path"] == str(fitting)


def test_a_missing_symbol_disables_only_its_library(doctor, fakes):
    fakes("nvrtc", "libnvrtc.so.12")
    lacking = fakes("cublas_lt", "libcublasLt.so.12")
    report = doctor()
    assert report["available"] and report["gpus"][0]["architecture"] == "sm_86"
    problem = report["cuBLASLt"]["problem"]
    assert f"was not found in {lacking.parent}" in problem
    assert f"{lacking} lacks cublasLt" in problem and "pip install nvidia-cublas-cu12" in problem


def test_a_copy_that_lacks_a_symbol_gives_way_to_the_next(doctor, fakes, monkeypatch):
    monkeypatch.setenv("FAKE_DRIVER_VERSION", "13000")
    fakes("cublas_lt", "libnvrtc.so.13")
    whole = fakes("nvrtc", "libnvrtc.so.12")
    assert doctor()["NVRTC"]["path"] == str(whole)


def test_an_old_driver_leaves_the_cpu(wick, doctor, monkeypatch):
    monkeypatch.setenv("FAKE_DRIVER_VERSION", "11080")
    report = doctor()
    assert not report["available"]
    assert "runs CUDA 11 at most" in report["driver"]["problem"]
    assert wick.json("doctor")["cpu"]["threads"] > 0
