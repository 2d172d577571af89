"""The op tests and a generation on other processors, under QEMU."""

import json
import shutil

import pytest
from builds import CACHE, DEV, cross_build, install_packages, run, run_op_tests, run_tests


def arm(processor):
    return "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", processor


@pytest.fixture(scope="module")
def arm_openssl():
    """The flags that name one, since the cross compiler comes without."""
    folder = CACHE / "openssl-aarch64"
    library = folder / "lib/libcrypto.so"
    if not library.exists():
        if not shutil.which("micromamba"):
            pytest.skip("OpenSSL for Arm comes from conda-forge, through micromamba")
        packages = "--platform", "linux-aarch64", "--no-deps", "-c", "conda-forge", "openssl=3"
        run("micromamba", "create", "-y", "-q", "-p", folder, *packages)
    return f"-DOPENSSL_INCLUDE_DIR={folder}/include", f"-DOPENSSL_CRYPTO_LIBRARY={library}"


@pytest.fixture(scope="module")
def arm_programs(pinned, arm_openssl):
    install_packages("g++-aarch64-linux-gnu", "qemu-user")
    targets = "wick_cli", "cpu_test", "ops_test"
    flags = *pinned, *arm_openssl, "-DCURL_ENABLE_SSL=OFF"
    return cross_build("aarch64", *flags, targets=targets) / "bin"


@pytest.fixture(params=["neon", "baseline"])
def machine(request):
    """How to start a program, and where the programs are."""
    if request.param == "neon":
        emulator, programs = arm("cortex-a76"), request.getfixturevalue("arm_programs")
    else:
        install_packages("qemu-user")
        # The first x86-64 processors had nothing beyond SSE3.
        emulator, programs = ("qemu-x86_64", "-cpu", "qemu64"), DEV
    report = json.loads(run(*emulator, programs / "wick", "doctor", "--json"))
    assert report["cpu"]["instruction_set"] == request.param
    return emulator, programs


def test_the_ops_pass(machine):
    emulator, programs = machine
    run_op_tests(*emulator, programs / "ops_test")


def test_the_kernels_pass(machine):
    emulator, programs = machine
    # QEMU answers for the program's pages in its own way.
    run_tests(*emulator, programs / "cpu_test", only="-Allocate.*")


def test_it_generates(machine, reply):
    emulator, programs = machine
    reply.check(*emulator, programs / "wick")


@pytest.mark.parametrize(
    ("processor", "has_dot_products"), [("cortex-a76", True), ("cortex-a53", False)]
)
def test_arms_integer_products_follow_the_processor(arm_programs, processor, has_dot_products):
    output = run_tests(*arm(processor), arm_programs / "cpu_test", only="*IntegerProducts*")
    assert "/neon " in output and ("/neon_dotprod " in output) == has_dot_products
