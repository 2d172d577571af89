"""Stable Diffusion 1.5's shapes in wick's Python package beside eager diffusers, in f16 on a GPU,
from the prompt to the pixels on the host."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import print_headline, run_with_peak_gpu_mib, take_turns

PROMPT = "a cosmonaut on a horse"
UNET = {"sample_size": 64, "cross_attention_dim": 768}
VAE = {"block_out_channels": (128, 256, 512, 512), "layers_per_block": 2, "sample_size": 512}
TEXT = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_attention_heads": 12,
    "vocab_size": 49408,
}


def write_model(folder: Path) -> None:
    import diffusers
    import torch
    from random_pipelines import BETAS, stable_diffusion

    scheduler = diffusers.DPMSolverMultistepScheduler(**BETAS, steps_offset=1)
    with torch.device("cuda"):
        pipeline = stable_diffusion(folder, UNET, VAE, [TEXT], scheduler, "<|endoftext|>")
    pipeline.to(dtype=torch.float16).save_pretrained(folder)


def with_wick(folder: Path, steps: int, noise: Any) -> Callable[[], Any]:
    import wick

    model = wick.ImageGenerator(folder, device="cuda")
    return lambda: model.generate(PROMPT, steps=steps, noise=wick.tensor(noise)).numpy()


def with_diffusers(folder: Path, steps: int, noise: Any, last: bool = False) -> Callable[[], Any]:
    import diffusers
    import torch

    pipeline = diffusers.DiffusionPipeline.from_pretrained(folder, torch_dtype=torch.float16)
    pipeline.to("cuda").set_progress_bar_config(disable=True)
    for part in (pipeline.unet, pipeline.vae) if last else ():
        part.to(memory_format=torch.channels_last)
    latents = torch.tensor(noise[None]).to("cuda", torch.float16)
    options = {"num_inference_steps": steps, "latents": latents, "output_type": "np"}
    return lambda: pipeline(PROMPT, **options).images[0]


def main() -> None:
    import numpy

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--folder", type=Path, help="keeps the model there between runs")
    parser.add_argument("--only", choices=["wick", "diffusers"], help="only makes a few images")
    args = parser.parse_args()
    noise = numpy.random.default_rng(0).standard_normal((4, 64, 64), dtype="float32")
    engines: dict[str, Callable[..., Any]] = {"wick": with_wick, "diffusers": with_diffusers}
    if args.only:
        take_turns({args.only: engines[args.only](args.folder, args.steps, noise)}, 1)
        return

    with tempfile.TemporaryDirectory() as temporary:
        folder = args.folder or Path(temporary)
        if not (folder / "model_index.json").exists():
            write_model(folder)
        for name in engines:
            alone = [sys.executable, __file__, "--only", name, "--folder", str(folder)]
            print(f"{name}: {run_with_peak_gpu_mib(alone)[1]} MiB")
        runners = {name: engine(folder, args.steps, noise) for name, engine in engines.items()}
        runners["diffusers, channels last"] = with_diffusers(folder, args.steps, noise, last=True)
        seconds = take_turns(runners, args.rounds)
        own = runners["wick"]()
        for name, run in runners.items():
            ratio, distance = seconds[name] / seconds["wick"], abs(run() - own).mean()
            print(f"{name:26} {1000 * seconds[name]:7.1f} ms {ratio:5.2f}x, off by {distance:.4f}")
        print_headline("Stable Diffusion 1.5", seconds)


if __name__ == "__main__":
    main()
