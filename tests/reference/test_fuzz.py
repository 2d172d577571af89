"""A fuzzer finds little unless its seeds get past the parser's first checks."""

import subprocess
import sys

import pytest
from conftest import ROOT


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    subprocess.run([sys.executable, ROOT / "tests/fuzz/seeds.py", folder], check=True)
    return folder


@pytest.mark.parametrize(
    "target",
    [
        "gguf",
        "model",
        "npy",
        "npz",
        "pytorch",
        "quantized",
        "reply",
        "safetensors",
        "schema",
        "tokenizer",
        "vocabulary",
        "template",
    ],
)
def test_target_accepts_its_seeds_and_refuses_junk(wick, seeds, target, tmp_path):
    junk = tmp_path / "junk"
    junk.write_text("{{ junk")
    files = [*(seeds / target / "seeds").iterdir(), junk]
    command = [wick.binary.with_name("fuzz_replay"), target, *files]
    refusals = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    assert [line.partition(": ")[0] for line in refusals.splitlines()] == [str(junk)], refusals
    assert len(files) > 10
