"""Times the README's first command in a fresh clone, or `wick precompile` on an empty cache."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from common import BUILD, ROOT, run_with_peak_rss


def clone(folder: Path) -> None:
    subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    command = ["scripts/wick", "generate", "-m", model, "--chat", "-p", "Why is the sky blue?"]
    start = time.perf_counter()
    env = os.environ | {"CCACHE_DISABLE": "1"}
    run = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if run.returncode != 0:
        raise SystemExit(run.stderr)
    binary = folder / "build/release/bin/wick"
    subprocess.run(["strip", binary], check=True)
    print(f"{seconds:.0f} s; the binary has {binary.stat().st_size / 1e6:.1f} MB once stripped")


def precompile(folder: Path) -> None:
    command = [str(BUILD / "bin/wick"), "precompile", "--json", "--arch", "sm_86"]
    command += ["-m", str(ROOT / "bench/configs/llama-2-7b.json")]
    for name, flags in ("f16", []), ("q4_k_m", ["--quant", "q4_k_m"]):
        output, peak = run_with_peak_rss(
            ["env", f"WICK_CACHE_DIR={folder / name}", *command, *flags]
        )
        result = json.loads(output)
        print(
            f"{name}: {result['kernels']} kernels in {result['seconds']:.1f} s;"
            f" the largest process takes {peak / 1e6:.0f} MB"
        )


def main() -> None:
    steps = {"clone": clone, "precompile": precompile}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        steps[args.step](Path(folder))


if __name__ == "__main__":
    main()
