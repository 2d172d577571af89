"""Writes GGUF files in any block type, also in those that wick cannot quantize to."""

from pathlib import Path

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, GGUFReader, GGUFWriter, Keys
from gguf.quants import dequantize
from numpy.typing import NDArray

DRAWN_WEIGHTS = 1 << 24
KEPT_SHARE = 1 / 256
# The largest weight in a block of a trained model is about this.
TYPICAL_PEAK = 0.05


def plausible_blocks(kind: GGMLQuantizationType, random: np.random.Generator) -> NDArray[np.uint8]:
    """Any bytes make a block. These are the ones whose scales keep the activations finite."""
    size, block_bytes = GGML_QUANT_SIZES[kind]
    blocks = random.integers(256, size=(DRAWN_WEIGHTS // size, block_bytes), dtype=np.uint8)
    with np.errstate(all="ignore"):
        distances = np.abs(np.log(np.abs(dequantize(blocks, kind)).max(axis=1) / TYPICAL_PEAK))
    return blocks[np.argsort(distances)[: int(len(blocks) * KEPT_SHARE)]]


def write_random_blocks(template: Path, name: str, path: Path) -> None:
    """Copies `template`, with random blocks of the type `name` in every matrix."""
    kind = GGMLQuantizationType[name.upper()]
    random = np.random.default_rng(0)
    blocks = plausible_blocks(kind, random)

    reader = GGUFReader(template)
    writer = GGUFWriter(path, reader.fields[Keys.General.ARCHITECTURE].contents())
    for key, field in reader.fields.items():
        if key != Keys.General.ARCHITECTURE and not key.startswith("GGUF."):
            writer.add_key_value(key, field.contents(), *field.types)
    for tensor in reader.tensors:
        if tensor.tensor_type == GGMLQuantizationType.F32:
            writer.add_tensor(tensor.name, tensor.data)
        else:
            chosen = random.choice(blocks, tensor.n_elements // GGML_QUANT_SIZES[kind][0])
            rows = chosen.reshape(*tensor.data.shape[:-1], -1)
            writer.add_tensor(tensor.name, rows, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
