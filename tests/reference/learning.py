"""What the tests of modules, optimizers and training share. PyTorch always runs on the CPU."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import torch
import wick
from conftest import HAS_GPU, ROOT
from wick_binary import Wick

GPU = pytest.param("cuda", marks=pytest.mark.skipif(not HAS_GPU, reason="no NVIDIA GPU"))
on_every_device = pytest.mark.parametrize("device", ["cpu", GPU])

EXAMPLES = Path(os.environ.get("WICK_EXAMPLES", Wick.binary.parent))


def to_wick(x, device="cpu", requires_grad=False):
    return wick.tensor(x.detach(), device=device, requires_grad=requires_grad)


def to_torch(x):
    return torch.from_dlpack(x.detach().cpu().clone())


def assert_close(ours, theirs, **tolerances):
    torch.testing.assert_close(to_torch(ours), theirs.detach(), **tolerances)


def run_example(name, *args, **options):
    command = [EXAMPLES.resolve() / f"{name}_example", *map(str, args)]
    result = subprocess.run(command, capture_output=True, timeout=600, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode(errors="replace")


def code_blocks(name, language, section=None):
    """Those of a page, or of the section with that heading."""
    page = ROOT / "docs" / name
    if not page.exists():
        pytest.skip(f"docs/{name} is not here")
    text = page.read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def losses_in(output):
    return [float(loss) for loss in re.findall(r"^step \d+: loss (\S+)$", output, re.MULTILINE)]
