"""The layering check catches what it is there for."""

import runpy
from pathlib import Path

import pytest

CHECK = runpy.run_path(str(Path(__file__).resolve().parents[2] / "scripts/check_layers.py"))


@pytest.mark.parametrize(
    ("path", "header", "allowed"),
    [
        ("src/ops/a.cpp", '"core/fail.h"', True),
        ("src/backends/cuda/kernels/a.cuh", '"backends/cuda/kernels/b.cuh"', True),
        ("src/runtime/a.cpp", '"backends/cuda/cuda.h"', True),
        ("src/core/a.h", "<fmt/core.h>", True),
        ("include/wick/a.h", "<string_view>", True),
        ("src/core/a.cpp", '"ops/fused.h"', False),
        ("src/core/a.cpp", '"../ops/fused.h"', False),
        ("src/backends/cuda/a.cpp", '"backends/cpu/cpu.h"', False),
        ("src/backends/cpu/a.cpp", "<backends/cuda/cuda.h>", False),
        ("src/nn/a.cpp", '"backends/cpu/strips.h"', False),
        ("src/cli/a.cpp", '"backends/cuda/cuda.h"', False),
        ("src/cli/doctor.cpp", '"backends/cuda/cuda.h"', True),
        ("python/src/a.cpp", '"backends/cuda/cuda.h"', False),
        ("python/src/a.cpp", '"core/backend.h"', True),
        ("src/models/a.cpp", '"wick/model.h"', True),
        ("src/models/whisper/a.cpp", '"models/families.h"', True),
        ("src/models/a.cpp", '"nn/weights.h"', False),
        ("src/engine/a.cpp", '"models/llama.h"', False),
        ("src/unknown/a.cpp", "<vector>", False),
        ("include/wick/a.h", "<fmt/core.h>", False),
        ("include/wick/a.h", '"core/fail.h"', False),
    ],
)
def test_include(tmp_path, path, header, allowed):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(f"#include {header}\n")
    assert len(list(CHECK["violations"](tmp_path))) == (0 if allowed else 1)
