"""The binary under test."""

import json
import os
import subprocess
from pathlib import Path


class Wick:
    """Runs the binary that WICK_BINARY names."""

    binary = Path(
        os.environ.get("WICK_BINARY", Path(__file__).resolve().parents[2] / "build/dev/bin/wick")
    )
    launcher = ()

    def run(self, *args, env=None, stdin=None, timeout=600):
        return subprocess.run(
            [*self.launcher, self.binary, *map(str, args)],
            input=stdin,
            env={**os.environ, **(env or {})},
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )

    def json(self, *args, **options):
        result = self.run(*args, "--json", **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def error(self, *args, **options):
        """The message of a run that has to fail."""
        result = self.run(*args, **options)
        assert result.returncode == 1, (result.returncode, result.stderr)
        return result.stderr
