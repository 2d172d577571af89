"""Each way to get wick into a project outside the checkout, static and shared."""

import shutil

import pytest
from builds import CONSUMER, ROOT, build, install_packages, run

STRICT = "-DWICK_WARNINGS_AS_ERRORS=ON"


@pytest.fixture(scope="module", params=["OFF", "ON"], ids=["static", "shared"])
def shared(request):
    return request.param


@pytest.fixture(scope="module")
def prefix(shared, tmp_path_factory):
    """An installation that has been moved."""
    folder = tmp_path_factory.mktemp("installed")
    release = build("release", STRICT, f"-DBUILD_SHARED_LIBS={shared}")
    run("cmake", "--install", release, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def check_programs(folder, reply, shared, env=None):
    assert run(folder / "generate", reply.folder, reply.prompt, reply.count, env=env) == reply.text
    assert run(folder / "tensors", env=env).startswith("0.269 0.731 0.047 0.953")
    assert run(folder / "attention", env=env).startswith("out 1.000 2.340 3.510")
    assert ("libwick.so" in run("ldd", folder / "generate", env=env)) == (shared == "ON")
    if shared == "OFF":
        assert "curl" not in run("ldd", folder / "tensors")


def check_server(folder, reply, env=None):
    assert run(folder / "serve", reply.folder, env=env).startswith("http://127.0.0.1:")


def test_the_installed_binary_generates(prefix, reply):
    reply.check(prefix / "bin/wick")


def test_find_package(prefix, shared, reply, tmp_path):
    run("cmake", "-GNinja", "-S", CONSUMER, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    check_programs(tmp_path, reply, shared)
    check_server(tmp_path, reply)


def test_pkg_config(prefix, shared, reply, tmp_path):
    install_packages("pkg-config")
    env = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig", "LD_LIBRARY_PATH": prefix / "lib"}
    for program, compiler, module, sources in [
        ("generate", "c++", "wick", [CONSUMER / "main.cpp", CONSUMER / "reply.cpp"]),
        ("serve", "c++", "wick-server", [CONSUMER / "serve.cpp"]),
        ("tensors", "c++", "wick-core", [ROOT / "examples/tensors.cpp"]),
        ("attention", "cc", "wick-c", [ROOT / "examples/attention.c"]),
    ]:
        flags = run("pkg-config", "--cflags", "--libs", module, env=env).split()
        standard = "-std=c++20" if compiler == "c++" else "-std=c99"
        run(compiler, standard, *sources, *flags, "-o", tmp_path / program)
    check_programs(tmp_path, reply, shared, env)
    check_server(tmp_path, reply, env)


def test_add_subdirectory(shared, reply):
    settings = f"-DWICK_FOLDER={ROOT}", f"-DBUILD_SHARED_LIBS={shared}"
    check_programs(build("subdirectory", *settings, source=CONSUMER), reply, shared)


def test_cpack(reply, tmp_path):
    install_packages("dpkg-dev", "file")
    release = build("release", STRICT, "-DBUILD_SHARED_LIBS=OFF")
    shutil.rmtree(release / "packages", ignore_errors=True)
    run("cpack", cwd=release)
    (deb,), (archive,) = release.glob("packages/*.deb"), release.glob("packages/*.tar.gz")

    run("dpkg-deb", "--extract", deb, tmp_path)
    reply.check(tmp_path / "usr/bin/wick")
    needs = run("dpkg-deb", "--field", deb, "Depends")
    assert "libcurl" in needs and "nvidia" not in needs and "cuda" not in needs
    assert "libavformat" in run("dpkg-deb", "--field", deb, "Recommends")
    assert (tmp_path / "usr/bin/wick").stat().st_size < 15e6

    run("tar", "-xf", archive, "--strip-components=1", "-C", tmp_path)
    reply.check(tmp_path / "bin/wick")
