"""What other compilers would ask of the source. MSVC itself is not run."""

import json
import os
import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
from builds import DEV, ROOT, run, run_tests

# What MSVC's library has and libc++ 19 lacks, and what an old Boost has to be told of libc++.
PRELUDE = """
#include <charconv>
namespace std {
from_chars_result from_chars(const char*, const char*, float&);
from_chars_result from_chars(const char*, const char*, double&);
}
#define BOOST_ASIO_HAS_STD_INVOKE_RESULT 1
"""


@pytest.fixture(scope="module")
def libcxx_headers(tmp_path_factory):
    """Unpacked, since installing them would remove any other version."""
    folder = tmp_path_factory.mktemp("libc++")
    run("apt-get", "download", "libc++-19-dev", "libc++abi-19-dev", cwd=folder)
    for package in folder.glob("*.deb"):
        run("dpkg-deb", "--extract", package, folder)
    return folder / "usr/lib/llvm-19/include/c++/v1"


@pytest.mark.parametrize("unity", ["ON", "OFF"], ids=["by_folder", "by_file"])
def test_another_standard_library_takes_the_source(unity, libcxx_headers, tmp_path):
    """As in MSVC's, the iterators of arrays and views are no pointers there."""
    folder = ROOT / "build/check-libc++"
    settings = f"-DWICK_UNITY_BUILD={unity}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
    run("cmake", "-GNinja", "-S", ROOT, "-B", folder, "-DCMAKE_CXX_COMPILER=clang++-19", *settings)
    (tmp_path / "prelude.h").write_text(PRELUDE)
    library = "-nostdinc++", "-isystem", libcxx_headers, "-include", tmp_path / "prelude.h"
    strict = "-fsyntax-only", "-pedantic-errors", "-Werror", *library
    wrapped = [f"-D_LIBCPP_ABI_USE_WRAP_ITER_IN_STD_{type}" for type in ("ARRAY", "STRING_VIEW")]

    def complaints(unit):
        return run(*shlex.split(unit["command"]), *strict, *wrapped, cwd=folder, check=False)

    units = json.loads((folder / "compile_commands.json").read_text())
    sources = [unit for unit in units if "wick_kernels" not in unit["command"]]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = "".join(pool.map(complaints, sources))
    assert sources and not found, found


def test_the_quantized_kernels_work_without_vector_extensions(tmp_path):
    """They are compiled anew, and linked ahead of the library that has the usual ones.
    Optimizing their unrolled loops would take GCC many minutes."""
    units = json.loads((DEV.parent / "compile_commands.json").read_text())
    objects = []
    for unit in units:
        if "/quantized/isa/" in unit["file"] or "cpu_quantized" in unit["file"]:
            objects.append(tmp_path / f"{len(objects)}.o")
            plain = "-DWICK_PLAIN_VECTORS", "-O0", "-o", objects[-1]
            run(*shlex.split(re.sub(r" -o \S+", "", unit["command"])), *plain, cwd=DEV.parent)
    assert len(objects) > 2

    for program, only in ("cpu_test", "*IntegerProducts*"), ("ops_test", "*uantized*-*cuda*"):
        link = run("ninja", "-t", "commands", "-s", f"bin/{program}", cwd=DEV.parent).strip(": &\n")
        link = link.replace(f"-o bin/{program}", shlex.join(map(str, objects)))
        run(*shlex.split(link), "-o", tmp_path / program, cwd=DEV.parent)
        run_tests(tmp_path / program, only=only)
