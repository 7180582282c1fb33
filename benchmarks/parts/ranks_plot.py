"""Draws bytes against ranks: a row of panels for each workload, and a column for each quantity."""

import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

# Colour, marker and line. Curves often coincide, so the markers are hollow and differ in shape.
STYLES = {
    "padded": ("#d55e00", "s", "-"),
    "bucketed": ("#0072b2", "o", "-"),
    "bucketed, F": ("#56b4e9", "x", "--"),
    "planned": ("#009e73", "+", ":"),
    "direct": ("#cc79a7", "^", "-"),
    "all_gather": ("#555555", "D", "-"),
}
# Text stays text, which keeps the file small, and a fixed salt gives equal files for equal data.
SETTINGS = {
    "svg.fonttype": "none",
    "svg.hashsalt": "shardroute",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
}

Curves = Mapping[str, Sequence[int]]


def _size_label(size: float, _position: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:g} {unit}"
    return f"{size:g} B"


def draw(path: Path, ranks: Sequence[int], panels: Mapping[tuple[str, str], Curves]) -> None:
    rows = len({workload for workload, _ in panels})
    with matplotlib.rc_context(SETTINGS):
        figure = Figure(figsize=(8.5, 2.8 * rows), layout="constrained")
        grid = figure.subplots(rows, len(panels) // rows, sharey="row", squeeze=False)
        for axes, ((workload, quantity), curves) in zip(grid.flat, panels.items(), strict=True):
            for label, sizes in curves.items():
                colour, marker, line = STYLES[label.partition(" =")[0]]
                axes.plot(ranks, sizes, marker + line, color=colour, fillstyle="none", label=label)
            axes.set(title=f"{workload}: {quantity}, most of any rank", xlabel="ranks")
            axes.set_xscale("log", base=2)
            axes.set_yscale("log", nonpositive="mask")
            axes.set_xticks(ranks, [str(count) for count in ranks])
            axes.yaxis.set_major_formatter(_size_label)
            axes.minorticks_off()
            axes.grid(color="#e4e4e4")
        for axes in grid[:, -1]:
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    # Indentation, and digits beyond a hundredth of a point, only make the file larger.
    path.write_text(re.sub(r"(?m)^ +| +$|(?<=\.\d\d)\d+", "", svg.getvalue()), encoding="utf-8")
