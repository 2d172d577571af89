"""`wick perplexity` against the same method, worked out with transformers."""

import math
import re
import shutil

import pytest
import torch
from decoders import change_config, load, logprobs
from safetensors.torch import load_file, save_file
from text_models import START, TEXT, encode, write_text_model

COMMAND = ["perplexity", "--device", "cpu", "--file", "-"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_text_model(tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize(("context", "marks_start"), [(3, True), (77, True), (300, False)])
def test_the_second_half_of_each_chunk_counts(wick, tmp_path, context, marks_start):
    folder = write_text_model(tmp_path, marks_start=marks_start)
    text = TEXT[: context * 4]
    ids, reference, scores = encode(folder, text), load(folder), []
    for first in range(0, len(ids) - context + 1, context):
        chunk = [START if marks_start else ids[first], *ids[first + 1 : first + context]]
        scores.append(logprobs(reference, chunk[: context // 2 + 1], chunk[context // 2 + 1 :]))
    losses = -torch.cat(scores).double()
    expected = losses.mean().exp().item()
    assert wick.json(*COMMAND, "-m", folder, "--context", context, stdin=text) == {
        "perplexity": pytest.approx(expected, rel=1e-4),
        "uncertainty": pytest.approx(expected * losses.std().item() / len(losses) ** 0.5, rel=1e-3),
        "context": context,
        "chunks": len(scores),
        "scored_tokens": len(losses),
    }


def test_the_result_goes_to_stdout_and_progress_to_stderr(wick, model):
    run = wick.run(*COMMAND, "-m", model, stdin=TEXT * 2)
    result = r"perplexity [\d.]+ ± [\d.]+, over 510 tokens in 2 chunks of 512\n"
    assert re.fullmatch(result, run.stdout)
    assert run.stderr.endswith("100% of 2 chunks\n")


def test_bad_input_is_refused_before_the_weights_are_needed(wick, model, tmp_path):
    shutil.copytree(model, tmp_path, dirs_exist_ok=True, ignore=lambda *_: ["model.safetensors"])
    command = [*COMMAND, "-m", tmp_path]
    assert "the text has 4 tokens, but a chunk takes 512" in wick.error(*command, stdin="abc")
    change_config(tmp_path, {"max_position_embeddings": 100})
    assert "but a chunk takes 100" in wick.error(*command, stdin="")
    assert "the model's 100 tokens" in wick.error(*command, "--context", 101, stdin=TEXT)
    change_config(tmp_path, {"vocab_size": 200})
    assert "perplexity: the text has token 256" in wick.error(*command, stdin=TEXT)
    (tmp_path / "tokenizer.json").unlink()
    assert "tokenizer" in wick.error(*command, stdin=TEXT)


def test_broken_weights_give_no_figure(wick, model, tmp_path):
    shutil.copytree(model, tmp_path, dirs_exist_ok=True)
    tensors = load_file(model / "model.safetensors")
    tensors["model.norm.weight"][0] = math.nan
    save_file(tensors, tmp_path / "model.safetensors")
    assert "not finite" in wick.error(*COMMAND, "-m", tmp_path, stdin=TEXT)
