"""Whole runs: the examples, checkpoints in both languages, and the tutorial."""

import gzip
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import wick
from conftest import ROOT
from learning import code_blocks, losses_in, on_every_device, run_example, to_torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

TEXT = " ".join(f"Line {i} has {i * i % 97} words." for i in range(300)).encode()
BATCH, CONTEXT, WIDTH, HEADS = 16, 64, 64, 4


def make_gpt(library, p=0.0):
    """examples/gpt.cpp, in PyTorch or in wick."""
    nn, F = library.nn, library.nn.functional

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
            self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
            self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
            self.drop = nn.Dropout(p)

        def forward(self, x):
            heads = self.qkv(self.norm1(x)).view(BATCH, CONTEXT, 3, HEADS, -1)
            attended = F.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4), is_causal=True)
            x = x + self.drop(self.out(attended.transpose(1, 2).flatten(2)))
            return x + self.drop(self.down(F.gelu(self.up(self.norm2(x)))))

    class Gpt(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens = nn.Embedding(256, WIDTH)
            self.positions = nn.Parameter(library.zeros(CONTEXT, WIDTH))
            self.blocks = nn.Sequential(Block(), Block())
            self.norm = nn.LayerNorm(WIDTH)

        def forward(self, ids):
            return F.linear(
                self.norm(self.blocks(self.tokens(ids) + self.positions)), self.tokens.weight
            )

    model = Gpt()
    model.head = nn.Linear(WIDTH, 256, bias=False)
    model.head.weight = model.tokens.weight
    groups = [
        {"params": [x for x in model.parameters() if x.dim() == 1], "weight_decay": 0},
        {"params": [x for x in model.parameters() if x.dim() == 2], "weight_decay": 0.1},
    ]
    return model, library.optim.AdamW(groups, lr=3e-3)


def train(library, model, optimizer, steps):
    schedule = wick.optim.warmup_schedule(20, wick.optim.cosine_schedule(980))
    losses = []
    for step in steps:
        rows = range(step * BATCH, (step + 1) * BATCH)
        starts = [row * 1_000_003 % (len(TEXT) - CONTEXT) for row in rows]
        windows = [list(TEXT[start : start + CONTEXT + 1]) for start in starts]
        ids = library.tensor(windows, device=model.positions.device)
        logits = model(ids[:, :-1]).flatten(0, 1)
        loss = library.nn.functional.cross_entropy(logits, ids[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        library.nn.utils.clip_grad_norm_(model.parameters(), 1)
        for group in optimizer.param_groups:
            group["lr"] = 3e-3 * schedule(step)
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.fixture
def gpt_example(tmp_path, device):
    (tmp_path / "text").write_bytes(TEXT)
    return lambda *args: losses_in(run_example("gpt", device, tmp_path / "text", *args))


@on_every_device
def test_the_gpt_follows_pytorch_for_50_steps(gpt_example, tmp_path):
    path = tmp_path / "run.safetensors"
    gpt_example(path, 0)
    model, optimizer = make_gpt(torch)
    saved = load_file(path)
    state = {name[len("model.") :]: saved[name] for name in saved if name.startswith("model.")}
    model.load_state_dict({**state, "head.weight": state["tokens.weight"]})
    ours, theirs = gpt_example(path, 50, 0), train(torch, model, optimizer, range(50))
    gap = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
    print(f"loss from {ours[0]} to {ours[-1]}, largest gap {gap:.1e}")
    assert gap < 1e-3
    assert ours[-1] < ours[0] / 2


def assert_same_run(path, other, device):
    """A GPU adds an embedding's gradients in any order."""
    tolerances = {"rtol": 0, "atol": 0} if device == "cpu" else {"rtol": 1e-3, "atol": 1e-4}
    torch.testing.assert_close(load_file(path), load_file(other), **tolerances)
    with safe_open(path, "pt") as first, safe_open(other, "pt") as second:
        assert first.metadata() == second.metadata()


@on_every_device
def test_a_resumed_run_equals_an_unbroken_one(gpt_example, device, tmp_path):
    whole, parts = tmp_path / "whole.safetensors", tmp_path / "parts.safetensors"
    expected = gpt_example(whole, 8)
    losses = gpt_example(parts, 3) + gpt_example(parts, 8)
    assert losses == pytest.approx(expected, abs=0 if device == "cpu" else 1e-4)
    assert_same_run(parts, whole, device)


@on_every_device
def test_a_run_passes_from_cpp_to_python_and_back(gpt_example, device, tmp_path):
    path = tmp_path / "run.safetensors"
    expected = gpt_example(tmp_path / "whole.safetensors", 9)
    losses = gpt_example(path, 3)
    model, optimizer = make_gpt(wick, p=0.1)
    info = wick.load_checkpoint(path, model.to(device), optimizer)
    losses += train(wick, model, optimizer, range(info.step, 6))
    for group in optimizer.param_groups:
        group["lr"] = 3e-3  # The example gives its schedule's factor to each step instead.
    wick.save_checkpoint(path, model, optimizer, step=6, metadata={"by": "Python"})
    assert wick.read_checkpoint_info(path).metadata == {"by": "Python"}
    assert losses + gpt_example(path, 9) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_checkpoint_of_each_format_opens(version, tmp_path):
    """Written from docs/training.md, by another library. Every release has to pass this."""
    tensors = {
        "model.weight": torch.tensor([[2.0]], dtype=torch.bfloat16),
        "optimizer.weight.master": torch.tensor([[2.001]]),
        "optimizer.weight.exp_avg": torch.tensor([[0.5]]),
        "optimizer.weight.exp_avg_sq": torch.tensor([[0.25]]),
        "optimizer.weight.step": torch.tensor(7),
    }
    options = {"lr": 0.5, "beta1": 0.8, "beta2": 0.9, "eps": 0.1, "weight_decay": 0.2}
    added = {name: torch.tensor(value, dtype=torch.float64) for name, value in options.items()}
    added["decoupled_weight_decay"] = torch.tensor(True)
    added = {f"optimizer.weight.{name}": value for name, value in added.items()}
    metadata = {"wick.checkpoint": version, "wick.step": "7", "user.note": "é"}
    metadata |= {"wick.random.seed": str(2**64 - 1), "wick.random.draws": "12"}
    path, again = tmp_path / "old.safetensors", tmp_path / "again.safetensors"
    save_file(tensors | (added if version == "2" else {}), path, metadata)

    model = wick.nn.Linear(1, 1, bias=False, dtype=wick.bfloat16)
    # Format 1 has no options, so the program's own stay.
    own = (0.5, (0.8, 0.9), 0.1, 0.2) if version == "1" else ()
    optimizer = wick.optim.AdamW(model.parameters(), *own)
    info = wick.load_checkpoint(path, model, optimizer)
    assert (info.step, info.metadata, model.weight.item()) == (7, {"note": "é"}, 2)
    assert to_torch(optimizer.state_dict()["0.master"]) == tensors["optimizer.weight.master"]
    wick.save_checkpoint(again, model, optimizer, step=info.step, metadata=info.metadata)
    newest = tmp_path / "newest.safetensors"
    save_file(tensors | added, newest, metadata | {"wick.checkpoint": "2"})
    assert_same_run(again, newest, "cpu")


@on_every_device
def test_the_classifier_knows_96_percent_of_held_out_digits(device, test_data):
    rows = gzip.decompress((test_data / "mnist/mnist_5k.csv.gz").read_bytes())
    output = run_example("digits", device, input=rows)
    print(output)
    assert int(re.findall(r"(\d+) of 1000 held-out", output)[-1]) >= 960


TUTORIAL_OUTPUT = "inside\noutside\ninside\n"


def tutorial_program(language):
    sections = "Write a model", "Train and save it", "Run it"
    return "\n".join(b for each in sections for b in code_blocks("tutorial.md", language, each))


def test_the_tutorial_shows_the_whole_cpp_program():
    _, program = (ROOT / "examples/tutorial.cpp").read_text().split("\n", 1)
    assert tutorial_program("cpp") == program
    assert code_blocks("tutorial.md", "text") == [TUTORIAL_OUTPUT]


@on_every_device
def test_the_tutorial_runs_in_cpp(device, tmp_path):
    assert run_example("tutorial", device, cwd=tmp_path) == TUTORIAL_OUTPUT


@on_every_device
def test_the_tutorial_runs_in_python(device, tmp_path):
    program = tutorial_program("python").replace('"auto"', repr(device))
    env = {**os.environ, "PYTHONPATH": str(Path(wick.__file__).resolve().parents[1])}
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=env)
    assert output.decode() == TUTORIAL_OUTPUT
