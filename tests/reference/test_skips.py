"""The check of skips catches what it is there for."""

import runpy
from pathlib import Path

import pytest

CHECK = runpy.run_path(str(Path(__file__).resolve().parents[2] / "scripts/check_skips.py"))
PYTEST = '<skipped type="pytest.skip" message="{}"/>'
CTEST = '<skipped message="SKIP_REGULAR_EXPRESSION_MATCHED"/><system-out>a.cpp:8: Skipped\n{}\n'


@pytest.mark.parametrize("form", [PYTEST, CTEST + "</system-out>"])
@pytest.mark.parametrize(
    ("reason", "conditions", "allowed"),
    [
        ("it is the reference", [], True),
        ("no NVIDIA GPU", ["no-gpu"], True),
        ("no NVIDIA GPU", ["no-data"], False),
        ("a/b cannot be downloaded: no NVIDIA GPU", ["no-gpu"], False),
        ("", [], False),
    ],
)
def test_reason(tmp_path, form, reason, conditions, allowed):
    report = tmp_path / "report.xml"
    report.write_text(f'<s><testcase name="a">{form.format(reason)}</testcase><testcase/></s>')
    assert len(list(CHECK["unlisted"]([report], conditions))) == (0 if allowed else 1)
