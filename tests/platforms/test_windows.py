"""wick.exe, cross-built with MinGW-w64 from the pinned sources, under Wine."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from builds import CACHE, cross_build, install_packages, run, run_tests

TESTS = {"core": "*", "cpu": "*", "ops": "-*cuda*", "formats": "*", "capi": "-*cuda*"}
TESTS["cuda"] = "SharedLibrary.*:DiskCache*"


@pytest.fixture(scope="module")
def programs(pinned):
    install_packages("g++-mingw-w64-x86-64-posix", "wine", "wine64")
    targets = ["wick_cli", "attention_example", *(f"{name}_test" for name in TESTS)]
    return cross_build("mingw-w64", *pinned, targets=targets) / "bin"


@pytest.fixture(autouse=True)
def wine(monkeypatch, tmp_path):
    monkeypatch.setenv("WINEPREFIX", str(CACHE / "wine"))
    monkeypatch.setenv("WINEDEBUG", "-all")
    monkeypatch.setenv("WINEDLLOVERRIDES", "mscoree,mshtml,winedbg.exe=")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    monkeypatch.setenv("WICK_CACHE_DIR", windows(tmp_path / "kernels é"))
    monkeypatch.delenv("WICK_CUDA_LIBRARY_PATH", raising=False)


def windows(path):
    return "Z:" + str(path).replace("/", "\\")


def wick_json(programs, *arguments, env=None):
    command = "wine", programs / "wick.exe", *arguments, "--json"
    return json.loads(run(*command, env=env, stderr=subprocess.DEVNULL))


@pytest.mark.parametrize("name", TESTS)
def test_the_tests_pass(programs, name):
    run_tests("wine", programs / f"{name}_test.exe", only=TESTS[name])


def test_it_needs_only_the_systems_dlls(programs):
    imports = re.findall(r"DLL Name: (.+)", run("objdump", "-p", programs / "wick.exe"))
    assert imports and not [name for name in imports if re.match("lib|nv|cu", name)]


def test_the_c_api_is_a_dll(programs):
    assert run("wine", programs / "attention_example.exe").startswith("out 1.000 2.340 3.510")


def test_it_generates_from_a_path_in_no_legacy_code_page(programs, reply):
    reply.check("wine", programs / "wick.exe", model=windows(reply.folder))


def test_it_writes_a_model_and_reads_it_back(programs, reply, tmp_path):
    output = windows(tmp_path / "é 模.gguf")
    wick_json(programs, "quantize", "-m", windows(reply.folder), "--type", "f16", "-o", output)
    reply.check("wine", programs / "wick.exe", model=output)


def test_the_loader_knows_the_dlls(programs, tmp_path):
    for fake, name in [
        ("driver", "nvcuda.dll"),
        ("nvrtc", "nvrtc64_130_0.dll"),
        ("cublas_lt", "cublasLt64_12.dll"),
    ]:
        shutil.copy(programs / f"fakes/{fake}.dll", tmp_path / name)

    def doctor(driver):
        env = {"WICK_CUDA_LIBRARY_PATH": windows(tmp_path), "FAKE_DRIVER_VERSION": driver}
        cuda = wick_json(programs, "doctor", env=env)["cuda"]
        return cuda | {library["name"]: library["problem"] for library in cuda["libraries"]}

    report = doctor(13000)
    assert report["available"]
    assert "cublasLt64_12.dll lacks cublasLt" in report["cuBLASLt"]
    assert f"(cudnn64_9.dll) was not found in {windows(tmp_path)}" in report["cuDNN"]
    assert "nvrtc64_130_0.dll is too new for the NVIDIA driver" in doctor(12040)["problem"]


def test_a_compilers_crash_is_survived(programs, reply, tmp_path):
    shutil.copy(programs / "fakes/nvrtc.dll", tmp_path / "nvrtc64_130_0.dll")
    env = {"WICK_CUDA_LIBRARY_PATH": windows(tmp_path), "FAKE_NVRTC_CRASH": "attention/hopper"}
    command = "precompile", "--arch", "sm_90", "-m", windows(reply.folder)
    assert wick_json(programs, *command, env=env)["replaced"] > 0


def test_nvidias_own_wheel_is_found_and_compiles(programs, reply, tmp_path):
    environment = CACHE / "windows-venv"
    if not environment.exists():
        pip = sys.executable, "-m", "pip", "install", "--platform=win_amd64", "--only-binary=:all:"
        run(*pip, "--target", environment / "Lib/site-packages", "nvidia-cuda-nvrtc-cu12==12.6.*")
    command = "precompile", "--arch", "sm_86", "-m", windows(reply.folder)
    result = wick_json(programs, *command, env={"VIRTUAL_ENV": windows(environment)})
    cubins = [path for path in tmp_path.rglob("*.kernel") if b"\x7fELF" in path.read_bytes()]
    assert len(cubins) == result["kernels"] > 0
