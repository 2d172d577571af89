"""Runs `wick bench` on a GPU for the models and workloads of docs/performance.md.

No peak is below the 4 GiB with which wick measures the bandwidth, before it loads the model.
"""

import argparse
import json

from common import BUILD, ROOT, run_with_peak_gpu_mib

# The workload of the tables that have vLLM beside them.
SHORT = "--prompt-tokens 512 --new-tokens 128"
LONG = "--prompt-tokens 8192 --new-tokens 64"


def batches(model: str, *sizes: int) -> list[str]:
    return [f"{model} {SHORT} --batch {size}" for size in sizes]


TABLES = {
    "reference": [
        "llama-2-7b",
        "llama-2-7b --quant q8_0",
        "llama-2-7b --quant q4_k_m",
        "llama-2-7b --quant q4_0",
        "llama-2-7b --batch 16",
        "llama-2-7b --batch 16 --quant q4_k_m",
        "llama-3.1-8b --top-p 0.9 --prompt-tokens 32768 --new-tokens 100",
        "llama-3.2-1b",
    ],
    "batches": [
        *batches("llama-3.1-8b", 1, 8, 32, 128),
        *batches("qwen3-0.6b", 1),
        *batches("qwen3-0.6b --quant q4_k_m", 1),
    ],
    "families": [
        *batches("qwen3-30b-a3b", 1, 32, 128),
        f"qwen3-30b-a3b {LONG}",
        *(
            row
            for model in ("qwen3.5-27b", "gpt-oss-20b", "gemma-4-26b-a4b")
            for row in (*batches(model, 1, 32), f"{model} {LONG}")
        ),
        *(
            f"deepseek-v2-lite --prompt-tokens 16384 --new-tokens 64 --batch {size}"
            for size in (1, 8)
        ),
    ],
    "quantized": [
        *batches("llama-3.1-8b --quant fp8", 1, 32, 128),
        *batches("llama-3.1-8b --quant fp8 --kv-dtype fp8", 128),
        *batches("llama-3.1-8b --quant q4_k_m", 1, 8, 32, 128),
        *(
            f"llama-3.1-8b --quant q4_k_m --prompt-tokens 512 --new-tokens 64 --batch {size}"
            for size in (192, 256)
        ),
        *batches("llama-3.1-8b --quant int4", 1, 8, 32, 128),
        *batches("llama-3.1-8b --quant nvfp4", 1, 8, 32, 128),
        *batches("qwen3.5-35b-a3b --quant fp8", 1, 32),
        f"qwen3.5-35b-a3b --quant fp8 {LONG}",
        *batches("qwen3-30b-a3b --quant q4_k_m", 1),
        f"qwen3-30b-a3b --quant q4_k_m {LONG}",
    ],
    "offloaded": ["gpt-oss-120b --gpu-memory 16G --prompt-tokens 2048 --new-tokens 32"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES, nargs="?", default="reference")
    rows = TABLES[parser.parse_args().table]
    print(f"{'prefill, ms':>11}{'tokens/s':>10}{'share':>8}{'copy, TB/s':>12}{'peak MiB':>10}")
    for row in rows:
        model, *flags = row.split()
        command = [str(BUILD / "bin/wick"), "bench", "--json", "--device", "cuda", *flags]
        command += ["--temperature", "1"]
        command += ["-m", str(ROOT / f"bench/configs/{model}.json")]
        output, peak = run_with_peak_gpu_mib(command)
        result = json.loads(output)
        print(
            f"{result['prefill_ms']:11.1f}{result['decode_tokens_per_s']:10.1f}"
            f"{result['bandwidth_share']:8.1%}{result['bandwidth_bytes_per_s'] / 1e12:12.2f}"
            f"{peak:10}  {row}"
        )


if __name__ == "__main__":
    main()
