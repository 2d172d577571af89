"""`wick quantize` and `--quant`, with the gguf package as the reader of what is written."""

import contextlib
import math
import resource
import shutil
import signal
import subprocess
from collections import Counter

import numpy as np
import pytest
import torch
from decoders import change_config, change_weights, distance, generate, load, logprobs
from gguf import GGUFReader, LlamaFileType, get_tensor_name_map
from gguf.constants import MODEL_ARCH
from gguf.quants import dequantize
from gguf_files import read_gguf
from text_models import quantize, tensor_types, write_wide_model

CPU = ("--device", "cpu")
PROMPT = list(range(40, 90))
# For each type: most matrices, the favoured ones and the output, and the same for rows of 288.
MIXES = {
    "f16": ("f16 f16 f16", "f16 f16 f16"),
    "q8_0": ("q8_0 q8_0 q8_0", "q8_0 q8_0 q8_0"),
    "q4_0": ("q4_0 q4_0 q6_k", "q4_0 q4_0 q8_0"),
    "q4_k_m": ("q4_k q6_k q6_k", "q5_0 q8_0 q8_0"),
    "q5_k_m": ("q5_k q6_k q6_k", "q5_1 q8_0 q8_0"),
    "q6_k": ("q6_k q6_k q6_k", "q8_0 q8_0 q8_0"),
    "iq4_xs": ("iq4_xs iq4_xs q6_k", "iq4_nl iq4_nl q8_0"),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A Qwen3, since its rows are in the same order in both kinds of file."""
    return write_wide_model(tmp_path_factory.mktemp("model"), "qwen3")


@pytest.fixture(scope="module")
def narrow_model(tmp_path_factory):
    sizes = {"hidden_size": 288, "intermediate_size": 288, "head_dim": 72}
    return write_wide_model(tmp_path_factory.mktemp("narrow"), "qwen3", sizes)


@pytest.fixture
def output(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "petit modèle.gguf"


def command(source, output, kind="q4_k_m"):
    return ["quantize", "-m", source, "--type", kind, "-o", output]


@pytest.mark.parametrize("kind", MIXES)
def test_each_tensor_gets_its_type(wick, model, narrow_model, output, kind):
    for source, mix in zip((model, narrow_model), MIXES[kind], strict=True):
        result = wick.json(*command(source, output, kind.upper()))
        usual, favoured, head = mix.split()
        special = {"output.weight": head}
        special |= {f"blk.2.{name}.weight": favoured for name in ("attn_v", "ffn_down")}
        types = tensor_types(output)
        assert types == {n: "f32" if "norm" in n else special.get(n, usual) for n in types}

        file = GGUFReader(output)
        assert (
            file.fields["general.file_type"].contents() == LlamaFileType["MOSTLY_" + kind.upper()]
        )
        assert result["tensors"] == Counter(types.values())
        assert result["bytes"] == sum(tensor.n_bytes for tensor in file.tensors)
        assert result["parameters"] == sum(tensor.n_elements for tensor in file.tensors)
        assert result["files"] == [str(output)] == [str(f) for f in output.parent.iterdir()]


def test_rows_that_no_block_divides_become_f16(wick, tmp_path, output):
    source = write_wide_model(tmp_path, changes={"intermediate_size": 88})
    types = tensor_types(quantize(wick, source, "q4_k_m", output))
    assert (types["blk.0.ffn_down.weight"], types["blk.0.ffn_up.weight"]) == ("f16", "q4_k")
    generate(wick, output, PROMPT, *CPU)


@pytest.mark.parametrize(("kind", "loss"), [("f16", 0), ("q8_0", 0.01), ("q4_k_m", 0.08)])
def test_the_file_holds_the_weights_and_runs_as_they_say(wick, model, output, kind, loss):
    stored = {t.name: t for t in GGUFReader(quantize(wick, model, kind, output)).tensors}
    reference, names = load(model), get_tensor_name_map(MODEL_ARCH.QWEN3, 3)
    for path, weight in reference.state_dict().items():
        tensor = stored.pop(names.get_name(path, try_suffixes=[".weight"]))
        values = torch.tensor(np.array(dequantize(tensor.data, tensor.tensor_type)))
        assert (values - weight).norm() <= loss * weight.norm(), path
        weight.copy_(values)
    assert not stored
    reply = generate(wick, output, PROMPT, *CPU)
    # Quantized products round their inputs to 8 bits, which alters each by about 0.5%.
    tolerance = 0.1 if loss else 1e-3
    assert distance(reply["logprobs"], logprobs(reference, PROMPT, reply["tokens"])) < tolerance


@pytest.mark.parametrize("gain", [17, math.inf])
def test_the_output_is_finer_where_the_last_norm_amplifies(wick, model, tmp_path, output, gain):
    source = shutil.copytree(model, tmp_path / "model")
    norm = torch.ones(256, dtype=torch.float16).index_fill(0, torch.tensor(77), gain)
    change_weights(source, lambda tensors: {**tensors, "model.norm.weight": norm})
    stored = read_gguf(quantize(wick, source, "q4_k_m", output))[1]["output.weight"]
    errors = np.linalg.norm(stored - load(source).lm_head.weight.detach().numpy(), axis=0)
    expected = (0, 0.5) if math.isfinite(gain) else (0.8, 1.2)
    assert expected[0] < errors[77] / np.median(errors) < expected[1]


@pytest.mark.parametrize("family", ["llama", "gemma3", "phi3", "gpt2", "mixtral"])
def test_quantizing_while_loading_gives_what_the_file_does(wick, tmp_path, output, family):
    source = write_wide_model(tmp_path, family)
    expected = generate(wick, quantize(wick, source, "q4_k_m", output), PROMPT, *CPU)
    reply = generate(wick, source, PROMPT, *CPU, "--quant", "q4_k_m")
    assert (reply["tokens"], reply["logprobs"]) == (expected["tokens"], expected["logprobs"])


def test_a_detour_through_split_f16_changes_nothing(wick, model, tmp_path, output):
    parts = wick.json(*command(model, tmp_path / "f16.gguf", "f16"), "--split-size", "1M")["files"]
    assert len(parts) == 3
    direct = quantize(wick, model, "q5_k_m", tmp_path / "direct.gguf", "--threads", 1)
    assert quantize(wick, parts[0], "q5_k_m", output).read_bytes() == direct.read_bytes()


def test_progress_and_warnings_go_to_stderr(wick, model, tmp_path, output):
    run = wick.run(*command(model, output, "q8_0"))
    assert output.name in run.stdout and "bits per weight" in run.stdout
    assert f"writing {output.name}: 100% of" in run.stderr and "warning" not in run.stderr
    run = wick.run(*command(output, tmp_path / "twice.gguf"))
    assert run.returncode == 0 and "quantized already" in run.stderr


def test_a_bad_output_is_refused_before_the_model_is_opened(wick, tmp_path):
    (tmp_path / "notes.txt").write_text("precious")
    (tmp_path / "link.gguf").symlink_to("notes.txt")
    (tmp_path / "audio.gguf").write_bytes(b"RIFF\0\0\0\0WAVE")
    for name, complaint in [
        (".", "a folder"),
        ("link.gguf", "is not GGUF"),
        ("audio.gguf", "is not GGUF"),
        ("notes.txt", "is not GGUF"),
        ("nowhere/model.gguf", "no such folder"),
    ]:
        assert complaint in wick.error(*command(tmp_path / "absent", tmp_path / name))
    assert (tmp_path / "notes.txt").read_text() == "precious"
    assert len(list(tmp_path.iterdir())) == 3


def test_the_input_is_never_replaced(wick, model, output):
    split = ["--split-size", "1M"]
    parts = wick.json(*command(model, output, "f16"), *split)["files"]
    assert "being read" in wick.error(*command(parts[0], output, "f16"), *split)
    quantize(wick, parts[0], "f16", output)
    assert "being read" in wick.error(*command(output, output.parent / ".." / "out" / output.name))


def assert_untouched(output):
    assert list(output.parent.iterdir()) == [output] and output.read_text() == "the old file"


def test_a_bad_model_leaves_the_old_file(wick, model, tmp_path, output):
    output.write_text("the old file")
    source = shutil.copytree(model, tmp_path / "model")
    name = "model.layers.1.mlp.up_proj.weight"
    change_weights(source, lambda tensors: {**tensors, name: tensors[name] * math.nan})
    assert '"blk.1.ffn_up.weight": q4_k: cannot quantize' in wick.error(*command(source, output))
    assert name in wick.error("generate", "-m", source, "-p", "a", "--quant", "q8_0", *CPU)
    change_config(source, {"num_hidden_layers": 4})
    assert "model.layers.3" in wick.error(*command(source, output))
    change_config(source, {"model_type": "mamba"})
    assert "mamba" in wick.error(*command(source, output))
    assert_untouched(output)


def test_a_write_that_fails_leaves_the_old_file(wick, model, output):
    output.write_text("the old file")
    run = subprocess.run(
        [wick.binary, *command(model, output)],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)),
    )
    assert run.returncode == 1 and f"{output}: cannot write" in run.stderr
    assert_untouched(output)


@pytest.fixture(scope="module")
def slow_model(tmp_path_factory):
    sizes = {"intermediate_size": 8192, "num_hidden_layers": 8}
    return write_wide_model(tmp_path_factory.mktemp("slow"), changes=sizes)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_the_old_file(wick, slow_model, output, number):
    output.write_text("the old file")
    with subprocess.Popen(
        [wick.binary, *command(slow_model, output), "--threads", "1"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not any(size > 100_000 for size in sizes_in(output.parent)):
            assert process.poll() is None
        process.send_signal(number)
    assert process.returncode == -number
    if number == signal.SIGKILL:
        (remains,) = output.parent.glob("*.incomplete")
        assert remains.name in wick.error("generate", "-m", remains, "-p", "a", *CPU)
        remains.unlink()
    assert_untouched(output)


def sizes_in(folder):
    for file in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            yield file.stat().st_size
