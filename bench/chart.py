"""Draws wick's speed beside its peers', from the headlines in the benchmarks' reports."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

STYLE = {"svg.fonttype": "none", "svg.hashsalt": "wick", "text.parse_math": False, "font.size": 9}
WICK_COLOUR, PEER_COLOUR = "#e8590c", "#495057"


class Headline(NamedTuple):
    work: str
    ratio: float
    peer: str


def read_headlines(reports: Iterable[Path]) -> dict[str, list[Headline]]:
    """By their machine, which a report's first line names. Missing reports are passed over."""
    headlines: dict[str, list[Headline]] = {}
    for report in filter(Path.exists, reports):
        machine, _, text = report.read_text().partition("\n")
        for work, ratio, peer in re.findall(r"^=> (.*): ([\d.]+)x (.*)$", text, re.MULTILINE):
            headlines.setdefault(machine, []).append(Headline(work, float(ratio), peer))
    return headlines


def draw_chart(headlines: dict[str, list[Headline]], path: Path) -> None:
    counts = [len(bars) for bars in headlines.values()]
    with matplotlib.rc_context(STYLE):
        height = 0.3 * sum(counts) + 0.35 * len(counts) + 0.5
        figure = Figure(figsize=(8, height), layout="constrained")
        panels = figure.subplots(len(counts), sharex=True, height_ratios=counts, squeeze=False)
        for panel, (machine, bars) in zip(panels[:, 0], headlines.items(), strict=True):
            works, ratios, _ = zip(*bars, strict=True)
            drawn = panel.barh(works, ratios, height=0.65, color=WICK_COLOUR)
            panel.bar_label(drawn, [f"{bar.ratio:.2f} × {bar.peer}" for bar in bars], padding=4)
            panel.axvline(1, color=PEER_COLOUR, linewidth=1)
            panel.set_title(machine, loc="left", fontweight="bold")
            panel.invert_yaxis()
            panel.spines[:].set_visible(False)
            panel.tick_params(length=0)
        longest = max(bar.ratio for bars in headlines.values() for bar in bars)
        panel.set_xlim(0, 1.45 * max(longest, 1))  # Room for the labels.
        panel.set_xticks([])
        panel.set_xlabel(
            "The line is the fastest peer in the same run. PyTorch is eager unless it says so."
        )
        figure.savefig(path, metadata={"Date": None, "Creator": None})
