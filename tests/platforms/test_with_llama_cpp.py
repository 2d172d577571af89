"""Runs the reference tests that exchange GGUF files with llama.cpp, which they skip without it."""

import os
import shutil
import sys

import pytest
from builds import CACHE, ROOT, run


def test_files_go_both_ways():
    path = f"{os.environ['PATH']}:{CACHE}/llama.cpp/bin"
    if not shutil.which("llama-quantize", path=path):
        if not shutil.which("micromamba"):
            pytest.skip("llama.cpp is not on the PATH, and there is no micromamba to install it")
        create = "micromamba", "create", "-y", "-q", "-p", CACHE / "llama.cpp"
        run(*create, "-c", "conda-forge", "llama.cpp=9222=cpu*")
    output = run(sys.executable, "-m", "pytest", "-k", "llama_cpp", cwd=ROOT, env={"PATH": path})
    assert "skipped" not in output
