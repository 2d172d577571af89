"""Completion in real shells, by pressing Tab on a pseudo-terminal."""

import os
import pty
import subprocess

import pytest
from builds import DEV, install_packages
from test_cli import read_until

SHELLS = {
    "bash": (["bash", "--norc"], 'eval "$(wick completion bash)"'),
    "fish": (["fish", "--no-config"], "wick completion fish | source"),
    "zsh": (["zsh", "-f"], 'autoload compinit; compinit -Du; eval "$(wick completion zsh)"'),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_models_flags_and_files(shell, tmp_path):
    install_packages(shell)
    (tmp_path / "models--acme--tiny").mkdir()
    (tmp_path / "story.txt").touch()
    # It completes as wick does, and shows any other command line.
    (tmp_path / "wick").write_text(
        f'#!/bin/sh\ncase $1 in complet*) exec "{DEV}/wick" "$@";; *) echo "ran: $*;";; esac\n'
    )
    (tmp_path / "wick").chmod(0o755)
    env = {"HOME": tmp_path, "HF_HUB_CACHE": tmp_path, "TERM": "xterm"}
    env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    command, set_up = SHELLS[shell]
    terminal, line = pty.openpty()
    streams = {"stdin": line, "stdout": line, "stderr": line}
    with subprocess.Popen(["setsid", "-c", *command], cwd=tmp_path, env=env, **streams) as process:
        try:
            os.write(terminal, f"{set_up}; wick ready\r".encode())
            read_until(terminal, b"ran: ready;")
            os.write(terminal, b"wick gen\tac\t--prompt-f\tsto\t\r")
            shown = read_until(terminal, b"ran: .*;")
        finally:
            process.kill()
            os.close(terminal)
            os.close(line)
    assert "ran: generate acme/tiny --prompt-file story.txt;" in shown
