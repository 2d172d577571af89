"""The checks of scripts/check-platforms, which build wick for other systems and in other ways."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from builds import run
from huggingface_hub import snapshot_download
from pinned import pinned_settings
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Reply:
    """A real model, and how transformers continues a prompt with it."""

    prompt = "Le café est"
    count = 6

    def __init__(self, folder):
        self.folder = folder
        tokenizer = AutoTokenizer.from_pretrained(folder)
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        ids = tokenizer(self.prompt, return_tensors="pt").input_ids
        whole = model.generate(ids, max_new_tokens=self.count, do_sample=False)
        self.tokens = whole[0, ids.shape[1] :].tolist()
        self.text = tokenizer.decode(self.tokens)

    def check(self, *wick, model=None, env=None):
        """Has a wick binary continue it too."""
        flags = "-p", self.prompt, "-n", self.count, "--temperature", 0, "--device", "cpu", "--json"
        output = run(*wick, "generate", "-m", model or self.folder, *flags, env=env)
        reply = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
        assert (reply["tokens"], reply["text"]) == (self.tokens, self.text)


@pytest.fixture(scope="session")
def reply(tmp_path_factory):
    snapshot = Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))
    return Reply(shutil.copytree(snapshot, tmp_path_factory.mktemp("models") / "modèle 模型"))


@pytest.fixture(scope="session")
def pinned():
    if not shutil.which("apt-get"):
        pytest.skip("the pinned sources come from Debian's mirror")
    return pinned_settings()
