"""The Python package, installed with pip into fresh environments outside the checkout."""

import json
import sys

import pytest
from builds import ROOT, run

PROGRAM = """
import sys
from importlib import metadata, resources
import wick

assert wick.__version__ == metadata.version("wick-ml")
assert all((resources.files("wick") / name).is_file() for name in ("_core.pyi", "py.typed"))
model, prompt, count = sys.argv[1:]
generator = wick.Generator(model, device="cpu")
print(generator.generate(prompt, max_tokens=int(count), temperature=0).tokens)
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--wheel-dir",
        folder,
        ROOT,
        env={"CMAKE_ARGS": "-DWICK_WARNINGS_AS_ERRORS=ON"},
    )
    return next(folder.glob("wick_ml-*.whl"))


def install(requirement, folder):
    run(sys.executable, "-m", "venv", folder)
    run(
        folder / "bin/pip", "install", requirement, env={"CCACHE_BASEDIR": folder, "TMPDIR": folder}
    )
    return folder / "bin"


def check(programs, reply):
    reply.check(programs / "wick")
    tokens = run(programs / "python", "-Ic", PROGRAM, reply.folder, reply.prompt, reply.count)
    assert json.loads(tokens) == reply.tokens


@pytest.mark.parametrize("major", ["12", "13"])
def test_a_wheel_brings_all_but_the_driver(wheel, major, reply, tmp_path):
    programs = install(f"{wheel}[cuda{major}]", tmp_path / "venv")
    check(programs, reply)
    # The environment is not active. The driver is a fake, for that version of CUDA.
    (tmp_path / "libcuda.so.1").symlink_to(ROOT / "build/dev/bin/fakes/driver.so")
    env = {"WICK_CUDA_LIBRARY_PATH": tmp_path, "FAKE_DRIVER_VERSION": f"{major}000"}
    cuda = json.loads(run(programs / "wick", "doctor", "--json", env=env))["cuda"]
    assert cuda["available"]
    for library in cuda["libraries"][1:]:
        assert library["path"].startswith(str(tmp_path / "venv")), library


def test_the_last_commit_installs_from_its_git_url(reply, tmp_path):
    check(install(f"git+file://{ROOT}", tmp_path / "venv"), reply)
