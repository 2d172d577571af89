"""Runs `wick bench` on a GPU for the models and workloads of docs/performance.md.

No peak is below the 4 GiB with which wick measures the bandwidth, before it loads the model.
"""

import argparse
import json

from common import BUILD, ROOT, run_with_peak_gpu_mib

ROWS = [
    "llama-2-7b",
    "llama-2-7b --quant q8_0",
    "llama-2-7b --quant q4_k_m",
    "llama-2-7b --quant q4_0",
    "llama-2-7b --batch 16",
    "llama-2-7b --batch 16 --quant q4_k_m",
    "llama-3.1-8b --top-p 0.9 --prompt-tokens 512",
    "llama-3.1-8b --top-p 0.9 --prompt-tokens 32768 --new-tokens 100",
    "llama-3.2-1b",
]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"{'prefill, ms':>11}{'tokens/s':>10}{'share':>8}{'copy, TB/s':>12}{'peak MiB':>10}")
    for row in ROWS:
        model, *flags = row.split()
        command = [str(BUILD / "bin/wick"), "bench", "--json", "--device", "cuda", *flags]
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
