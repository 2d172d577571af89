"""Times embeddings beside their peers. All are warmed up, take turns, and have to agree.

cpu:  all-MiniLM-L6-v2 in f32, from text to vectors, beside sentence-transformers and ONNX Runtime.
cuda: BERT-base with random weights in f16. From ids to vectors beside transformers, and from text
      to vectors beside sentence-transformers. It needs no network.
"""

import argparse
import json
import random
import statistics
import string
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import BUILD, print_headline
from huggingface_hub import hf_hub_download, snapshot_download
from tokenizers import Tokenizer
from transformers import BertConfig, BertModel, BertTokenizer

ROUND_SECONDS = 0.3
MAX_LENGTH = 256
# sentence-transformers' own default, and what suits a GPU better.
BATCH_SIZES = {"cpu": [32], "cuda": [32, 128]}

# Gives the vectors, on the host.
Peer = Callable[[], Any]


class Wick:
    """tests/embedding/driver.cpp, which calls Embedder for texts and EmbeddingModel for ids."""

    def __init__(self, program: Path, settings: dict[str, Any]) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([program], stdin=pipe, stdout=pipe, text=True)
        self.ask(settings)

    def ask(self, request: dict[str, Any]) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        if "error" in reply:
            raise SystemExit(reply["error"])
        return reply


def timer(peer: Peer) -> Callable[[int], float]:
    def seconds(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            peer()
        return (time.perf_counter() - start) / calls

    return seconds


def compare(
    title: str, wick: Wick, request: dict[str, Any], peers: dict[str, Peer], rounds: int
) -> dict[str, float]:
    vectors = torch.tensor(wick.ask(request)["result"])
    cosines = {
        name: torch.cosine_similarity(vectors, torch.as_tensor(peer()).float()).min().item()
        for name, peer in peers.items()
    }
    if not all(cosine >= 0.999 for cosine in cosines.values()):
        raise SystemExit(f"{title}: the vectors differ, with cosines of {cosines}")

    timers: dict[str, Callable[[int], float]] = {
        "wick": lambda calls: wick.ask({**request, "repeats": calls})["seconds"],
        **{name: timer(peer) for name, peer in peers.items()},
    }
    calls = {name: max(round(ROUND_SECONDS / seconds(1)), 1) for name, seconds in timers.items()}
    times: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(rounds):
        for name, seconds in timers.items():
            time.sleep(0.2)  # Until the threads of the one before have stopped spinning.
            times[name].append(seconds(calls[name]))
    medians = {name: statistics.median(each) for name, each in times.items()}
    print(f"{title}\n  {'wick':34}{medians['wick'] * 1000:10.3f} ms")
    for name, cosine in cosines.items():
        print(
            f"  {name:34}{medians[name] * 1000:10.3f} ms"
            f"   wick is {medians[name] / medians['wick']:.2f}x   cosine {cosine:.6f}",
            flush=True,
        )
    return medians


def whole_words(folder: Path) -> list[str]:
    """Those that are one token each."""
    vocabulary = Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab()
    return sorted(word for word in vocabulary if word.isascii() and word.isalpha())


def make_texts(words: list[str], count: int) -> list[str]:
    """From queries to passages: lengths of 4 to 254 tokens, evenly spread on a log scale."""
    choose = random.Random(0)
    lengths = [round(4 * 63.5 ** choose.random()) for _ in range(count)]
    return [" ".join(choose.choices(words, k=length)) for length in lengths]


def sentence_transformers(folder: Path, device: str) -> Callable[[list[str]], dict[str, Peer]]:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(folder), device=device)
    if device != "cpu":
        model.half()

    def peer(texts: list[str], size: int) -> Peer:
        return lambda: model.encode(texts, batch_size=size)

    return lambda texts: {
        f"sentence-transformers, batch {size}": peer(texts, size) for size in BATCH_SIZES[device]
    }


def onnx_runtime(folder: Path, threads: int) -> Callable[[list[str]], Any]:
    """Batched as sentence-transformers does it: sorted by length, and padded."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    file = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MAX_LENGTH)

    def embed(texts: list[str]) -> Any:
        order = np.argsort([-len(text) for text in texts])
        size = BATCH_SIZES["cpu"][0]
        sums = []
        for first in range(0, len(texts), size):
            batch = tokenizer.encode_batch([texts[i] for i in order[first : first + size]])
            ids = np.array([each.ids for each in batch])
            mask = np.array([each.attention_mask for each in batch])
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            sums.append((mask[:, None].astype(np.float32) @ session.run(None, inputs)[0])[:, 0])
        vectors = np.concatenate(sums)[np.argsort(order)]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return embed


def run_cpu(args: argparse.Namespace) -> None:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    folder = Path(snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]))
    torch.set_num_threads(args.threads)
    wick = Wick(args.driver, {"load": str(folder), "device": "cpu", "threads": args.threads})
    peers, onnx = sentence_transformers(folder, "cpu"), onnx_runtime(folder, args.threads)

    def run(title: str, texts: list[str]) -> dict[str, float]:
        both = {**peers(texts), "ONNX Runtime": lambda: onnx(texts)}
        return compare(title, wick, {"embed": texts}, both, args.rounds)

    count = args.texts or 256
    seconds = run(f"{count} texts of mixed lengths", make_texts(whole_words(folder), count))
    print_headline("MiniLM embeddings", seconds)
    run("one query of 12 tokens", ["How many people live in the city of Berlin?"])


def write_bert_base(folder: Path) -> None:
    torch.manual_seed(0)
    config = BertConfig()
    BertModel(config).half().save_pretrained(folder)
    choose = random.Random(0)
    vocabulary = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"])
    while len(vocabulary) < config.vocab_size:
        vocabulary["".join(choose.choices(string.ascii_lowercase, k=choose.randint(2, 8)))] = None
    BertTokenizer({word: i for i, word in enumerate(vocabulary)}).save_pretrained(folder)
    modules = [
        {"name": kind, "path": path, "type": f"sentence_transformers.models.{kind}"}
        for kind, path in (("Transformer", ""), ("Pooling", "1_Pooling"))
    ]
    pooling = {"word_embedding_dimension": config.hidden_size, "pooling_mode_mean_tokens": True}
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": MAX_LENGTH}))


def run_gpu(args: argparse.Namespace, folder: Path) -> None:
    write_bert_base(folder)
    settings = {"load": str(folder), "device": args.device, "dtype": "f16"}

    def pytorch(attention: str, ids: torch.Tensor) -> Peer:
        model = BertModel.from_pretrained(
            folder, dtype=torch.float16, attn_implementation=attention, add_pooling_layer=False
        ).to(args.device)

        def embed() -> torch.Tensor:
            with torch.inference_mode():
                return model(ids.to(args.device))[0].mean(1).cpu()

        return embed

    wick = Wick(args.driver, {**settings, "max_batch_tokens": 128 * 256})
    for shape in (128, 256), (1, 32):
        ids = torch.randint(BertConfig().vocab_size, shape)
        peers = {f"transformers, {kind}": pytorch(kind, ids) for kind in ("eager", "sdpa")}
        compare(f"{shape[0]} x {shape[1]} ids", wick, {"ids": ids.tolist()}, peers, args.rounds)

    wick.ask(settings)
    texts = make_texts(whole_words(folder), args.texts or 4096)
    peers = sentence_transformers(folder, args.device)(texts)
    title = f"{len(texts)} texts of mixed lengths"
    print_headline("BERT embeddings", compare(title, wick, {"embed": texts}, peers, args.rounds))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--driver", type=Path, default=BUILD / "bin/embedder_driver")
    add("--device", choices=("cpu", "cuda"), default="cuda")
    add("--threads", type=int, default=2, help="on the CPU (default: 2)")
    add("--texts", type=int, help="of mixed lengths (default: 256 on the CPU, 4096 on a GPU)")
    add("--rounds", type=int, default=5, help="of which the median counts (default: 5)")
    args = parser.parse_args()
    if args.device == "cpu":
        run_cpu(args)
    else:
        with tempfile.TemporaryDirectory() as folder:
            run_gpu(args, Path(folder))


if __name__ == "__main__":
    main()
