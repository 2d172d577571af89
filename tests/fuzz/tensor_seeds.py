"""Seeds in NumPy's and PyTorch's formats, made without either."""

import argparse
import collections
import io
import math
import pickle
import struct
import sys
import types
import zipfile
from unittest import mock


def npy_file(descr, shape, fortran_order=False, version=1):
    header = repr({"descr": descr, "fortran_order": fortran_order, "shape": shape}).encode()
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    elements = b"\1" * math.prod(shape) * int(descr[2:])
    return b"\x93NUMPY" + bytes([version, 0]) + length + header + elements


def npy_seeds():
    shapes = [(2, 3), (), (0, 2), (4,), (1, 2, 2)]
    codes = ["b1", "f2", "f4", "f8", *(kind + size for kind in "iu" for size in "1248")]
    for i, code in enumerate(codes):
        yield npy_file("<>"[i % 2] + code, shapes[i % 5], i % 4 == 0, 1 + i % 3)


def archives(members):
    """Stored and deflated, each with and without zip64."""
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        for limit in (zipfile.ZIP64_LIMIT, 0):
            file = io.BytesIO()
            with mock.patch("zipfile.ZIP64_LIMIT", limit), zipfile.ZipFile(file, "w") as archive:
                for name, content in members.items():
                    entry = zipfile.ZipInfo(name)
                    entry.compress_type = method
                    with archive.open(entry, "w", force_zip64=limit == 0) as member:
                        member.write(content)
            yield file.getvalue()


def npz_seeds():
    a, b, *_ = npy_seeds()
    for members in [{"a.npy": a}, {"a.npy": a, "é/": b"", "é/b": b}, {}]:
        yield from archives(members)


def stand_in(module, name):
    """Something that is pickled as this global."""
    namespace = vars(sys.modules.setdefault(module, types.ModuleType(module)))
    return namespace.setdefault(name, type(name, (), {"__module__": module}))


class Call:
    def __init__(self, module, name, *arguments):
        self.reduced = stand_in(module, name), arguments

    def __reduce__(self):
        return self.reduced


class Storage:
    def __init__(self, kind, key, count, *view):
        self.id = ("storage", stand_in("torch", kind), key, "cpu", count, *view)


class Pickler(pickle.Pickler):
    def persistent_id(self, value):
        return value.id if isinstance(value, Storage) else None


def pickled(value, protocol):
    file = io.BytesIO()
    Pickler(file, protocol).dump(value)
    return file.getvalue()


def state_dicts():
    """Storage "0" has 24 bytes."""
    rebuild = "torch._utils", "_rebuild_tensor_v2"

    def arguments(kind, count, *view):
        return Storage(kind, "0", count, *view), 1, (2, 1), (1, 3), False, {}

    tensor = Call(*rebuild, *arguments("FloatStorage", 6))
    yield collections.OrderedDict(a=tensor, b=[tensor, 1.5, None, {2**40: tensor}], c={1, b"x"})
    yield Call("torch._utils", "_rebuild_parameter", tensor, True, {})
    yield argparse.Namespace(a=Call(*rebuild, *arguments("ShortStorage", 12, ("1", 2, 5))))
    yield Call("collections", "OrderedDict", [["a", Call(*rebuild, *arguments("BoolStorage", 24))]])
    dtype = stand_in("torch", "uint64")
    yield Call("torch._utils", "_rebuild_tensor_v3", *arguments("ByteStorage", 24), dtype, {})
    classes = stand_in(*rebuild), stand_in("torch", "Tensor")
    yield Call("torch._tensor", "_rebuild_from_type_v2", *classes, arguments("LongStorage", 3), {})


def pytorch_seeds():
    elements = b"\1" * 24
    for i, (state, count) in enumerate(zip(state_dicts(), [6, 6, 12, 24, 24, 3], strict=True)):
        for protocol in (2, 5):
            parts = [0x1950A86A20F9469CFC6C, 1001, {}, state, ["0"]]
            pickles = b"".join(pickled(part, protocol) for part in parts)
            yield pickles + struct.pack("<q", count) + elements
        members = {"data.pkl": pickled(state, 2 + i % 4), "data/0": elements, "byteorder": b"big"}
        yield from archives({f"a/{name}": content for name, content in members.items()})
