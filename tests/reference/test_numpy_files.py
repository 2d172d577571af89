"""NumPy's files in wick, and wick's in NumPy."""

import re
import zipfile

import numpy as np
import pytest
import wick

SHAPES = [(), (0,), (5,), (2, 0, 3), (3, 4), (2, 3, 1, 4), (1, 2) * 4]
NATIVE = ["f2", "f4", "f8", "i4", "i8", "u1", "b1"]
WIDENED = {"i1": "i4", "i2": "i4", "u2": "i4", "u4": "i8", "u8": "i8"}


def arrays(code):
    """Of random bits, so with NaNs, subnormals and numbers of every size."""
    random = np.random.default_rng(0)
    for shape in SHAPES:
        bits = random.bytes(int(np.prod(shape)) * int(code[1]))
        array = np.frombuffer(bits, code).reshape(shape).copy()
        if code in ("b1", "u8"):
            array.view(f"u{code[1]}")[...] >>= 7
        yield array


def assert_same(actual, expected):
    actual = np.from_dlpack(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def named_arrays():
    return {f"é/{code} {a.shape}.npy": a for code in NATIVE for a in arrays(code)}


@pytest.mark.parametrize("code", [*NATIVE, *WIDENED])
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("order", "CF")
def test_npy_is_read(tmp_path, code, byte_order, order):
    for i, array in enumerate(arrays(code)):
        with open(tmp_path / f"{i}.npy", "wb") as file:
            stored = array.astype(byte_order + code, order=order)
            np.lib.format.write_array(file, stored, version=(1 + i % 3, 0))
        assert_same(wick.load_npy(file.name), array.astype(WIDENED.get(code, code)))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64_limit", [zipfile.ZIP64_LIMIT, 0])
def test_npz_is_read(tmp_path, monkeypatch, save, zip64_limit):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", zip64_limit)
    expected = named_arrays() | {"zeros": np.zeros(1 << 20)}
    save(tmp_path / "a.npz", **expected)
    with zipfile.ZipFile(tmp_path / "a.npz", "a") as archive:
        archive.comment = b"a comment"
    loaded = wick.load_npz(tmp_path / "a.npz")
    assert loaded.keys() == expected.keys()
    for name, array in expected.items():
        assert_same(loaded[name], array)


@pytest.mark.parametrize("code", NATIVE)
def test_npy_is_written(tmp_path, code):
    for array in arrays(code):
        wick.save_npy(tmp_path / "a.npy", wick.from_dlpack(array.T))
        assert_same(np.load(tmp_path / "a.npy"), array.T)


@pytest.mark.parametrize("compress", [False, True])
def test_npz_is_written(tmp_path, compress):
    noise = np.random.default_rng(0).random(100_000)
    expected = named_arrays() | {"": noise[::2], "zeros": np.zeros(100_000)}
    tensors = {name: wick.from_dlpack(array) for name, array in expected.items()}
    tensors["zeros"].requires_grad_()
    wick.save_npz(tmp_path / "a.npz", tensors, compress=compress)
    assert ((tmp_path / "a.npz").stat().st_size < noise.nbytes) == compress
    with np.load(tmp_path / "a.npz") as by_numpy:
        for loaded in (by_numpy, wick.load_npz(tmp_path / "a.npz")):
            assert set(loaded) == set(expected)
            for name, array in expected.items():
                assert_same(loaded[name], array)


def test_empty_npz(tmp_path):
    np.savez(tmp_path / "numpy.npz")
    assert wick.load_npz(tmp_path / "numpy.npz") == {}
    wick.save_npz(tmp_path / "wick.npz", {})
    with np.load(tmp_path / "wick.npz") as loaded:
        assert loaded.files == []


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(1, "c8"), "dtype complex64"),
        (np.zeros(1, "M8[ns]"), "dtype datetime64"),
        (np.array(["abc"]), "dtype str"),
        (np.array([{}]), "dtype object"),
        (np.zeros(1, [("名", "f4")]), "structured array"),
        (np.array([2**63], "u8"), "9223372036854775808 does not fit in i64"),
        (np.zeros((1,) * 9), "limit of 8 dimensions"),
    ],
)
@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_what_wick_cannot_hold_is_refused_by_name(tmp_path, array, cause):
    np.savez(tmp_path / "a.npz", good=np.zeros(1), bad=array)
    with pytest.raises(wick.Error, match=f'a.npz: array "bad": .*{re.escape(cause)}'):
        wick.load_npz(tmp_path / "a.npz")


def test_other_compression_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.npy", "")
    with pytest.raises(wick.Error, match="compression method is 12"):
        wick.load_npz(tmp_path / "a.npz")
