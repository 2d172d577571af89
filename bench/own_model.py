"""Decodes with the OLMo 2 of examples/, in both languages, and with a Llama of the same shape.

The weights are random. The figures are tokens per second, and shares of Llama's.
"""

import importlib
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from common import ROOT, make_parser

HERE = Path(__file__).resolve()


def time_python(family: str, config: str, device: str, quant: str, prompt: str, new: str) -> float:
    from wick import _core

    sys.path.append(str(ROOT / "examples"))
    model = importlib.import_module("olmo2").Olmo2 if family == "olmo2" else None
    return float(_core._decode_speed(config, model, device, quant, int(prompt), int(new)))


def main() -> None:
    parser = make_parser(__doc__)
    parser.set_defaults(config=ROOT / "bench/configs/olmo-2-1b.json")
    parser.add_argument("--quant", default="", help="such as q4_k_m")
    parser.add_argument("--new-tokens", type=int, default=200, help="length of the reply")
    args = parser.parse_args()
    workload = [args.device, args.quant, str(args.prompt_tokens), str(args.new_tokens)]
    package = args.wick.resolve().parents[1] / "python"
    with tempfile.TemporaryDirectory() as folder:
        llama = Path(folder) / "config.json"
        llama.write_text(json.dumps(json.loads(args.config.read_text()) | {"model_type": "llama"}))
        # Each in a process of its own, which has all of the device's memory.
        commands = {
            "Llama": [sys.executable, HERE, "--time", package, "llama", llama],
            "C++": [args.wick.with_name("own_model"), args.config],
            "Python": [sys.executable, HERE, "--time", package, "olmo2", args.config],
        }
        rounds = [
            [float(subprocess.check_output([*each, *workload])) for each in commands.values()]
            for _ in range(args.rounds)
        ]
    speeds = [statistics.median(each) for each in zip(*rounds, strict=True)]
    shown = (
        f"{name} {x:.1f} ({x / speeds[0]:.1%})" for name, x in zip(commands, speeds, strict=True)
    )
    print(f"{args.config.stem} {args.device} {args.quant or 'as stored'}: {', '.join(shown)}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--time"]:
        sys.path.insert(0, sys.argv[2])
        print(time_python(*sys.argv[3:]))
    else:
        main()
