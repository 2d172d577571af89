"""Running tools, and building wick in other ways than the dev preset does."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "wick")
DEV = ROOT / "build/dev/bin"
CONSUMER = Path(__file__).with_name("consumer")


def run(*command, env=None, check=True, **options):
    """What the command wrote to both its streams."""
    result = subprocess.run(
        list(map(str, command)),
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        stdout=subprocess.PIPE,
        stderr=options.pop("stderr", subprocess.STDOUT),
        encoding="utf-8",
        errors="replace",
        **options,
    )
    if check and result.returncode != 0:
        pytest.fail(f"{result.args} gave {result.returncode}:\n{result.stdout[-8000:]}", False)
    return result.stdout


def install_packages(*names):
    run("bash", "-c", 'source scripts/setup.sh && install_packages "$@"', "-", *names, cwd=ROOT)


def build(name, *settings, targets=("all",), source=ROOT, env=None):
    """The folder is kept, so a second run builds only what has changed."""
    folder = ROOT / f"build/check-{name}"
    release = "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG"
    run("cmake", "-GNinja", "-S", source, "-B", folder, *release, *settings, env=env)
    run("cmake", "--build", folder, "--target", *targets, "--", "-k0", "--quiet", env=env)
    return folder


def cross_build(toolchain, *settings, targets):
    return build(
        toolchain,
        f"--toolchain={ROOT}/cmake/toolchains/{toolchain}.cmake",
        "-DWICK_BUILD_TESTS=ON",
        "-DWICK_BUILD_PYTHON=OFF",
        "-DWICK_WARNINGS_AS_ERRORS=ON",
        *settings,
        targets=targets,
    )


def run_op_tests(*command):
    """All but the largest cases, which would take an emulator an hour."""
    run_tests(*command, only="-*cuda*:Contract.*:*Sweep.*:Experts.*_q*:*model_layers*")
    run_tests(*command, only="*Sweep.*_dim32_*/cpu:*Sweep.*_dim40_*/cpu:*Sweep.*_dim48_*/cpu")


def run_tests(*command, only="*", env=None):
    """Runs a GoogleTest program on all cores, and sees that some tests passed."""
    shards = os.cpu_count()

    def run_shard(index):
        sharding = {"GTEST_TOTAL_SHARDS": shards, "GTEST_SHARD_INDEX": index}
        return run(*command, f"--gtest_filter={only}", env=(env or {}) | sharding)

    with ThreadPoolExecutor(shards) as pool:
        output = "".join(pool.map(run_shard, range(shards)))
    assert "[       OK ]" in output, output
    print(f"{Path(command[-1]).name}: {output.count('[       OK ]')} passed")
    return output
