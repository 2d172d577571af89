#!/usr/bin/env python3
"""Runs wick and llama.cpp in turns on the CPU, on the same GGUF files of random weights.

It needs llama-cpp-python compiled for this processor, as bench/requirements.txt has it.
llama.cpp quantizes the files, which are kept in --folder. Its decode steps leave out sampling,
and each round counts the faster of its runs with and without flash attention.
"""

import argparse
import ctypes
import json
import platform
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np
from common import ROOT, make_parser, print_headline, run_with_peak_rss
from numpy.typing import NDArray

TYPES = ["q4_0", "q4_k_m", "q8_0", "f16"]
STAGES = ["prefill", "decode"]
Config = dict[str, Any]
Speeds = dict[str, float]


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__, devices=["cpu"])
    parser.set_defaults(config=ROOT / "bench/configs/tinyllama-1.1b.json", prompt_tokens=128)
    add = parser.add_argument
    add("--types", nargs="+", default=TYPES, help="as llama-quantize names them")
    add("--new-tokens", type=int, default=32, help="length of the reply")
    add("--threads", type=int, default=2, help="of both")
    add("--folder", type=Path, default=ROOT / "build/bench", help="where the files are kept")
    return parser.parse_args()


def head_width(config: Config) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])


def tensor_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    width, inner = config["hidden_size"], config["intermediate_size"]
    kv_width = config["num_key_value_heads"] * head_width(config)
    table = (config["vocab_size"], width)
    shapes: dict[str, tuple[int, ...]] = {"token_embd": table, "output": table}
    shapes["output_norm"] = (width,)
    for layer in range(config["num_hidden_layers"]):
        parts = {"attn_norm": (width,), "attn_q": (width, width), "attn_output": (width, width)}
        parts |= {"attn_k": (kv_width, width), "attn_v": (kv_width, width), "ffn_norm": (width,)}
        parts |= {"ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner)}
        shapes |= {f"blk.{layer}.{name}": shape for name, shape in parts.items()}
    return shapes


def add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    kinds = [gguf.TokenType.UNKNOWN] + 2 * [gguf.TokenType.CONTROL] + 256 * [gguf.TokenType.BYTE]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + [f"▁{number}" for number in range(len(tokens), size)])
    writer.add_token_types(kinds + (size - len(kinds)) * [gguf.TokenType.NORMAL])
    writer.add_token_scores(size * [0.0])


def write_random_llama(config: Config, path: Path) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_vocabulary(writer, config["vocab_size"])
    pool = np.random.default_rng(0).normal(0, 0.02, 1_000_003).astype(np.float16)
    for index, (name, shape) in enumerate(tensor_shapes(config).items()):
        matrix: NDArray[np.float16] = np.resize(np.roll(pool, index), shape)
        writer.add_tensor(f"{name}.weight", matrix if matrix.ndim == 2 else np.ones(shape, "f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantize(source: Path, kind: str, path: Path) -> None:
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = gguf.LlamaFileType[f"MOSTLY_{kind.upper()}"]
    if llama_cpp.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(options)) != 0:
        sys.exit(f"llama.cpp could not quantize {source} to {kind}")


def model_file(args: argparse.Namespace, config: Config, kind: str) -> Path:
    path: Path = args.folder / f"{args.config.stem}-{kind}.gguf"
    if not path.exists():
        args.folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        if kind == "f16":
            write_random_llama(config, partial)
        else:
            quantize(model_file(args, config, "f16"), kind, partial)
        partial.rename(path)
    return path


class Wick:
    def __init__(self, args: argparse.Namespace, model: Path) -> None:
        self.args = args
        self.flags = ["--json", "-m", str(model), "--device", "cpu", "--threads", str(args.threads)]

    def run(self) -> Speeds:
        command = [str(self.args.wick), "bench", *self.flags]
        command += ["--prompt-tokens", str(self.args.prompt_tokens)]
        command += ["--new-tokens", str(self.args.new_tokens), "--repeats", "1"]
        result = json.loads(subprocess.check_output(command))
        return {stage: result[f"{stage}_tokens_per_s"] for stage in STAGES}

    def peak_bytes(self) -> int:
        """Of `wick generate`, since `wick bench` takes 1 GiB to measure the bandwidth."""
        prompt = ",".join(map(str, range(self.args.prompt_tokens)))
        command = [str(self.args.wick), "generate", *self.flags, "--prompt-ids", prompt]
        return run_with_peak_rss([*command, "-n", str(self.args.new_tokens), "--ignore-eos"])[1]


class LlamaCpp:
    def __init__(self, args: argparse.Namespace, model: Path) -> None:
        self.args = args
        self.variants = [
            llama_cpp.Llama(
                str(model),
                n_ctx=args.prompt_tokens + args.new_tokens,
                n_threads=args.threads,
                n_threads_batch=args.threads,
                flash_attn=flash_attention,
                verbose=False,
            )
            for flash_attention in (False, True)
        ]
        self.run()

    def run(self) -> Speeds:
        runs = [self.measure(model) for model in self.variants]
        return {stage: max(speeds[stage] for speeds in runs) for stage in STAGES}

    def measure(self, model: llama_cpp.Llama) -> Speeds:
        model.reset()
        start = time.perf_counter()
        model.eval(list(range(self.args.prompt_tokens)))
        prefilled = time.perf_counter()
        for token in range(self.args.new_tokens):
            model.eval([token])
        return {
            "prefill": self.args.prompt_tokens / (prefilled - start),
            "decode": self.args.new_tokens / (time.perf_counter() - prefilled),
        }


def compare(args: argparse.Namespace, config: Config, kind: str) -> None:
    model = model_file(args, config, kind)
    wick, peer = Wick(args, model), LlamaCpp(args, model)
    rounds = [(wick.run(), peer.run()) for _ in range(args.rounds)]
    for stage in STAGES:
        ours, theirs = ([speeds[stage] for speeds in side] for side in zip(*rounds, strict=True))
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        print(
            f"{kind:8}{stage:8}{statistics.median(ours):8.1f}{statistics.median(theirs):11.1f}"
            f"{statistics.median(ratios):7.2f}  ({min(ratios):.2f} to {max(ratios):.2f})"
        )
        if kind == "q4_k_m":
            print_headline(f"Q4_K_M, {stage}", {"wick": 1, "llama.cpp": statistics.median(ratios)})

    # Keys and values, in f32.
    kv_width = 2 * config["num_key_value_heads"] * head_width(config)
    cache = 4 * kv_width * config["num_hidden_layers"] * (args.prompt_tokens + args.new_tokens)
    peak = wick.peak_bytes()
    share = peak / (model.stat().st_size + cache)
    print(f"{kind:8}peak RSS {peak >> 20} MiB, {share:.2f} of file + KV cache", flush=True)


def main() -> None:
    args = parse_arguments()
    features = llama_cpp.llama_print_system_info().decode()
    print(f"llama-cpp-python {llama_cpp.__version__}: {features}")
    if platform.machine() == "x86_64" and "AVX2 = 1" not in features:
        sys.exit("this llama.cpp does not use AVX2; compile llama-cpp-python on this machine")
    print(f"tokens/s, medians of {args.rounds} rounds\n{'wick':>24}{'llama.cpp':>11}{'ratio':>7}")
    for kind in args.types:
        compare(args, json.loads(args.config.read_text()), kind)


if __name__ == "__main__":
    main()
