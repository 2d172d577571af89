"""Stable Diffusion beside diffusers, on small random models of each family."""

import functools
import json
import shutil
import subprocess

import diffusers
import numpy as np
import pytest
import torch
import wick as package
from PIL import Image
from python_support import every_device, needs_gpu
from random_pipelines import BETAS, stable_diffusion
from safetensors.torch import load_file, save_file
from wick_binary import Wick

PROMPT = "A  Cosmonaut's on a horse! 42 cafés"
SCHEDULERS = {
    "ddim": diffusers.DDIMScheduler,
    "euler": diffusers.EulerDiscreteScheduler,
    "euler-ancestral": diffusers.EulerAncestralDiscreteScheduler,
    "dpm-solver": diffusers.DPMSolverMultistepScheduler,
    "pndm": diffusers.PNDMScheduler,
    "lcm": diffusers.LCMScheduler,
    "tcd": diffusers.TCDScheduler,
}
ATTENDING = {
    "block_out_channels": (32, 64, 64),
    "down_block_types": ("CrossAttnDownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"),
    "up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D", "CrossAttnUpBlock2D"),
    "layers_per_block": 1,
    "norm_num_groups": 8,
    "sample_size": 8,
    "cross_attention_dim": 32,
    "attention_head_dim": 4,
}
LINEAR = ATTENDING | {"use_linear_projection": True, "attention_head_dim": (2, 4, 4)}
XL = LINEAR | {
    "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
    "up_block_types": ("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
    "transformer_layers_per_block": (1, 1, 2),
    "cross_attention_dim": 64,
    "addition_embed_type": "text_time",
    "addition_time_embed_dim": 8,
    "projection_class_embeddings_input_dim": 48 + 24,
}
VAE = {"block_out_channels": (16, 16, 32, 32), "norm_num_groups": 8, "latent_channels": 4}
CLIP = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
CLIP |= {"num_hidden_layers": 3, "projection_dim": 24}
OPEN_CLIP = CLIP | {"hidden_act": "gelu"}
END = "<|endoftext|>"
OLD = {"steps_offset": 1, "set_alpha_to_one": False, "clip_sample": False}
# The UNet, the text encoders, the pad token, and the scheduler's settings.
FAMILIES = {
    "1.5": (ATTENDING, [CLIP], END, OLD | {"_class_name": "PNDMScheduler", "skip_prk_steps": True}),
    "2.1": (LINEAR, [OPEN_CLIP], "!", OLD | {"prediction_type": "v_prediction"}),
    "sd-turbo": (LINEAR, [OPEN_CLIP], "!", OLD | {"timestep_spacing": "trailing"}),
    "xl": (XL, [CLIP, OPEN_CLIP], "!", OLD | {"timestep_spacing": "leading"}),
    "xl-turbo": (XL, [CLIP, OPEN_CLIP], "!", OLD | {"timestep_spacing": "trailing"}),
    "distilled": (
        ATTENDING | {"mid_block_type": None},
        [CLIP],
        END,
        OLD | {"use_karras_sigmas": True, "set_alpha_to_one": True},
    ),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    @functools.cache
    def make(family):
        unet, texts, pad, schedule = FAMILIES[family]
        torch.manual_seed(0)
        folder = tmp_path_factory.mktemp("pipeline é")
        pipeline = stable_diffusion(folder, unet, VAE, texts, scheduler(family, "ddim"), pad)
        for part in pipeline.components.values():
            # Norms and biases start as ones and zeros, which would hide a mix-up.
            for parameter in part.parameters() if isinstance(part, torch.nn.Module) else ():
                if parameter.dim() == 1:
                    parameter.data += 0.2 * torch.randn_like(parameter)
        pipeline.save_pretrained(folder)
        (folder / "scheduler/scheduler_config.json").write_text(json.dumps(BETAS | schedule))
        return folder, pipeline

    return make


def scheduler(family, name):
    return SCHEDULERS[name].from_config(BETAS | FAMILIES[family][3])


def changed(original, folder, file="scheduler/scheduler_config.json", **changes):
    path = shutil.copytree(original, folder) / file
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return folder


def assert_close(found, expected, note=""):
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-3, msg=lambda m: f"{note}: {m}")


def as_torch(image):
    return torch.from_numpy(image.numpy().copy())


def run_parts(folder, pipeline, device, tmp_path, steps=7):
    torch.manual_seed(1)
    inputs = {
        "prompt": torch.tensor(list(PROMPT.encode()), dtype=torch.uint8),
        "latents": torch.randn(2, 9, 6, 4),
        "timesteps": torch.tensor([981.5, 3]),
        "text": torch.randn(2, 77, pipeline.unet.config.cross_attention_dim),
        "pooled_text": torch.randn(2, 24),
        "sizes": torch.tensor([[72.0, 48, 0, 0, 72, 48]] * 2),
        "start": torch.randn(1, 4, 2, 2),
        "outputs": torch.randn(steps, 1, 4, 2, 2),
        "noise": torch.stack([torch.randn(1, 4, 2, 2, generator=seeded(i)) for i in range(steps)]),
    }
    save_file(inputs, tmp_path / "in")
    driver = Wick.binary.with_name("diffusion_driver")
    subprocess.run([driver, folder, device, tmp_path / "in", tmp_path / "out"], check=True)
    return inputs, load_file(tmp_path / "out")


def seeded(seed):
    return torch.Generator().manual_seed(seed)


@every_device
@pytest.mark.parametrize("family", ["1.5", "2.1", "xl", "distilled"])
@torch.no_grad()
def test_each_part(models, family, device, tmp_path):
    folder, pipeline = models(family)
    inputs, found = run_parts(folder, pipeline, device, tmp_path)
    for i, suffix in enumerate(["", "_2"][: len(FAMILIES[family][1])]):
        tokenizer = getattr(pipeline, f"tokenizer{suffix}")
        ids = tokenizer(PROMPT, padding="max_length", return_tensors="pt").input_ids
        assert found[f"ids.{i}"].tolist() == ids.tolist()
        states = getattr(pipeline, f"text_encoder{suffix}")(ids, output_hidden_states=True)
        assert_close(found[f"last.{i}"], states.last_hidden_state, "text")
        assert_close(found[f"penultimate.{i}"], states.hidden_states[-2], "text")
        if suffix:
            assert_close(found["pooled"], states.text_embeds, "pooled")

    latents = inputs["latents"].permute(0, 3, 1, 2)
    added = {"text_embeds": inputs["pooled_text"], "time_ids": inputs["sizes"]}
    noise = pipeline.unet(latents, inputs["timesteps"], inputs["text"], added_cond_kwargs=added)
    assert_close(found["unet"], noise.sample.permute(0, 2, 3, 1), "UNet")
    image = pipeline.vae.decode(latents / pipeline.vae.config.scaling_factor).sample
    assert_close(found["vae"], image.permute(0, 2, 3, 1), "VAE")


def check_schedulers(folder, pipeline, steps, tmp_path):
    inputs, found = run_parts(folder, pipeline, "cpu", tmp_path, steps)
    config = json.loads((folder / "scheduler/scheduler_config.json").read_text())
    for name, kind in SCHEDULERS.items():
        if name == "pndm" and steps < 4:
            config["skip_prk_steps"] = True  # diffusers fails otherwise.
        reference = kind.from_config(config)
        reference.set_timesteps(steps)
        assert_close(found[f"{name}.timesteps"], reference.timesteps.double(), name)
        latents = inputs["start"] * reference.init_noise_sigma
        for i, t in enumerate(reference.timesteps):
            assert_close(found[f"{name}.path"][i], reference.scale_model_input(latents, t), name)
            noise = {} if name == "pndm" else {"generator": seeded(i)}
            latents = reference.step(inputs["outputs"][i % steps], t, latents, **noise)[0]
        if name == "euler":  # Its latents are not scaled, which shows unless it ends at 0.
            latents = latents / (reference.sigmas[-1] ** 2 + 1) ** 0.5
        assert_close(found[f"{name}.path"][-1], latents, name)


@pytest.mark.parametrize("steps", [1, 7, 20])
@pytest.mark.parametrize("family", ["1.5", "2.1", "sd-turbo", "xl", "distilled"])
def test_each_scheduler(models, family, steps, tmp_path):
    check_schedulers(*models(family), steps, tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"algorithm_type": "sde-dpmsolver++", "clip_sample": True, "clip_sample_range": 2.0},
        {"solver_order": 1, "original_inference_steps": 30, "timestep_scaling": 0.01},
        {"final_sigmas_type": "sigma_min", "steps_offset": 0},
        {"final_sigmas_type": "sigma_min", "lower_order_final": False},
        {"use_karras_sigmas": True, "sigma_min": 0.1, "sigma_max": 9.0},
        {"timestep_spacing": "linspace", "skip_prk_steps": True},
    ],
    ids=lambda changes: "-".join(changes),
)
def test_each_setting_of_a_scheduler(models, changes, tmp_path):
    folder, pipeline = models("xl")
    check_schedulers(changed(folder, tmp_path / "model", **changes), pipeline, 7, tmp_path)


@pytest.mark.parametrize(
    ("changes", "named", "is_replaceable"),
    [
        ({"_class_name": "EDMDPMSolverMultistepScheduler"}, "EDMDPMSolverMultistep", False),
        ({"_class_name": "UniPCMultistepScheduler"}, "UniPCMultistepScheduler", True),
        ({"_class_name": "DPMSolverMultistepScheduler", "solver_order": 3}, "solver_order", True),
        ({"_class_name": "DPMSolverMultistepScheduler", "solver_type": "heun"}, "heun", True),
        ({"_class_name": "DPMSolverMultistepScheduler", "lambda_min_clipped": -1}, "lambda", True),
        (
            {"_class_name": "EulerDiscreteScheduler", "interpolation_type": "log_linear"},
            "log_",
            True,
        ),
    ],
)
def test_other_schedulers_are_refused_by_name(
    wick, models, tmp_path, changes, named, is_replaceable
):
    folder = changed(models("1.5")[0], tmp_path / "model", **changes)
    command = "image", "-m", folder, "-p", "a", "--steps", 1, "-o", tmp_path / "a.png"
    assert named in wick.error(*command)
    assert (wick.run(*command, "--scheduler", "ddim").returncode == 0) == is_replaceable


def whole_run(pipeline, family, name, noise, steps, guidance, negative):
    pipeline.scheduler = scheduler(family, name)
    size = {"height": 8 * noise.shape[1], "width": 8 * noise.shape[2]}
    options = {"num_inference_steps": steps, "guidance_scale": guidance, "output_type": "np"}
    result = pipeline(PROMPT, negative_prompt=negative, latents=noise[None], **size, **options)
    return torch.from_numpy(result.images[0])


@every_device
@pytest.mark.parametrize(
    ("family", "name", "steps", "guidance", "negative"),
    [
        ("1.5", "dpm-solver", 5, 7.5, None),
        ("1.5", "pndm", 6, 7.5, None),
        ("1.5", "lcm", 1, 0, None),
        ("1.5", "euler", 4, 3, "a horse"),
        ("2.1", "ddim", 5, 7.5, None),
        ("sd-turbo", "euler", 2, 0, None),
        ("xl", "euler", 4, 5, None),
        ("xl", "dpm-solver", 4, 5, "on"),
        ("xl-turbo", "euler-ancestral", 1, 0, None),
        ("distilled", "dpm-solver", 4, 7.5, None),
    ],
)
def test_a_whole_run(models, device, family, name, steps, guidance, negative):
    folder, pipeline = models(family)
    generator = package.ImageGenerator(folder, device=device, dtype=package.float32)
    options = {"scheduler": name, "steps": steps, "guidance": guidance, "negative_prompt": negative}
    for height, width in (8, 8), (5, 11):
        noise = torch.randn(4, height, width, generator=seeded(2))
        size = {"height": 8 * height, "width": 8 * width}
        found = generator.generate(PROMPT, noise=package.tensor(noise.numpy()), **size, **options)
        expected = whole_run(pipeline, family, name, noise, steps, guidance, negative)
        assert expected.std() > 0.05
        assert_close(as_torch(found), expected)


@every_device
def test_the_vae_does_not_overflow_in_f16(models, device, tmp_path):
    folder = shutil.copytree(models("xl")[0], tmp_path / "model")
    file = folder / "vae/diffusion_pytorch_model.safetensors"
    weights = load_file(file)
    weights["decoder.up_blocks.1.upsamplers.0.conv.weight"] *= 1e5
    save_file(weights, file)
    vae = diffusers.AutoencoderKL.from_pretrained(folder / "vae")
    assert not vae.half().decode(torch.randn(1, 4, 8, 8).half()).sample.isfinite().all()

    def image(dtype):
        generator = package.ImageGenerator(folder, device=device, dtype=dtype)
        return as_torch(generator.generate(PROMPT, steps=2, seed=1))

    assert (image(package.float16) - image(package.float32)).abs().mean() < 0.01


@needs_gpu
def test_cudnn_changes_only_the_rounding(models, monkeypatch):
    images = []
    for no_cudnn in "0", "1":
        monkeypatch.setenv("WICK_CUDA_NO_CUDNN", no_cudnn)
        generator = package.ImageGenerator(models("1.5")[0], device="cuda", dtype=package.float32)
        images.append(as_torch(generator.generate(PROMPT, steps=3, seed=1)))
    assert_close(*images)


def test_the_command_writes_what_the_api_gives(wick, models, tmp_path):
    folder, file = models("1.5")[0], tmp_path / "é.png"
    flags = "-m", folder, "-p", PROMPT, "--steps", 2, "--size", "72x40", "--device", "cpu"
    result = wick.json("image", *flags, "-o", file)
    generator = package.ImageGenerator(folder, device="cpu")
    options = {"steps": 2, "width": 72, "height": 40}
    image = generator.generate(PROMPT, seed=result["seed"], **options).numpy()
    assert np.array_equal(np.asarray(Image.open(file)), (image * 255).round())
    assert not np.allclose(image, generator.generate(PROMPT, seed=result["seed"] + 1, **options))


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("sdxl-turbo", {}, (4, 0)),
        ("trailing", {}, (25, 5)),
        ("lcm", {"_class_name": "LCMScheduler"}, (4, 0)),
    ],
)
def test_distilled_models_have_their_own_defaults(wick, models, tmp_path, name, changes, expected):
    folder = changed(models("xl-turbo")[0], tmp_path / name, **changes)
    result = wick.json("image", "-m", folder, "-p", "a", "-o", tmp_path / "a.png")
    assert (result["steps"], result["guidance"], result["width"]) == (*expected, 64)


def test_an_old_sample_size_is_raised_as_diffusers_does(wick, models, tmp_path):
    file = "unet/config.json"
    folder = changed(models("1.5")[0], tmp_path / "model", file, _diffusers_version="0.6.0")
    pipeline = diffusers.DiffusionPipeline.from_pretrained(folder)
    # The refusal of another side shows the default one, without the work of making an image.
    with pytest.raises(package.Error, match=f"{8 * pipeline.unet.config.sample_size} x 7 pixels"):
        package.ImageGenerator(folder, device="cpu").generate("a", height=7)


@pytest.mark.parametrize(
    ("part", "changes", "named"),
    [
        ("unet", {"mid_block_type": None}, "mid_block."),
        ("text_encoder", {"num_hidden_layers": 2}, "layers.2."),
    ],
)
def test_tensors_that_a_config_leaves_out(wick, models, tmp_path, part, changes, named):
    folder = changed(models("1.5")[0], tmp_path / "model", f"{part}/config.json", **changes)
    assert named in wick.error("image", "-m", folder, "-p", "a", "-o", tmp_path / "a.png")


def test_the_released_forms_of_the_files(models, tmp_path):
    """Without tokenizer.json, in f16 under that name, with the VAE's first names and -Infinity."""
    original = models("1.5")[0]
    folder = shutil.copytree(original, tmp_path / "model")
    (folder / "tokenizer/tokenizer.json").unlink(missing_ok=True)
    scheduler = folder / "scheduler/scheduler_config.json"
    scheduler.write_text(scheduler.read_text().replace("{", '{"lambda_min_clipped": -Infinity,'))
    old_names = {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}
    for file in list(folder.glob("*/*.safetensors")):
        weights = {}
        for name, tensor in load_file(file).items():
            for new, old in old_names.items() if file.parent.name == "vae" else ():
                name = name.replace(new, old)
            is_bare = file.parent.name == "text_encoder" and not name.startswith("text_model.")
            weights["text_model." * is_bare + name] = tensor.half()
        save_file(weights, file.with_suffix(".fp16.safetensors"))
        file.unlink()
    found, expected = (
        as_torch(package.ImageGenerator(each, device="cpu").generate(PROMPT, steps=2, seed=1))
        for each in (folder, original)
    )
    assert (found - expected).abs().mean() < 0.005


def test_sharded_weights(models, tmp_path):
    original, pipeline = models("1.5")
    folder = shutil.copytree(original, tmp_path / "model")
    shutil.rmtree(folder / "unet")
    pipeline.unet.save_pretrained(folder / "unet", max_shard_size="1MB")
    assert list(folder.glob("unet/*.index.json"))
    found, expected = (
        as_torch(package.ImageGenerator(each, device="cpu").generate(PROMPT, steps=1, seed=1))
        for each in (folder, original)
    )
    assert torch.equal(found, expected)


def test_a_failure_is_named_and_spares_the_old_file(wick, models, tmp_path):
    folder = shutil.copytree(models("1.5")[0], tmp_path / "model")
    (tmp_path / "out").mkdir()
    file = tmp_path / "out/old.png"
    file.write_bytes(b"old")

    def error(*flags, model=folder):
        return wick.error("image", "-m", model, "-p", "a", "--steps", 1, "-o", file, *flags)

    weights = load_file(folder / "unet/diffusion_pytorch_model.safetensors")
    weights["conv_out.bias"] *= torch.nan
    save_file(weights, folder / "unet/diffusion_pytorch_model.safetensors")
    assert "not finite" in error()
    (folder / "unet/diffusion_pytorch_model.safetensors").unlink()
    assert "has no unet/diffusion_pytorch_model" in error()
    assert "cannot make 100 x 64 pixels; each side has to be a multiple of 8" in error(
        "--size", "100x64"
    )
    assert "up to 2048" in error("--size", 4096)
    assert "has no model_index.json" in error(model=folder / "unet")
    assert [path.read_bytes() for path in file.parent.iterdir()] == [b"old"]
    assert "cannot create" in wick.error(
        "image", "-m", folder, "-p", "a", "-o", tmp_path / "no/a.png"
    )
    for flags in ("--size", "big"), ("--steps", 0), ("-o", "a.jpg"), ("--scheduler", "lms"):
        assert wick.run("image", "-m", folder, "-p", "a", *flags).returncode == 2


def test_a_long_prompt_is_cut_with_a_warning(wick, models, tmp_path):
    flags = "-m", models("1.5")[0], "--steps", 1, "--seed", 1, "-o", tmp_path / "a.png"
    assert "the last 5 are left out" in wick.run("image", "-p", "horse " * 80, *flags).stderr
