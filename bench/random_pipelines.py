"""Whisper and Stable Diffusion with random weights, for the benchmarks and the tests."""

import json
from pathlib import Path
from typing import Any

import torch
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

Settings = dict[str, Any]
LETTERS = sorted(pre_tokenizers.ByteLevel.alphabet())
BETAS = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}


def clip_tokenizer(folder: Path, pad: str) -> Any:
    """In the files that the released models have."""
    from transformers import CLIPTokenizer

    merges = ["o n</w>", "h o", "ho r", "s e</w>", "hor se</w>"]
    tokens = [*LETTERS, *(f"{letter}</w>" for letter in LETTERS)]
    tokens += [*(merge.replace(" ", "") for merge in merges), "<|startoftext|>", "<|endoftext|>"]
    folder.mkdir(parents=True)
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *merges, ""]))
    settings = {"pad_token": pad, "model_max_length": 77, "tokenizer_class": "CLIPTokenizer"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return CLIPTokenizer.from_pretrained(folder)


def stable_diffusion(
    folder: Path, unet: Settings, vae: Settings, texts: list[Settings], scheduler: Any, pad: str
) -> Any:
    """SDXL if there are two text encoders. `pad` is the last one's token. Only the tokenizers are
    saved."""
    import diffusers
    from transformers import CLIPTextConfig, CLIPTextModel, CLIPTextModelWithProjection

    levels = len(vae["block_out_channels"])
    parts = {
        "unet": diffusers.UNet2DConditionModel(**unet),
        "vae": diffusers.AutoencoderKL(
            down_block_types=["DownEncoderBlock2D"] * levels,
            up_block_types=["UpDecoderBlock2D"] * levels,
            **vae,
        ),
        "scheduler": scheduler,
    }
    kinds = ("", CLIPTextModel), ("_2", CLIPTextModelWithProjection)
    for text, (suffix, kind) in zip(texts, kinds, strict=False):
        own_pad = pad if text is texts[-1] else "<|endoftext|>"
        tokenizer = clip_tokenizer(folder / f"tokenizer{suffix}", own_pad)
        ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
        config = CLIPTextConfig(**{"vocab_size": len(tokenizer), **ids, **text})
        parts |= {f"tokenizer{suffix}": tokenizer, f"text_encoder{suffix}": kind(config).eval()}
    if len(texts) == 2:
        pipeline = diffusers.StableDiffusionXLPipeline(**parts, add_watermarker=False)
    else:
        absent = {"safety_checker": None, "feature_extractor": None}
        pipeline = diffusers.StableDiffusionPipeline(
            **parts, **absent, requires_safety_checker=False
        )
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def endless_whisper(folder: Path, shapes: Settings, dtype: torch.dtype) -> Any:
    """It never ends its text, so each window fills the decoder's context."""
    from transformers import GenerationConfig, WhisperConfig, WhisperForConditionalGeneration

    markers = ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe"]
    markers += ["startoflm", "startofprev", "nospeech", "notimestamps"]
    end = shapes["vocab_size"] - 1501 - len(markers)
    ids = {name: end + i for i, name in enumerate(markers)}
    words = {f"Ġw{i}": i for i in range(end)}
    tokenizer = Tokenizer(models.WordLevel(words, "Ġw0"))
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([AddedToken(f"<|{name}|>") for name in markers])

    ends = {"bos_token_id": end, "eos_token_id": end, "pad_token_id": end}
    ends["decoder_start_token_id"] = ids["startoftranscript"]
    config = WhisperConfig(**shapes, **ends, begin_suppress_tokens=None)
    model = WhisperForConditionalGeneration(config).to(dtype).eval()
    model.generation_config = GenerationConfig(
        **ends,
        is_multilingual=True,
        lang_to_id={f"<|{code}|>": ids[code] for code in ("en", "de")},
        task_to_id={task: ids[task] for task in ("translate", "transcribe")},
        no_timestamps_token_id=ids["notimestamps"],
        suppress_tokens=list(range(end, shapes["vocab_size"])),
        max_length=config.max_target_positions,
    )
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return model


def warble(seconds: float) -> torch.Tensor:
    """Noise whose loudness changes, as that of speech does."""
    times = torch.arange(int(seconds * 16000), device="cpu") / 16000
    noise = torch.randn(len(times), generator=torch.Generator().manual_seed(0), device="cpu")
    return 0.1 * noise * (1.1 + torch.sin(9 * times))
