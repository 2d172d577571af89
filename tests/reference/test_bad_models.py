"""A faulty model or request ends with status 1 and one message. A merely untidy one works."""

import json
import re
import shutil
import wave

import pytest
import torch
from decoders import change_config, change_weights, generate, load, write_model
from huggingface_hub import save_torch_state_dict
from random_pipelines import endless_whisper, warble
from safetensors.torch import load_file, save_file

INDEX = "model.safetensors.index.json"
FIRST_SHARD = "model-00001-of-00002.safetensors"
NORM = "model.norm.weight"
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 269060552\n"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"), max_shard_size="300KB")


@pytest.fixture
def model(original, tmp_path):
    return shutil.copytree(original, tmp_path / "mon modèle (1)")


def refusal(wick, model, *flags, ids="1,2,3"):
    message = wick.error("generate", "-m", model, "--device", "cpu", "--prompt-ids", ids, *flags)
    assert len(message.splitlines()) == 1, message
    return message


def replace_norm(model, tensor):
    index = json.loads((model / INDEX).read_text())
    shard = model / index["weight_map"][NORM]
    tensors = {name: t.clone() for name, t in load_file(shard).items() if name != NORM}
    if tensor is None:
        del index["weight_map"][NORM]
    else:
        tensors[NORM] = tensor
    save_file(tensors, shard)
    (model / INDEX).write_text(json.dumps(index))


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        (FIRST_SHARD, lambda data: data[:-10], FIRST_SHARD),
        (FIRST_SHARD, lambda data: data[:20], FIRST_SHARD),
        (FIRST_SHARD, lambda data: b"", FIRST_SHARD),
        (FIRST_SHARD, lambda data: b"\xff" * 8 + data[8:], FIRST_SHARD),
        (FIRST_SHARD, lambda data: data.replace(b"[64,64]", b"[64,65]", 1), FIRST_SHARD),
        (FIRST_SHARD, lambda data: LFS_POINTER.encode(), "git lfs pull"),
        (INDEX, lambda data: b"[]", INDEX),
        ("config.json", lambda data: data[:-5], "config.json: not valid JSON"),
        ("config.json", lambda data: b"[" * 100_000, "nested deeper than the limit"),
        ("config.json", lambda data: data.decode().encode("utf-16"), "save it as UTF-8"),
        ("generation_config.json", lambda data: b'{"top_k": "all"}', "top_k must be an integer"),
    ],
)
def test_damaged_file(wick, model, file, damage, cause):
    (model / file).write_bytes(damage((model / file).read_bytes()))
    assert cause in refusal(wick, model)


@pytest.mark.parametrize("file", [FIRST_SHARD, INDEX, "config.json"])
def test_missing_file(wick, model, file):
    (model / file).unlink()
    assert file in refusal(wick, model)


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (None, f'no tensor "{NORM}"'),
        (torch.ones(65), "has shape [65], but the config implies [64]"),
        (torch.ones(64, dtype=torch.int32), "is stored as i32"),
        (torch.ones(64, dtype=torch.int8), "in a dtype that wick lacks"),
        (torch.full([64], torch.nan), "not finite"),
    ],
)
def test_faulty_tensor(wick, model, tensor, cause):
    replace_norm(model, tensor)
    assert cause in refusal(wick, model)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "bert"}, '"bert", which writes no text; use embed'),
        ({"model_type": "whisper"}, "use transcribe"),
        ({"model_type": "mamba"}, '"mamba", which is not supported'),
        ({"quantization_config": {"quant_method": "hqq"}}, '"hqq", which is not supported'),
        ({"rope_scaling": {"type": "mrope", "factor": 2}}, '"mrope", which is not supported'),
        ({"hidden_size": 2**62}, "hidden_size must be an integer from"),
        ({"vocab_size": 4_000_000}, "the config implies [4000000, 64]"),
    ],
)
def test_faulty_config(wick, model, changes, cause):
    change_config(model, changes)
    assert cause in refusal(wick, model)


@pytest.mark.parametrize(
    ("stored", "named", "example"),
    [
        ({"num_hidden_layers": 4}, {"num_hidden_layers": 2}, "layers.2.input_layernorm"),
        ({"attention_bias": True}, {"attention_bias": False}, "k_proj.bias"),
        ({"model_type": "qwen3", "head_dim": 16}, {"model_type": "llama"}, "k_norm"),
    ],
)
def test_tensors_that_the_config_leaves_out(wick, tmp_path, stored, named, example):
    model, output = write_model(tmp_path / "model", stored), tmp_path / "model.gguf"
    change_config(model, named)
    assert example in refusal(wick, model)
    assert example in wick.error("quantize", "-m", model, "--type", "f16", "-o", output)
    assert not output.exists()


def test_known_extras_are_passed_over(wick, tmp_path):
    model, output = write_model(tmp_path / "model"), tmp_path / "model.gguf"
    expected = generate(wick, model, [1, 2], "--device", "cpu")["tokens"]
    extras = {
        "model.layers.0.self_attn.rotary_emb.inv_freq": torch.float64,
        "model.position_ids": torch.int64,
        "model.causal_mask": torch.bool,
        "model.visual.blocks.0.weight": torch.float8_e4m3fn,
        "mtp.layers.0.mlp.up_proj.weight": torch.bfloat16,
        "model.layers.0.self_attn.rotary_emb.cos_cached": torch.complex64,
        "vision_tower.weight": torch.int8,
        "v_head.summary.weight": torch.float32,
    }
    change_weights(model, lambda t: t | {k: torch.ones(2, 4).to(v) for k, v in extras.items()})
    assert generate(wick, model, [1, 2], "--device", "cpu")["tokens"] == expected
    wick.json("quantize", "-m", model, "--type", "f16", "-o", output)


@pytest.mark.parametrize("has_base", [True, False])
def test_an_adapter_is_never_ignored(wick, model, tmp_path, has_base):
    folder = model if has_base else tmp_path
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    save_file({"lora_A.weight": torch.ones(2, 64)}, folder / "adapter_model.safetensors")
    # The commands that take an adapter find what is wrong with this one.
    fault = 'PEFT adapter|"lora_A.weight" is not supported'
    assert re.search(fault, refusal(wick, folder / "adapter_model.safetensors"))
    for command in (
        ["generate", "--prompt-ids", 1],
        ["embed", "-p", "a"],
        ["image", "-p", "a", "-o", tmp_path / "a.png"],
        ["quantize", "--type", "f16", "-o", tmp_path / "a.gguf"],
        ["serve", "--port", 0],
    ):
        assert re.search(fault, wick.error(*command, "-m", folder))


def test_a_gguf_file_beside_an_adapter_has_to_be_named(wick, original, tmp_path):
    file = tmp_path / "merged-f16.gguf"
    wick.json("quantize", "-m", original, "--type", "f16", "-o", file)
    (tmp_path / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    assert "PEFT adapter" in refusal(wick, tmp_path)
    for name in (file, f"{tmp_path}:f16"):
        generate(wick, name, [1, 2], "--device", "cpu")


def test_whisper_uses_all_of_its_tensors(wick, tmp_path):
    sizes = {"vocab_size": 1600, "d_model": 32, "max_target_positions": 16}
    for part in ("encoder", "decoder"):
        sizes |= {f"{part}_layers": 2, f"{part}_attention_heads": 1, f"{part}_ffn_dim": 32}
    torch.manual_seed(0)
    table = endless_whisper(tmp_path, sizes, torch.float32).proj_out.weight.detach()
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes((warble(2) * 2**14).short().numpy().tobytes())
    command = "transcribe", "-m", tmp_path, tmp_path / "a.wav", "--language=en", "--temperature=0"

    def first_token(head):
        change_weights(tmp_path, lambda tensors: {**tensors, "proj_out.weight": head})
        return wick.json(*command, "--device", "cpu")["tokens"][0]

    assert first_token(table.roll(1, 0)) == first_token(table) + 1
    change_config(tmp_path, {"encoder_layers": 1})
    assert "encoder.layers.1." in wick.error(*command)


def test_faulty_request(wick, model):
    assert "token id 211 is out of range" in refusal(wick, model, ids="1,211")
    assert "no room for a reply in the context of 3" in refusal(wick, model, "--context", 3)


def test_no_memory(wick, model):
    assert "raise kv_memory" in refusal(wick, model, "--context", 4096, "--kv-memory", 100_000)
    change_config(model, {"hidden_size": 65536, "head_dim": 64, "intermediate_size": 2**20})
    change_config(model, {"num_hidden_layers": 1000})
    assert "not enough memory" in wick.error("bench", "-m", model / "config.json")


def test_byte_order_marks_crlf_spaces_and_accents(wick, original, model):
    for path in model.glob("*.json"):
        text = json.dumps(json.loads(path.read_text()), indent=2)
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    tokens = [generate(wick, m, [1, 2], "--device", "cpu")["tokens"] for m in (model, original)]
    assert tokens[0] == tokens[1]


@pytest.mark.parametrize("form", ["zip", "legacy", "shards"])
def test_pytorch_weights_serve_where_there_are_no_safetensors(wick, tmp_path, form):
    write_model(tmp_path, {"tie_word_embeddings": True})
    expected = generate(wick, tmp_path, [1, 2], "--device", "cpu")["tokens"]
    tensors = load(tmp_path).state_dict()
    (tmp_path / "model.safetensors").unlink()
    if form == "shards":
        save_torch_state_dict(tensors, tmp_path, max_shard_size="300KB", safe_serialization=False)
        file = tmp_path / "pytorch_model.bin.index.json"
    else:
        file = tmp_path / "pytorch_model.bin"
        torch.save(tensors, file, _use_new_zipfile_serialization=form == "zip")
    for name in (tmp_path, file):
        assert generate(wick, name, [1, 2], "--device", "cpu")["tokens"] == expected
    assert "warning" not in wick.run("generate", "-m", tmp_path, "--prompt-ids", 1, "-n", 1).stderr


def test_safetensors_are_preferred(wick, model):
    (model / "pytorch_model.bin").write_text(LFS_POINTER)
    generate(wick, model, [1, 2], "--device", "cpu")
    (model / INDEX).unlink()
    assert "pytorch_model.bin: this is a Git LFS pointer" in refusal(wick, model)
