"""A build as on Red Hat 8: against glibc 2.28, by a compiler that defaults to -fno-pie, and from
the pinned sources, since that system has too few of the libraries."""

import re
import shutil

import pytest
from builds import CACHE, CONSUMER, ROOT, build, install_packages, run

TOOLCHAIN = CACHE / "glibc-2.28"
# Where the linker finds what a shared object needs, as it would in a system's own folders.
NEEDS = f"-Wl,-rpath-link,{TOOLCHAIN}/lib"
ATTENTION = "out 1.000 2.340 3.510"


@pytest.fixture(scope="module")
def compilers():
    if not (TOOLCHAIN / "c++").exists():
        if not shutil.which("micromamba"):
            pytest.skip("the toolchain comes from conda-forge, through micromamba")
        packages = "gxx_impl_linux-64=14", "sysroot_linux-64=2.28", "openssl=3"
        run("micromamba", "create", "-y", "-q", "-p", TOOLCHAIN, "-c", "conda-forge", *packages)
        for name, driver in ("cc", "gcc"), ("c++", "g++"):
            real = f'"{TOOLCHAIN}/bin/x86_64-conda-linux-gnu-{driver}"'
            (TOOLCHAIN / name).write_text(f'#!/bin/sh\nexec {real} -fno-pie -no-pie "$@"\n')
            (TOOLCHAIN / name).chmod(0o755)
    return {"CC": TOOLCHAIN / "cc", "CXX": TOOLCHAIN / "c++"}


@pytest.fixture(scope="module")
def prefix(compilers, pinned, tmp_path_factory):
    folder = build("red-hat", *pinned, f"-DOPENSSL_ROOT_DIR={TOOLCHAIN}", env=compilers)
    prefix = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", folder, "--prefix", prefix)
    return prefix


def flags(prefix, module):
    install_packages("pkg-config")
    path = {"PKG_CONFIG_LIBDIR": f"{prefix}/lib/pkgconfig:{TOOLCHAIN}/lib/pkgconfig"}
    return run("pkg-config", "--cflags", "--libs", module, env=path).split()


def test_this_compilers_own_objects_would_not_link(compilers, tmp_path):
    run(compilers["CC"], "-I", ROOT / "include", "-c", ROOT / "examples/attention.c", cwd=tmp_path)
    link = run(compilers["CC"], "-shared", "attention.o", cwd=tmp_path, check=False)
    assert "recompile with -fPIC" in link


def test_the_binary_asks_for_no_later_glibc(prefix, reply):
    versions = re.findall(r"GLIBC_2\.(\d+)", run("objdump", "-p", prefix / "bin/wick"))
    assert max(map(int, versions)) <= 28
    reply.check(prefix / "bin/wick")


@pytest.mark.parametrize(
    ("options", "kind"), [(["-fPIE", "-pie"], "DYN"), ([], "EXEC")], ids=["pie", "no-pie"]
)
def test_a_program_links_both_libraries(compilers, prefix, reply, tmp_path, options, kind):
    sources = CONSUMER / "main.cpp", CONSUMER / "reply.cpp"
    run(compilers["CXX"], "-std=c++20", *options, *sources, *flags(prefix, "wick"), cwd=tmp_path)
    assert re.search(rf"Type:\s+{kind} ", run("readelf", "-h", tmp_path / "a.out"))
    assert run(tmp_path / "a.out", reply.folder, reply.prompt, reply.count) == reply.text


def test_a_shared_object_links_both_libraries(compilers, prefix, reply, tmp_path):
    plugin = tmp_path / "libreply.so"
    options = "-std=c++20", "-fPIC", "-shared", "-Wl,--no-undefined,-z,text", "-o", plugin
    run(compilers["CXX"], *options, CONSUMER / "reply.cpp", *flags(prefix, "wick"))
    run(compilers["CXX"], CONSUMER / "main.cpp", plugin, NEEDS, cwd=tmp_path)
    assert run(tmp_path / "a.out", reply.folder, reply.prompt, reply.count) == reply.text


def test_cmake_finds_the_fetched_libraries_too(compilers, prefix, reply, tmp_path):
    folders = f"-DCMAKE_PREFIX_PATH={prefix}", f"-DOPENSSL_ROOT_DIR={TOOLCHAIN}"
    run(
        "cmake",
        "-GNinja",
        "-S",
        CONSUMER,
        "-B",
        tmp_path,
        *folders,
        env=compilers | {"LDFLAGS": NEEDS},
    )
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "generate", reply.folder, reply.prompt, reply.count) == reply.text


def test_rust_calls_the_c_api(compilers, prefix, tmp_path):
    if not shutil.which("rustc"):
        install_packages("rustc")
    libraries = [flag for flag in flags(prefix, "wick-core") if flag.startswith(("-L", "-l"))]
    linker = f"-Clinker={compilers['CC']}"
    run("rustc", "--edition=2021", linker, ROOT / "examples/attention.rs", *libraries, cwd=tmp_path)
    assert "wick" not in run("readelf", "-d", tmp_path / "attention").replace(str(CACHE), "")
    assert run(tmp_path / "attention").startswith(ATTENTION)
