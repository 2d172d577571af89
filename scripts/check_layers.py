"""Checks that each source folder includes only those that it may."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include those of earlier rows. The folders of one row do not know each other.
LAYERS = [
    ["core"],
    ["cpu", "cuda"],
    ["runtime"],
    ["ops"],
    ["formats"],
    ["nn"],
    ["training"],
    ["capi"],
    ["io"],
    ["text"],
    ["models"],
    ["engine"],
    ["server"],
    ["cli"],
]
LEVELS = {folder: level for level, row in enumerate(LAYERS) for folder in row}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
STANDARD_HEADER = re.compile(r"[a-z_]+|stdint\.h")
SUFFIXES = {".c", ".cpp", ".cuh", ".h"}


def objection(path: Path, header: str) -> str | None:
    """Why the file at `path`, from the project's root, may not include `header`."""
    if ".." in header.split("/"):
        return "name headers from src/ or include/"
    target = header.split("/")[0]
    if path.parts[0] == "include":
        allowed = target == "wick" or STANDARD_HEADER.fullmatch(header)
        return None if allowed else "public headers include only public and standard ones"
    folder = path.parts[1]
    if folder not in LEVELS:
        return f"{folder}/ has no place in LAYERS"
    if target != folder and LEVELS.get(target, -1) >= LEVELS[folder]:
        return f"{folder}/ may not depend on {target}/"
    return None


def violations(root: Path) -> Iterator[str]:
    for file in sorted([*root.glob("include/**/*"), *root.glob("src/**/*")]):
        if file.suffix not in SUFFIXES:
            continue
        path = file.relative_to(root)
        for number, line in enumerate(file.read_text(encoding="utf-8").split("\n"), start=1):
            if (include := INCLUDE.match(line)) and (reason := objection(path, include[1])):
                yield f"{path}:{number}: includes {include[1]}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(__file__).resolve().parents[1])) or None)
