"""Hybrids, mixtures and latent attention give transformers' log-probabilities."""

import pytest
import torch
from decoders import distance, generate, load, logprobs, random_prompt, write_model
from families import ARCHITECTURES

TOLERANCE = 1e-3
F32 = ("--device", "cpu", "--dtype", "f32")


@pytest.fixture(scope="module", params=ARCHITECTURES)
def folder(request, tmp_path_factory):
    return write_model(tmp_path_factory.mktemp(request.param), ARCHITECTURES[request.param])


def check_parity(wick, folder, prompt, *flags, reference=None):
    reply = generate(wick, folder, prompt, *F32, *flags)
    expected = logprobs(reference or load(folder), prompt, reply["tokens"])
    assert distance(reply["logprobs"], expected) < TOLERANCE


@pytest.mark.parametrize("length", [2, 60, 600])
def test_generation(wick, folder, length):
    """The second reply outgrows the indexers' budget, and the last prompt takes two chunks."""
    check_parity(wick, folder, random_prompt(length))


def test_as_transformers_saves_them(wick, folder, tmp_path):
    """With its own spelling of the config, and with experts as it holds them: stacked."""
    load(folder, torch.bfloat16).save_pretrained(tmp_path, save_original_format=False)
    check_parity(wick, tmp_path, random_prompt(90))
