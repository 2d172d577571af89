"""The kernels under each NVRTC, for every architecture that it knows."""

import re
import sys

import pytest
from builds import CACHE, DEV, run

VERSIONS = {
    "12.1": ("nvidia-cuda-nvrtc-cu12", "75 80 86 87 89 90a"),
    "12.6": ("nvidia-cuda-nvrtc-cu12", "75 80 86 87 89 90a"),
    "13.0": ("nvidia-cuda-nvrtc", "75 80 86 87 88 89 90a 100 103 110 120 121"),
}


def compile_with(version, only, cache):
    folder = CACHE / f"nvrtc-{version}"
    if not folder.exists():
        requirement = f"{VERSIONS[version][0]}=={version}.*"
        run(sys.executable, "-m", "pip", "install", "--target", folder, requirement)
    env = {
        "WICK_CUDA_LIBRARY_PATH": next(folder.glob("nvidia/*/lib")),
        "WICK_CACHE_DIR": cache,  # An entry from any compiler would do.
        "WICK_TEST_ALL_PLATFORMS": 1,
    }
    assert f"{version} at {folder}" in run(DEV / "wick", "doctor", env=env)
    return run(DEV / "cuda_test", f"--gtest_filter={only}", env=env)


@pytest.mark.parametrize("version", VERSIONS)
def test_every_template_compiles(version, tmp_path):
    output = compile_with(version, "Compile.EveryTemplate/*", tmp_path)
    assert re.findall(r"OK \] \S+/sm_(\w+)", output) == VERSIONS[version][1].split()


@pytest.mark.parametrize("version", ["12.1", "12.6"])
def test_hoppers_variants_compile(version, tmp_path):
    only = "Compile.Pairwise*/sm_90a:Compile.VariantsThatCrashed*/sm_90a"
    assert "PASSED  ] 2 tests" in compile_with(version, only, tmp_path)
