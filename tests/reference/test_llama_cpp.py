"""GGUF files go both ways between wick and llama.cpp, if its programs are on the path."""

import re
import shutil
import subprocess
from pydoc_data.topics import topics

import numpy as np
import pytest
import torch
from decoders import load
from families import YARN
from gguf_files import IN_GGUF, MODELS
from huggingface_hub import snapshot_download
from text_models import (
    END,
    TEXT,
    encode,
    quantize,
    tensor_types,
    write_text_model,
    write_wide_model,
)

pytestmark = pytest.mark.skipif(
    not shutil.which("llama-quantize"), reason="llama.cpp is not on the path"
)

TOLERANCE = 0.01
# Between them, these hold every type of tensor that wick reads, but NVFP4, which no mix has.
KINDS = """bf16 q4_0 q4_1 q5_0 q5_1 q2_k q3_k_m q4_k_m iq4_nl mxfp4_moe
    iq4_xs iq3_s iq3_xxs iq2_m iq2_xs iq2_xxs iq1_m iq1_s"""
# Python's language reference.
PROSE = " ".join(" ".join(topics[name] for name in ("objects", "execmodel", "types")).split())

# llama.cpp always truncates YaRN's blend, and scores the groups of DeepSeek-V2 as V3 does.
ALIKE = {
    "gpt_oss": {"rope_scaling": {**YARN, "truncate": True}},
    "deepseek_v2": {"topk_method": "greedy"},
    "gemma4_e2b": {"vocab_size_per_layer_input": END + 1},
}
# Only later builds know deepseek32.
BEYOND_LLAMA = {
    name: {**config, **ALIKE.get(name, {})}
    for name, config in IN_GGUF.items()
    if name != "deepseek_v32"
}


def run(program, *args):
    result = subprocess.run([program, *map(str, args)], capture_output=True, errors="replace")
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stderr + result.stdout


def llama_quantize(source, kind, *flags):
    output = source.with_name(f"theirs-{kind}.gguf")
    run("llama-quantize", *flags, source, output, kind.upper())
    return output


def perplexity(wick, model, text, context=512):
    flags = ["--file", "-", "--context", context, "--device", "cpu"]
    return wick.json("perplexity", "-m", model, *flags, stdin=text)["perplexity"]


def compare_on(wick, file, text, context=512):
    """Returns llama.cpp's perplexity, which wick's has to match."""
    text_file = file.with_suffix(".txt")
    text_file.write_text(text.strip())
    flags = "-m", file, "-f", text_file, "-c", context, "-b", context, "-t", 1
    # llama.cpp may exit before its logging thread has written the last lines.
    logs = (run("llama-perplexity", *flags) for _ in range(5))
    last_estimate = re.compile(r"perplexity over (\d+) chunks.*\[\1\]([\d.]+),", re.DOTALL)
    theirs = float(next(filter(None, map(last_estimate.search, logs)))[2])
    ours = perplexity(wick, file, text.strip(), context)
    print(f"{file.name}: {ours:.4f} in wick, {theirs:.4f} in llama.cpp")
    assert ours == pytest.approx(theirs, rel=TOLERANCE)
    return theirs


@pytest.mark.parametrize("name", MODELS | BEYOND_LLAMA)
def test_llama_cpp_runs_wicks_file_as_transformers_runs_the_model(wick, tmp_path, name):
    source = write_text_model(tmp_path / "model", (MODELS | BEYOND_LLAMA)[name], torch.float16)
    file = quantize(wick, source, "f16", tmp_path / "model.gguf")
    text = TEXT[:69]
    exact = ("-ctk", "f32", "-ctv", "f32", "-fa", "off", "-c", 256)
    run(
        "llama-debug",
        "-m",
        file,
        "-p",
        text,
        *exact,
        "--save-logits",
        "--logits-output-dir",
        tmp_path,
    )
    with torch.no_grad():
        expected = load(source)(torch.tensor([encode(source, text)])).logits[0, -1]
    # llama.cpp rounds the inputs of each product to f16.
    assert np.fromfile(tmp_path / "llamacpp-model.bin", np.float32) == pytest.approx(
        expected.numpy(), abs=0.02
    )


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("llama", {"num_hidden_layers": 16, "num_key_value_heads": 2}),
        ("llama", {"hidden_size": 288, "tie_word_embeddings": True}),
        ("qwen2", {"use_sliding_window": False}),
        ("qwen3", {}),
        ("gemma2", {"query_pre_attn_scalar": 64}),
        ("gemma3", {"query_pre_attn_scalar": 64, "sliding_window_pattern": 3}),
        ("phi3", {"sliding_window": None}),
        ("gpt2", {}),
        ("mixtral", {"sliding_window": None}),
        ("qwen3_moe", {}),
    ],
)
def test_each_family_gets_the_same_types_and_runs_alike(wick, tmp_path, family, changes):
    source = write_wide_model(tmp_path, family, changes)
    f16 = quantize(wick, source, "f16", tmp_path / "f16.gguf")
    original = perplexity(wick, source, TEXT, 128)
    assert compare_on(wick, f16, TEXT, 128) == pytest.approx(original, rel=TOLERANCE)
    for kind in ("q8_0", "q4_0", "q5_k_m", "q6_k", "iq4_xs", "q4_k_m"):
        ours = quantize(wick, source, kind, tmp_path / f"ours-{kind}.gguf")
        assert tensor_types(ours) == tensor_types(llama_quantize(f16, kind)), kind
    # Rounding sends a few tokens to other experts, which takes more text to even out.
    compare_on(wick, ours, PROSE[:8000], 128)


@pytest.mark.parametrize("name", BEYOND_LLAMA)
def test_families_beyond_llama_get_the_same_types_and_run_alike(wick, tmp_path, name):
    source = write_wide_model(tmp_path, changes={"num_hidden_layers": 2, **BEYOND_LLAMA[name]})
    theirs = llama_quantize(quantize(wick, source, "f16", tmp_path / "f16.gguf"), "q4_k_m")
    ours = quantize(wick, source, "q4_k_m", tmp_path / "ours.gguf")
    # As in transformers, the weights of an indexer's heads stay exact.
    exact = {name: "f32" for name in tensor_types(theirs) if ".indexer.proj." in name}
    assert tensor_types(ours) == tensor_types(theirs) | exact
    compare_on(wick, theirs, PROSE[:8000], 64)


def test_rows_that_no_block_divides(wick, tmp_path):
    """Only for the K types: with the others, llama-quantize gives up."""
    source = write_wide_model(tmp_path, changes={"intermediate_size": 88})
    theirs = llama_quantize(quantize(wick, source, "f16", tmp_path / "f16.gguf"), "q4_k_m")
    ours = quantize(wick, source, "q4_k_m", tmp_path / "ours.gguf")
    assert tensor_types(ours) == tensor_types(theirs)


def test_every_type_that_wick_reads(wick, tmp_path):
    source = write_wide_model(tmp_path, "qwen3_moe")
    f16 = quantize(wick, source, "f16", tmp_path / "f16.gguf")
    # The smallest types are only made with an importance matrix.
    text, importance = tmp_path / "text.txt", tmp_path / "imatrix.gguf"
    text.write_text(PROSE[:4000])
    run("llama-imatrix", "-m", f16, "-f", text, "-c", 128, "-t", 1, "-o", importance)
    seen = set()
    for kind in KINDS.split():
        file = llama_quantize(f16, kind, "--imatrix", importance)
        compare_on(wick, file, PROSE[:4000], 128)
        seen.update(tensor_types(file).values())
    assert len(seen - {"f32", "f16", "bf16"}) == 20
    file = llama_quantize(f16, "tq2_0")
    assert "tq2_0" in wick.error("generate", "-m", file, "-p", "a").lower()


def test_split_files_go_both_ways(wick, tmp_path):
    source = write_wide_model(tmp_path)
    whole = quantize(wick, source, "q8_0", tmp_path / "whole.gguf")
    quantize(wick, source, "q8_0", tmp_path / "ours.gguf", "--split-size", "500K")
    run("llama-gguf-split", "--split-max-tensors", 12, whole, tmp_path / "theirs")
    expected = compare_on(wick, whole, TEXT, 128)
    for name in ("ours", "theirs"):
        (first,) = tmp_path.glob(f"{name}-00001-of-*.gguf")
        assert compare_on(wick, first, TEXT, 128) == expected


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_published_models_on_real_text(wick, tmp_path, name):
    source = snapshot_download(
        name, allow_patterns=["*config.json", "tokenizer.json", "model.saf*"]
    )
    f16 = quantize(wick, source, "f16", tmp_path / "f16.gguf")
    ours = quantize(wick, source, "q4_k_m", tmp_path / "ours-q4_k_m.gguf")
    theirs = llama_quantize(f16, "q4_k_m")
    assert tensor_types(ours) == tensor_types(theirs)

    # Both programs see the same rounding errors, so a little text shows whether they agree.
    sample = PROSE[:8000]
    original = perplexity(wick, source, sample)
    assert compare_on(wick, f16, sample) == pytest.approx(original, rel=TOLERANCE)
    compare_on(wick, ours, sample)
    compare_on(wick, theirs, sample)

    # Two files have different errors, which take more text to even out.
    quality = [perplexity(wick, file, PROSE) for file in (ours, theirs)]
    print("Q4_K_M: {:.4f} from wick, {:.4f} from llama.cpp".format(*quality))
    assert quality[0] <= (1 + TOLERANCE) * quality[1]
