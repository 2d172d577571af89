"""Quantized checkpoints, beside transformers with the same weights in floats."""

import json
import shutil
from functools import partial

import gguf
import numpy as np
import pytest
import torch
import wick as package
from decoders import (
    FAMILIES,
    GROUPED,
    SMALL,
    change_config,
    change_weights,
    distance,
    generate,
    load,
    logprobs,
    random_prompt,
    write_model,
)
from families import ARCHITECTURES
from gguf_files import write_gguf
from peft import LoraConfig, get_peft_model
from quantized_checkpoints import (
    FORMATS,
    Format,
    compressed,
    gptq,
    method,
    mlx,
    write_quantized,
)
from safetensors.torch import load_file
from test_distributed import Ranks, needs_mpi

CPU = ("--device", "cpu")
PROMPT = random_prompt(40)
WIDE = {**GROUPED, "hidden_size": 256, "intermediate_size": 512, "head_dim": 64}
# With every expert chosen, since rounding the activations could change a choice.
MIXTURE = {"num_experts": 3, "num_experts_per_tok": 3, "moe_intermediate_size": 256}
MODELS = {
    "llama": WIDE,
    "phi3": {**FAMILIES["phi3"], **WIDE},
    "qwen3_moe": {**FAMILIES["qwen3_moe"], **WIDE, **MIXTURE},
    "qwen3_5": {**ARCHITECTURES["qwen3_5"], **WIDE, "linear_num_value_heads": 8},
    # Its rows are not whole blocks of the largest size, and some of no size.
    "narrow": {**GROUPED, "hidden_size": 192, "intermediate_size": 160, "head_dim": 12},
}
UP = "model.layers.0.mlp.up_proj."


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    return {name: write_model(folder / name, config) for name, config in MODELS.items()}


def assert_runs_as(wick, model, reference, *flags):
    reply = generate(wick, model, PROMPT, *flags)
    # Beside quantized weights, the CPU rounds activations to 8 bits.
    assert distance(reply["logprobs"], logprobs(reference, PROMPT, reply["tokens"]), 0.5) < 0.05


def assert_saves_as(model, floats, folder):
    package.LanguageModel(model, device="cpu").save(folder, dtype=package.float32)
    saved, expected = (load_file(each / "model.safetensors") for each in (folder, floats))
    torch.testing.assert_close(saved, expected, rtol=3e-7, atol=2e-8)
    assert "quantization" not in (folder / "config.json").read_text()


def refusal(wick, model):
    return wick.error("generate", "-m", model, "--prompt-ids", 1, *CPU)


def weight_bytes(wick, model, *flags):
    sizes = "--prompt-tokens", 1, "--new-tokens", 2, "--repeats", 1
    return wick.json("bench", "-m", model, *CPU, *sizes, *flags)["weight_bytes_by_rank"][0]


@pytest.mark.parametrize(
    ("family", "name"),
    [(family, name) for family in ("llama", "qwen3_moe") for name in FORMATS]
    + [("phi3", name) for name in ("fp8_block", "nvfp4", "gptq_act_order")]
    + [("qwen3_5", name) for name in ("fp8_block", "gptq_act_order")]
    + [("narrow", name) for name in FORMATS if name not in ("mxfp4", "mlx")],
)
def test_the_stored_values_are_kept(wick, sources, tmp_path, family, name):
    model, floats = write_quantized(sources[family], tmp_path, FORMATS[name])
    assert_saves_as(model, floats, tmp_path / "saved")
    assert_runs_as(wick, model, load(floats), *CPU)


@pytest.mark.parametrize("name", FORMATS)
def test_the_stored_width_is_kept(wick, sources, tmp_path, name):
    model, floats = write_quantized(sources["qwen3_moe"], tmp_path, FORMATS[name])
    tensors = load_file(floats / "model.safetensors")
    coded = [tensor for path, tensor in tensors.items() if "_proj" in path]
    size, block_bytes = FORMATS[name].block
    saving = sum(tensor.numel() for tensor in coded) * (4 - block_bytes / size)
    expected = sum(tensor.nbytes for tensor in tensors.values()) - saving
    orders = sum(4 * tensor.shape[1] for tensor in coded) if "act_order" in name else 0
    assert weight_bytes(wick, model) == expected + orders
    # A config does not say that the scales are f32, or that MLX has spared the tables.
    if name not in ("w8a8", "mlx"):
        assert weight_bytes(wick, model / "config.json") == expected


def test_projections_with_one_column_order_share_it(wick, sources, tmp_path):
    def layout(size):
        orders = torch.Generator().manual_seed(size[1])
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch, "randperm", partial(torch.randperm, generator=orders))
            return gptq(size, 4, group=128, shuffled=True)

    form = Format(FORMATS["gptq_act_order"].config, layout, None)
    model, floats = write_quantized(sources["llama"], tmp_path, form)
    assert_runs_as(wick, model, load(floats), *CPU)
    orders = 2 * 4 * (256 + 256 + 256 + 512)
    assert weight_bytes(wick, model) == weight_bytes(wick, model / "config.json") + orders


@needs_mpi
@pytest.mark.parametrize("family", ["llama", "qwen3_moe"])
@pytest.mark.parametrize("name", ["fp8_block", "gptq_act_order"])
def test_ranks_share_a_checkpoint(sources, tmp_path, family, name):
    model, floats = write_quantized(sources[family], tmp_path, FORMATS[name])
    assert_runs_as(Ranks("cpu", 2), model, load(floats))


@pytest.mark.parametrize("name", ["nvfp4_modelopt", "gptq_act_order"])
def test_an_adapter_runs_beside_the_codes(wick, sources, tmp_path, name):
    model, floats = write_quantized(sources["llama"], tmp_path, FORMATS[name])
    config = LoraConfig(target_modules="all-linear", init_lora_weights=False)
    adapted = get_peft_model(load(floats), config)
    adapted.save_pretrained(tmp_path / "adapter")
    assert_runs_as(wick, model, adapted, *CPU, "--adapter", tmp_path / "adapter")


@pytest.mark.parametrize("family", ["llama", "qwen3_moe"])
def test_gradients_pass_through_sorted_columns(sources, tmp_path, family):
    def gradients(folder):
        package.manual_seed(0)
        model = package.LoraModel(package.LanguageModel(folder, device="cpu"), targets=["q_proj"])
        model(package.tensor([PROMPT]))[0, :, 7].sum().backward()
        return np.concatenate([p.grad.numpy().ravel() for p in model.parameters()])

    folders = write_quantized(sources[family], tmp_path, FORMATS["gptq_act_order"])
    found, expected = map(gradients, folders)
    assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)


def test_a_checkpoint_may_be_quantized_again(wick, sources, tmp_path):
    model, floats = write_quantized(sources["llama"], tmp_path, FORMATS["gptq_act_order"])
    assert_runs_as(wick, model, load(floats), *CPU, "--quant", "q8_0")


def test_modelopt_may_declare_its_scheme_in_a_file_of_its_own(wick, sources, tmp_path):
    form = Format({}, FORMATS["nvfp4_modelopt"].layout, None)
    model, floats = write_quantized(sources["llama"], tmp_path, form)
    (model / "hf_quant_config.json").write_text('{"quantization": {"quant_algo": "NVFP4"}}')
    change_weights(model, lambda t: {**t, "model.layers.0.self_attn.k_proj.k_scale": torch.ones(1)})
    assert_saves_as(model, floats, tmp_path / "saved")


def test_only_biases_of_zeros_may_be_spare(wick, sources, tmp_path):
    model, floats = write_quantized(sources["llama"], tmp_path, FORMATS["gptq_v2"])
    change_weights(model, lambda tensors: {**tensors, UP + "bias": torch.zeros(512)})
    assert_saves_as(model, floats, tmp_path / "saved")
    change_weights(model, lambda tensors: {**tensors, UP + "bias": torch.ones(512)})
    assert UP + "bias" in refusal(wick, model)


def test_mlx_stacks_experts_and_names_its_exceptions(sources, tmp_path):
    """4 bits in groups of 128 take as many words and scales as 8 bits in groups of 64."""
    config = {"quantization": {"bits": 4, "group_size": 128}}
    for layer in range(2):
        for name in "gate_proj", "up_proj", "down_proj":
            path = f"model.layers.{layer}.mlp.switch_mlp.{name}"
            config["quantization"][path] = {"bits": 8, "group_size": 64}
    source = write_model(tmp_path / "source", {**MODELS["qwen3_moe"], "hidden_size": 128})

    def layout(size):
        is_expert = next(experts)
        return mlx(size, *((8, 64) if is_expert else (4, 128)))

    def stacked(tensors):
        for path in [path for path in tensors if ".experts.0." in path]:
            parts = [tensors.pop(path.replace("experts.0", f"experts.{i}")) for i in range(3)]
            tensors[path.replace("experts.0", "switch_mlp")] = torch.stack(parts)
        return tensors

    paths = load_file(source / "model.safetensors")
    experts = (".experts." in path for path in paths if "_proj" in path)
    model, floats = write_quantized(source, tmp_path, Format(config, layout, None))
    change_weights(model, stacked)
    assert_saves_as(model, floats, tmp_path / "saved")


@pytest.mark.parametrize("family", ["llama", "qwen3_moe"])
def test_gguf_keeps_the_global_scales_of_nvfp4_apart(wick, sources, tmp_path, family):
    """The floats that it should equal go through GGUF too."""
    kind, random = gguf.GGMLQuantizationType.NVFP4, np.random.default_rng(0)
    values = {}

    def in_nvfp4(writer, tensors):
        for name in [name for name, t in tensors.items() if "blk" in name and t.ndim > 1]:
            *stack, rows, columns = tensors[name].shape
            blocks = random.integers(256, size=(*stack, rows, columns // 64, 36), dtype=np.uint8)
            blocks[..., :4] = 0x60 + blocks[..., :4] % 16
            blocks = blocks.reshape(*stack, rows, -1)
            scale = random.uniform(2e-4, 4e-4, stack or 1).astype(np.float32)
            values[name] = gguf.dequantize(blocks, kind) * scale.reshape(*stack, 1, 1)
            writer.add_tensor(name, blocks, raw_dtype=kind)
            for ending in ".scale", ".input_scale":
                tensors[name.replace(".weight", ending)] = scale
            del tensors[name]

    file = write_gguf(sources[family], tmp_path / "nvfp4.gguf", in_nvfp4)
    floats = write_gguf(sources[family], tmp_path / "f32.gguf", lambda _, t: t.update(values))
    outputs = [tmp_path / name for name in ("a.gguf", "b.gguf")]
    for source, output in zip((file, floats), outputs, strict=True):
        wick.json("quantize", "-m", source, "--type", "f16", "-o", output)
    found, expected = ({t.name: t.data.copy() for t in gguf.GGUFReader(f).tensors} for f in outputs)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=0)
    replies = [generate(wick, each, PROMPT, *CPU, count=1) for each in (file, floats)]
    assert distance(*(reply["logprobs"] for reply in replies)) < 0.1


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("fp8_block", "weight_scale_inv"),
        ("fp8_channel", "weight_scale"),
        ("nvfp4_modelopt", "weight_scale_2"),
        ("nvfp4", "weight_global_scale"),
        ("mxfp4", "weight_scale"),
        ("w4a16", "weight_shape"),
        ("w8a16_act_order", "weight_zero_point"),
        ("awq", "qzeros"),
        ("gptq_v2", "scales"),
        ("mlx", "biases"),
    ],
)
def test_a_bad_companion_is_refused_by_name(wick, sources, tmp_path, name, ending):
    model, _ = write_quantized(sources["llama"], tmp_path, FORMATS[name])
    path = UP + ending
    good = load_file(model / "model.safetensors")[path].clone()
    for bad, complaint in (
        (torch.cat([good.view(-1)] * 2), "has shape"),
        (good.double(), "is stored as f64"),
    ):
        change_weights(model, lambda tensors, bad=bad: {**tensors, path: bad})
        assert f'"{path}" {complaint}' in refusal(wick, model)
    change_weights(model, lambda tensors: {k: v for k, v in tensors.items() if k != path})
    assert f'"{path}" is missing' in refusal(wick, model)


@pytest.mark.parametrize(
    ("name", "ending", "change", "complaint"),
    [
        ("fp8_block", "weight_scale_inv", lambda x: x / 0, "not finite"),
        ("fp8_block", "weight", lambda x: x.float().to(torch.float8_e5m2), "no matrix of codes"),
        ("nvfp4", "weight_scale", lambda x: (-x.float()).to(x.dtype), "negative"),
        ("nvfp4", "weight_global_scale", lambda x: x * 0, "not finite"),
        ("mxfp4", "weight_scale", lambda x: x | 255, "not a number"),
        ("w4a16", "weight_shape", lambda x: x * 2, "fit no quantization"),
        ("gptq_act_order", "g_idx", lambda x: x + 1, "groups of 128"),
        ("gptq_act_order", "g_idx", lambda x: x * 0, "groups of 128"),
    ],
)
def test_bad_values_are_refused(wick, sources, tmp_path, name, ending, change, complaint):
    model, _ = write_quantized(sources["llama"], tmp_path, FORMATS[name])
    change_weights(model, lambda tensors: {**tensors, UP + ending: change(tensors[UP + ending])})
    message = refusal(wick, model)
    assert complaint in message and UP[:-1] in message


@pytest.mark.parametrize(
    ("name", "ending"), [("gptq_act_order", "g_idx"), ("w8a16_act_order", "weight_g_idx")]
)
def test_act_order_needs_its_groups(wick, sources, tmp_path, name, ending):
    model, _ = write_quantized(sources["llama"], tmp_path, FORMATS[name])
    change_weights(model, lambda tensors: {k: v for k, v in tensors.items() if k != UP + ending})
    assert f'"{UP}{ending}" is missing' in refusal(wick, model)


def with_settings(config, **settings):
    return {"quantization_config": config["quantization_config"] | settings}


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        (method("bitsandbytes"), 'quant_method is "bitsandbytes"'),
        (method("fp8", fmt="e5m2"), 'fmt is "e5m2"'),
        (method("fp8", weight_block_size=[128]), "weight_block_size"),
        (method("awq", version="GEMV"), 'version is "GEMV"'),
        (method("gptq", bits=3), 'bits is "3"'),
        (method("gptq", bits=4, checkpoint_format="marlin"), '"marlin"'),
        (method("modelopt", quant_algo="W4A16_AWQ"), '"W4A16_AWQ"'),
        ({"quantization": {"bits": 4, "group_size": 64, "lm_head": {"bits": 6}}}, "lm_head.bits"),
        ({"text_config": method("hqq")}, "text_config.quantization_config.quant_method"),
        (compressed("int", 2), 'num_bits is "2"'),
        (with_settings(compressed("int", 4), format="marlin-24"), '"marlin-24"'),
        (with_settings(compressed("int", 4), transform_config={"a": 1}), "transform_config"),
        (
            with_settings(compressed("int", 4), sparsity_config={"format": "sparse-bitmask"}),
            "sparse",
        ),
        (with_settings(compressed("int", 4), ignore=["re:("]), "ignore has a bad pattern"),
    ],
)
def test_what_is_not_built_is_refused_without_the_weights(wick, tmp_path, config, complaint):
    (tmp_path / "config.json").write_text(json.dumps(SMALL | config))
    assert complaint in refusal(wick, tmp_path)


def test_codes_without_their_config_are_refused(wick, sources, tmp_path):
    model, _ = write_quantized(sources["llama"], tmp_path, FORMATS["fp8_block"])
    shutil.copy(sources["llama"] / "config.json", model)
    assert "is stored as f8_e4m3" in refusal(wick, model)
    change_config(model, FORMATS["nvfp4"].config)
    assert "fit no quantization" in refusal(wick, model)


@pytest.mark.parametrize(
    ("kind", "name", "loss"), [("fp8", "fp8_block", 0.3), ("nvfp4", "nvfp4", 1), ("int4", "awq", 1)]
)
def test_quantizing_while_loading_is_as_checkpoints_are(wick, tmp_path, kind, name, loss):
    source = write_model(tmp_path, MODELS["qwen3_moe"] | {"dtype": "bfloat16"}, torch.bfloat16)
    found = weight_bytes(wick, source, "--quant", kind)
    reply = generate(wick, source, PROMPT, *CPU, "--quant", kind)
    assert (
        0 < distance(reply["logprobs"], logprobs(load(source), PROMPT, reply["tokens"]), 0.5) < loss
    )
    assert f'GGUF has no type "{kind}"' in wick.run("quantize", "-m", source, "--type", kind).stderr
    change_config(source, FORMATS[name].config)
    assert found == weight_bytes(wick, source / "config.json")
