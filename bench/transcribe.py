"""Whisper in wick's Python package beside transformers, from samples to tokens, greedily.

With --audio, a real model transcribes that file of up to 30 s on the CPU, and so does
faster-whisper if it is installed. Otherwise large-v3's shapes write --tokens tokens on the GPU.
With --concurrency, wick alone takes that many recordings at once, from as many threads.
"""

import argparse
import copy
import importlib.util
import itertools
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import wick
from common import print_headline, take_turns
from random_pipelines import endless_whisper, warble
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

Runners = dict[str, Callable[[], list[int]]]
LARGE_V3 = {"d_model": 1280, "num_mel_bins": 128, "vocab_size": 51866}
for side in "encoder", "decoder":
    LARGE_V3 |= {f"{side}_layers": 32, f"{side}_attention_heads": 20, f"{side}_ffn_dim": 5120}


def with_wick(model: str, device: str, samples: Any, concurrency: int) -> Runners:
    transcriber = wick.Transcriber(model, device=device)

    def run(_: int = 0) -> list[int]:
        transcript = transcriber.transcribe(wick.tensor(samples), language="en", temperature=0)
        return [token for segment in transcript.segments for token in segment.tokens]

    def run_together() -> list[int]:
        with ThreadPoolExecutor(concurrency) as threads:
            return list(itertools.chain(*threads.map(run, range(concurrency))))

    together = {f"wick, {concurrency} at once": run_together} if concurrency > 1 else {}
    return {"wick": run, **together}


def with_transformers(model: Any, samples: Any) -> Callable[[], list[int]]:
    extract = WhisperFeatureExtractor(feature_size=model.config.num_mel_bins)

    def run() -> list[int]:
        heard = extract(samples, sampling_rate=16000, return_tensors="pt", device=str(model.device))
        with torch.no_grad():
            ids = model.generate(heard.input_features.to(model.device, model.dtype), language="en")
        return [token for token in ids[0].tolist() if token < model.config.eos_token_id]

    return run


def with_faster_whisper(name: str, folder: Path, samples: Any, threads: int) -> Runners:
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import WhisperModel

    converted = str(folder / "converted")
    TransformersConverter(name, copy_files=["tokenizer.json"]).convert(converted)

    def runner(arithmetic: str) -> Callable[[], list[int]]:
        model = WhisperModel(converted, "cpu", compute_type=arithmetic, cpu_threads=threads)
        greedy = {"beam_size": 1, "temperature": 0, "without_timestamps": True, "language": "en"}
        return lambda: [t for part in model.transcribe(samples, **greedy)[0] for t in part.tokens]

    return {f"faster-whisper, {each}": runner(each) for each in ("float32", "int8")}


def on_cpu(args: argparse.Namespace, folder: Path) -> Runners:
    import soundfile

    samples, rate = soundfile.read(args.audio, dtype="float32")
    assert rate == 16000 and samples.ndim == 1, "the peers want one channel at 16 kHz"
    wick.set_num_threads(args.threads)
    torch.set_num_threads(args.threads)
    runners = with_wick(args.model, "cpu", samples, args.concurrency)
    if args.concurrency > 1:
        return runners
    peer = WhisperForConditionalGeneration.from_pretrained(args.model)
    runners["transformers"] = with_transformers(peer, samples)
    if importlib.util.find_spec("faster_whisper"):
        runners |= with_faster_whisper(args.model, folder, samples, args.threads)
    return runners


def on_gpu(args: argparse.Namespace, folder: Path) -> Runners:
    samples = warble(30).numpy()
    with torch.device("cuda"):
        shapes = LARGE_V3 | {"max_target_positions": args.tokens + 4}
        peer = endless_whisper(folder, shapes, torch.float16)
    runners = with_wick(str(folder), "cuda", samples, args.concurrency)
    if args.concurrency > 1:
        return runners
    runners["transformers"] = with_transformers(peer, samples)
    if args.compile:
        compiled = copy.deepcopy(peer)
        compiled.generation_config.cache_implementation = "static"
        compiled.forward = torch.compile(compiled.forward, mode="reduce-overhead", fullgraph=True)
        runners["transformers, compiled"] = with_transformers(compiled, samples)
    return runners


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--audio", type=Path)
    add("--model", default="openai/whisper-base")
    add("--threads", type=int, default=2)
    add("--tokens", type=int, default=128)
    add("--compile", action="store_true", help="also with a static cache and torch.compile")
    add("--concurrency", type=int, default=1)
    add("--rounds", type=int, default=7)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        runners = (on_cpu if args.audio else on_gpu)(args, Path(folder))
        seconds = take_turns(runners, args.rounds)
        for name, run in runners.items():
            ratio = seconds[name] / seconds["wick"]
            print(f"{name:24} {1000 * seconds[name]:8.1f} ms {ratio:6.2f}x {len(run()):4} tokens")
        if args.concurrency > 1:
            alone, together = seconds.values()
            print(f"throughput: {args.concurrency * alone / together:.2f}x that of one")
        else:
            print_headline("Whisper base" if args.audio else "Whisper large-v3", seconds)


if __name__ == "__main__":
    main()
