"""Runs the reference tests that exchange GGUF files with llama.cpp, which they skip without it."""

import shutil
import sys

import pytest
from builds import ROOT, run


def test_files_go_both_ways():
    if not shutil.which("llama-quantize"):
        pytest.skip("llama.cpp is not on the PATH, and there is no micromamba to install it")
    output = run(sys.executable, "-m", "pytest", "-k", "llama_cpp", cwd=ROOT)
    assert "skipped" not in output
