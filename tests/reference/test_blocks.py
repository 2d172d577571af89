"""wick's block formats against the gguf package's."""

import subprocess

import numpy as np
import pytest
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType
from gguf.quants import dequantize, quantize
from safetensors.numpy import load_file, save_file

# The bits of each format's codes.
BITS = {"q4_0": 4, "q4_1": 4, "q5_0": 5, "q5_1": 5, "q8_0": 8, "iq4_nl": 4, "mxfp4": 4}
BITS |= {f"q{bits}_k": bits for bits in range(2, 7)}
BITS |= {"iq4_xs": 4}
# wick writes no file with these.
ONLY_READ = ["iq3_s", "iq3_xxs", "iq2_s", "iq2_xs", "iq2_xxs", "iq1_m", "iq1_s", "nvfp4"]
# Those that the package can also write.
WRITABLE = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "mxfp4"]


def kind(name):
    return GGMLQuantizationType[name.upper()]


@pytest.fixture
def convert(wick, tmp_path):
    """Bytes become floats, and floats become bytes."""

    def run(name, array):
        paths = [tmp_path / "in.safetensors", tmp_path / "out.safetensors"]
        save_file({name: array}, paths[0])
        program = wick.binary.with_name("convert_blocks")
        result = subprocess.run([program, *paths], capture_output=True, text=True)
        if result.returncode != 0:
            raise ValueError(result.stderr)
        return load_file(paths[1])[name]

    return run


def normal(*shape):
    return np.random.default_rng(0).normal(0, 0.02, shape).astype(np.float32)


def error(name, blocks, values):
    """The root mean square of the errors, as a share of that of the values."""
    values = values.astype(np.float64)
    return np.linalg.norm(dequantize(blocks, kind(name)) - values) / np.linalg.norm(values)


@pytest.mark.parametrize("name", [*BITS, *ONLY_READ])
def test_any_bytes_dequantize_to_the_same_floats(convert, name):
    _, block_bytes = GGML_QUANT_SIZES[kind(name)]
    blocks = np.random.default_rng(0).integers(256, size=(301, 13 * block_bytes), dtype=np.uint8)
    if name == "nvfp4":
        blocks.reshape(-1, block_bytes)[:, :4] &= 0x7F  # Its scales have no sign.
    with np.errstate(all="ignore"):
        expected = dequantize(blocks, kind(name))
    np.testing.assert_array_equal(convert(name, blocks), expected)


@pytest.mark.parametrize("name", WRITABLE)
def test_quantizing_loses_no_more_than_the_package_does(convert, name):
    values = normal(67, 13 * 32)
    theirs = error(name, quantize(values, kind(name)), values)
    assert error(name, convert(name, values), values) <= 1.001 * theirs


@pytest.mark.parametrize("name", BITS)
@pytest.mark.parametrize("scale", [0.1, 1, 1e5])
def test_the_error_is_what_the_bits_allow(convert, name, scale):
    values = normal(64, 512) * scale
    # Even steps over a range of 2r leave r / 2^bits / sqrt(3), and 32 normal values have r < 3.5.
    assert error(name, convert(name, values), values) < 3.5 / 2 ** BITS[name] / 3**0.5


@pytest.mark.parametrize("name", BITS)
def test_awkward_rows_survive(convert, name):
    values = np.zeros((6, 256), np.float32)
    values[1] = 1e-38
    values[2], values[3] = 3, -3
    values[4, 7] = 1024
    values[5, ::2] = -65504
    restored = dequantize(convert(name, values), kind(name))
    np.testing.assert_allclose(restored[:2], 0, atol=1e-20)
    for row in range(2, 6):
        assert np.abs(restored[row] - values[row]).max() <= 0.02 * np.abs(values[row]).max(), row


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e5])
def test_what_no_block_holds_is_refused(convert, value):
    values = normal(4, 256)
    values[3, 200] = value
    with pytest.raises(ValueError, match="q4_k: cannot quantize .* must be finite"):
        convert("q4_k", values)
