"""Checks that each source folder includes only those that it may."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include those of earlier rows. The folders of one row do not know each other.
LAYERS = [
    ["core"],
    ["backends/cpu", "backends/cuda"],
    ["runtime"],
    ["ops"],
    ["formats", "capi"],
    ["io", "nn"],
    ["text", "optim"],
    ["engine"],
    ["models"],
    ["chat"],
    ["tasks"],
    ["server"],
    ["cli"],
]
LEVELS = {folder: level for level, row in enumerate(LAYERS) for folder in row}
# Beside runtime/, only these may name a backend. All else asks Backend.
BACKEND_REPORTERS = {"src/cli/doctor.cpp", "src/cli/precompile.cpp"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
STANDARD_HEADER = re.compile(r"[a-z_]+|stdint\.h")
TOPS = ["include", "src", "python/src"]
SUFFIXES = {".c", ".cpp", ".cuh", ".h"}


def layer_of(path: str) -> str | None:
    """The layer that a path within src/ lies in."""
    return next((folder for folder in LEVELS if path.startswith(f"{folder}/")), None)


def objection(path: Path, header: str) -> str | None:
    """Why the file at `path`, from the project's root, may not include `header`."""
    if ".." in header.split("/"):
        return "name headers from src/ or include/"
    is_public = header.startswith("wick/") or STANDARD_HEADER.fullmatch(header)
    if path.parts[0] == "include":
        return None if is_public else "public headers include only public and standard ones"
    folder, target = layer_of("/".join(path.parts[1:])), layer_of(header)
    may_name_backends = folder in (target, "runtime") or path.as_posix() in BACKEND_REPORTERS
    if header.startswith("backends/") and not may_name_backends:
        return "only runtime/ knows the backends; ask core/backend.h or runtime/devices.h"
    if path.parts[0] == "python":
        return None
    if folder is None:
        return f"{path.parent}/ has no place in LAYERS"
    if target is None or target == folder:
        return None
    if folder == "models":
        return "a model is an ordinary program, and sees only wick/ and its neighbours"
    return None if LEVELS[target] < LEVELS[folder] else f"{folder}/ may not depend on {target}/"


def violations(root: Path) -> Iterator[str]:
    for file in sorted(file for top in TOPS for file in root.glob(f"{top}/**/*")):
        if file.suffix not in SUFFIXES:
            continue
        path = file.relative_to(root)
        for number, line in enumerate(file.read_text(encoding="utf-8").split("\n"), start=1):
            if (include := INCLUDE.match(line)) and (reason := objection(path, include[1])):
                yield f"{path}:{number}: includes {include[1]}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(__file__).resolve().parents[1])) or None)
