"""The smallest model of each kind, for tests of what surrounds them."""

import functools
import tempfile
from pathlib import Path

import diffusers
import torch
from encoders import write_encoder
from random_pipelines import BETAS, endless_whisper, stable_diffusion
from text_models import write_wide_model

SCRATCH = tempfile.TemporaryDirectory()
WHISPER = {"d_model": 16, "vocab_size": 1600, "max_target_positions": 16, "init_std": 0.3}
for side in "encoder", "decoder":
    WHISPER |= {f"{side}_layers": 1, f"{side}_attention_heads": 1, f"{side}_ffn_dim": 16}
UNET = {
    "block_out_channels": (16,),
    "down_block_types": ("CrossAttnDownBlock2D",),
    "up_block_types": ("CrossAttnUpBlock2D",),
    "layers_per_block": 1,
    "norm_num_groups": 8,
    "sample_size": 8,
    "cross_attention_dim": 16,
    "attention_head_dim": 1,
}
VAE = {"block_out_channels": (8, 8), "norm_num_groups": 8, "latent_channels": 4}
CLIP = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
CLIP |= {"num_hidden_layers": 2, "projection_dim": 16}


def tiny_pipeline(folder):
    scheduler = diffusers.DDIMScheduler(**BETAS, steps_offset=1, clip_sample=False)
    return stable_diffusion(folder, UNET, VAE, [CLIP], scheduler, "<|endoftext|>")


WRITERS = {
    "decoder": write_wide_model,
    "encoder": lambda folder: write_encoder(folder, "bert"),
    "whisper": lambda folder: endless_whisper(folder, WHISPER, torch.float32),
    "diffusion": lambda folder: tiny_pipeline(folder).save_pretrained(folder),
}


@functools.cache
def tiny_model(kind):
    """Its folder, which is not to be changed."""
    folder = Path(SCRATCH.name) / kind
    folder.mkdir()
    torch.manual_seed(0)
    WRITERS[kind](folder)
    return folder
