"""`wick precompile`, mostly with a fake compiler, and the kernel cache under bad conditions."""

import json
import resource
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import gguf
import pytest
import torch
from decoders import generate, random_prompt, write_model
from encoders import embed, random_texts, write_encoder
from text_models import quantize, write_wide_model

HEADS_OF_64 = {"hidden_size": 128, "num_attention_heads": 2, "num_key_value_heads": 1}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WICK_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = write_model(tmp_path_factory.mktemp("model"), HEADS_OF_64 | {"dtype": "float16"})
    return shutil.copy(folder / "config.json", tmp_path_factory.mktemp("config"))


def command(model, *flags, arch="sm_90"):
    return "precompile", "--arch", arch, "-m", model, *flags


def entries(cache):
    return {path.name: path.read_bytes() for path in cache.rglob("*") if path.is_file()}


def test_a_config_alone_fills_the_cache_once(wick, config, cache, fake_nvrtc):
    first = wick.json(*command(config, arch="sm_86,sm_90"))
    assert first["kernels"] == first["compiled"] == len(entries(cache)) > 20
    again = wick.json(*command(config, arch="sm_86,sm_90"))
    assert (again["kernels"], again["compiled"]) == (first["kernels"], 0)


def test_the_real_compiler_runs_in_the_children(wick, tmp_path, cache):
    if not any(
        x["name"] == "NVRTC" and x["path"] for x in wick.json("doctor")["cuda"]["libraries"]
    ):
        pytest.skip("NVRTC was not found")
    write_encoder(tmp_path / "model", "bert")
    (tmp_path / "model/model.safetensors").unlink()
    count = wick.json(*command(tmp_path / "model", "--pooling", "mean", arch="sm_86"))["kernels"]
    assert [b"\x7fELF" in entry for entry in entries(cache).values()] == [True] * count


def test_a_gguf_header_is_enough(wick, tmp_path, cache, fake_nvrtc):
    file = tmp_path / "model.gguf"
    quantize(wick, write_wide_model(tmp_path / "model"), "q4_k_m", file)
    header = tmp_path / "header.gguf"
    header.write_bytes(file.read_bytes()[: gguf.GGUFReader(file).data_offset])
    assert wick.json(*command(header))["compiled"] > 0
    assert wick.json(*command(file))["compiled"] == 0
    assert any(name.startswith("wick_packed") for name in entries(cache))

    header.write_bytes(header.read_bytes()[:200])
    assert "truncated" in wick.error(*command(header))


def test_a_crash_is_named_and_a_portable_kernel_takes_its_place(wick, config, cache, fake_nvrtc):
    crashed = wick.run(*command(config, "--json"), env={"FAKE_NVRTC_CRASH": "attention/hopper"})
    assert crashed.returncode == 0, crashed.stderr
    assert "NVRTC 13.0 crashed on Hopper" in crashed.stderr
    assert "Segmentation fault" in crashed.stderr
    assert json.loads(crashed.stdout)["replaced"] > 0

    # A later run neither tries that kernel again nor lacks one.
    before = entries(cache)
    later = wick.run(*command(config), env={"FAKE_NVRTC_CRASH": "run(params)"})
    assert later.returncode == 0 and "portable" in later.stderr
    assert entries(cache) == before

    assert wick.json(*command(config), env={"FAKE_NVRTC_MINOR": "1"})["replaced"] == 0


@pytest.mark.parametrize(("how", "message"), [("CRASH", "crashed on Sample"), ("KILL", "signal 9")])
def test_losing_a_needed_kernel_keeps_the_others(wick, config, cache, fake_nvrtc, how, message):
    assert message in wick.error(*command(config), env={f"FAKE_NVRTC_{how}": "sample.cuh"})
    # Being killed is not held against the compiler.
    again = wick.json(*command(config), env={"FAKE_NVRTC_MINOR": "1" if how == "CRASH" else "0"})
    assert 0 < again["compiled"] < again["kernels"] / 2


def test_sixteen_processes_share_an_empty_cache(wick, config, cache, fake_nvrtc):
    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(lambda _: wick.json(*command(config)), range(16)))
    assert {result["kernels"] for result in results} == {len(entries(cache))}
    assert wick.json(*command(config))["compiled"] == 0


def test_damage_and_a_full_disk_leave_nothing_that_lasts(wick, config, cache, fake_nvrtc):
    def leave_no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8))

    full = subprocess.run(
        [wick.binary, *command(config)], capture_output=True, text=True, preexec_fn=leave_no_room
    )
    assert full.returncode == 1 and "cannot store kernels here" in full.stderr
    assert entries(cache) == {}

    wick.json(*command(config))
    whole = entries(cache)
    cut, flipped, *_ = cache.rglob("*.kernel")
    cut.write_bytes(whole[cut.name][:-3])
    flipped.write_bytes(whole[flipped.name][:-1] + b"?")
    assert wick.json(*command(config))["compiled"] == 2
    assert entries(cache) == whole


def test_a_kill_in_the_middle_of_a_write_leaves_no_entry(wick, config, cache, fake_nvrtc):
    assert "signal 25" in wick.error(*command(config), env={"FAKE_NVRTC_KILL_WRITER": "sample.cuh"})
    halves = {name: content for name, content in entries(cache).items() if "sample" in name}
    assert halves and all(len(half) == 20 for half in halves.values())
    assert all(name.endswith(".incomplete") for name in halves)

    assert wick.json(*command(config))["compiled"] == len(halves)
    assert wick.json(*command(config))["compiled"] == 0


@pytest.mark.parametrize("name", ["DeepSeek-V3.2", "GLM-5.3", "Qwen3.5-35B-A3B", "gpt-oss-120b"])
def test_the_largest_configs_fit_the_dry_run(wick, test_data, cache, fake_nvrtc, name):
    assert wick.json(*command(test_data / f"configs/{name}.json"))["compiled"] > 20


def test_a_guess_at_the_dtype_is_announced(wick, tmp_path, cache, fake_nvrtc):
    model = write_model(tmp_path / "model")
    assert "names no dtype" in wick.run(*command(model)).stderr
    assert "names no dtype" not in wick.run(*command(model, "--dtype", "f16")).stderr


def test_wrong_usage_is_named(wick, config):
    result = wick.run(*command(config, arch="sm_86,sm_61"))
    assert result.returncode == 2 and 'unknown architecture "sm_61"' in result.stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")
def test_a_gpu_compiles_nothing_more(wick, tmp_path, cache):
    arch = "sm_{}{}".format(*torch.cuda.get_device_capability())
    decoder = write_wide_model(tmp_path / "decoder", changes={"dtype": "float16"})
    quantize(wick, decoder, "q4_k_m", tmp_path / "decoder.gguf")
    write_encoder(tmp_path / "encoder", "bert")
    for model in decoder, tmp_path / "decoder.gguf":
        wick.json(*command(model, arch=arch))
    wick.json(*command(tmp_path / "encoder", "--pooling", "mean", arch=arch))

    before = entries(cache)
    for model in decoder, tmp_path / "decoder.gguf":
        for length in 1, 40:
            generate(wick, model, random_prompt(length), "--device", "cuda")
    embed(wick, tmp_path / "encoder", random_texts([1, 9, 200]), "--pooling", "mean", device="cuda")
    assert entries(cache).keys() == before.keys()
