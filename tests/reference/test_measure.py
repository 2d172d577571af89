"""bench/measure.py covers docs/performance.md, and draws what the benchmarks print."""

import re
import sys
from xml.etree import ElementTree

import measure
import pytest
from conftest import ROOT
from measurements import MEASUREMENTS, cpu


def test_every_section_has_a_measurement():
    sections = re.findall(r"^## (.*)", (ROOT / "docs/performance.md").read_text(), re.MULTILINE)
    assert set(sections) == {each.section for each in MEASUREMENTS.values()}
    commands = " ".join(command for each in MEASUREMENTS.values() for command in each.commands)
    assert [
        f for f in re.findall(r"(?:bench|tests)/\S+", commands) if not (ROOT / f).exists()
    ] == []


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a measurement of one script, and gives its exit status and the chart's texts."""

    def run(name, source, program="python"):
        (tmp_path / "script.py").write_text(f"from common import print_headline\n{source}")
        monkeypatch.setitem(MEASUREMENTS, name, cpu("A section", program + " {data}/script.py"))
        monkeypatch.setenv("WICK_TEST_DATA", str(tmp_path))
        monkeypatch.setenv("PYTHONPATH", str(ROOT / "bench"))
        chart = tmp_path / "speed.svg"
        monkeypatch.setattr(sys, "argv", ["", name, f"--reports={tmp_path}"])
        return measure.main(), set(ElementTree.parse(chart).getroot().itertext())

    return run


def test_the_chart_has_each_reports_fastest_peer(run):
    run("one", "print_headline('<a & $b$>', {'wick': 2, 'slow': 9, 'quick': 3})")
    status, texts = run("two", "print_headline('c', {'wick': 2, 'quicker': 1})")
    assert status == 0
    assert {"<a & $b$>", "1.50 × quick", "c", "0.50 × quicker"} <= texts


def test_a_failure_spares_the_last_report(run):
    run("one", "print_headline('a', {'wick': 1, 'peer': 2})")
    status, texts = run("one", "print_headline('a', {'wick': 1, 'peer': 7}); exit(3)")
    assert status == 1
    assert "2.00 × peer" in texts and "7.00 × peer" not in texts
    assert run("one", "", program="no-such-program") == (1, texts)
