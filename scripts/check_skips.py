"""Fails if the JUnit reports of a test run hold a skip that tests/skips.txt does not allow."""

import argparse
import re
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from xml.etree import ElementTree

SKIPS = Path(__file__).resolve().parents[1] / "tests/skips.txt"
# GoogleTest gives the place and then the reason, in its own report and in what ctest keeps.
GTEST_REASON = re.compile(r"\.(?:cpp|h):\d+(?:: Skipped)?\n(.*)")


def allowed_reasons(conditions: Collection[str]) -> list[str]:
    lines = SKIPS.read_text(encoding="utf-8").splitlines()
    rules = [line.split(maxsplit=1) for line in lines if line and not line.startswith("#")]
    return [pattern for when, pattern in rules if when == "always" or when in conditions]


def skips(report: Path) -> Iterator[tuple[str, str]]:
    """Each skipped test's name, and the reason."""
    for case in ElementTree.parse(report).iter("testcase"):
        skipped = case.find("skipped")
        if skipped is None or skipped.get("type") == "pytest.xfail":
            continue
        message = skipped.get("message", "")
        printed = GTEST_REASON.search(f"{message}\n{case.findtext('system-out', '')}")
        yield case.get("name", ""), printed[1] if printed else message


def unlisted(reports: Collection[Path], conditions: Collection[str]) -> Iterator[str]:
    patterns = allowed_reasons(conditions)
    for report in reports:
        for name, reason in skips(report):
            if not any(re.fullmatch(pattern, reason) for pattern in patterns):
                yield f"{name} was skipped for a reason that tests/skips.txt lacks: {reason}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path)
    parser.add_argument("--when", action="append", default=[], help="a condition that holds")
    arguments = parser.parse_args()
    sys.exit("\n".join(unlisted(arguments.reports, arguments.when)) or None)
