"""The set-up script on a system with dnf, whose package tools are stand-ins that keep a log."""

import shutil
import subprocess
from pathlib import Path

import pytest

SETUP = Path(__file__).parents[2] / "scripts/setup.sh"
TOOLS = {
    "dnf": 'echo "$*" >>"$LOG"; exit "${DNF_STATUS:-0}"',
    "rpm": 'for name; do :; done; case " $INSTALLED " in *" $name "*) ;; *) exit 1 ;; esac',
    "sudo": 'exec "$@"',
    "c++": 'echo "$GCC_VERSION"',
    "cmake": "echo cmake version 3.26.5",
    "ninja": "",
}


@pytest.fixture
def red_hat(tmp_path):
    for name, script in TOOLS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    for name in "awk", "sort", "tr", "true":
        (tmp_path / name).symlink_to(shutil.which(name))

    def run(commands, **env):
        log = tmp_path / "log"
        log.write_text("")
        env = {"PATH": tmp_path, "HOME": tmp_path, "LOG": log, "GCC_VERSION": "14"} | env
        command = [shutil.which("bash"), "-euc", f'source "$0"; {commands}', SETUP]
        result = subprocess.run(command, env=env, capture_output=True, text=True)
        asked = [word for word in log.read_text().split() if not word.startswith("-")]
        return result, asked

    return run


def test_what_is_missing_is_installed_by_red_hats_names(red_hat):
    result, asked = red_hat("install_build_tools", INSTALLED="ca-certificates cmake git")
    assert result.returncode == 0, result.stderr
    assert asked == [
        *("install", "gcc-c++", "ninja-build", "libavformat-free-devel", "boost-devel"),
        *("cli11-devel", "libedit-devel", "fmt-devel", "highway-devel", "pcre2-devel"),
        *("libswresample-free-devel", "utf8proc-devel", "json-devel", "zlib-devel"),
        *("libcurl-devel", "openssl-devel"),
    ]


def test_dnf_is_left_alone_when_nothing_is_missing(red_hat):
    result, asked = red_hat("install_packages g++ zlib1g-dev", INSTALLED="gcc-c++ zlib-devel")
    assert (result.returncode, asked) == (0, [])


def test_a_failure_of_dnfs_leaves_the_libraries_to_cmake(red_hat):
    result, _ = red_hat("install_packages libhwy-dev", DNF_STATUS="1")
    assert result.returncode == 0 and "going on without them" in result.stderr


def test_an_old_compiler_gives_way_to_a_toolset(red_hat):
    result, asked = red_hat("need() { :; }; ensure_compiler; echo $CXX", GCC_VERSION="8")
    assert asked == ["install", "gcc-toolset-13-gcc-c++"]
    assert result.stdout == "/opt/rh/gcc-toolset-13/root/usr/bin/g++\n"
