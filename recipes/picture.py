"""The README's plot, from the rows of `recipes.front`."""

import itertools
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from zoo.files import sha256

# The title of each set, and the exported file that its score belongs to.
_SETS = {
    "imagenet": ("ImageNet sample", "whole"),
    "flowers": ("Flowers, linear head", "features"),
    "caltech": ("Caltech-101, linear head", "features"),
}
_COSTS = {"milliseconds": "milliseconds, one Zen 4 thread", "megabytes": "float32 file, MB"}


def draw_front(figures: Path) -> None:
    """Write an SVG file beside the JSON file `figures`, with that file's checksum in it."""
    rows = json.loads(figures.read_text("utf-8"))
    figure = Figure((11, 7.2), layout="constrained")
    grid = figure.subplots(len(_COSTS), len(_SETS)).ravel()
    for axes, (cost, key) in zip(grid, itertools.product(_COSTS, _SETS), strict=True):
        title, kind = _SETS[key]
        for name, members in itertools.groupby(rows, lambda row: row["name"]):
            points = [(row[kind][cost], row[key], row["side"]) for row in members]
            marker = "s" if "flgc" in name else "^" if name[0].isdigit() else "o"
            axes.plot(*list(zip(*points, strict=True))[:2], marker=marker, label=name)
            for x, y, side in points * (len(points) > 1):
                axes.annotate(str(side), (x, y), (5, -9), textcoords="offset points", fontsize=7)
        axes.set(title=title, xlabel=_COSTS[cost], ylabel="top-1, %", xlim=(0, 1.12 * axes.get_xlim()[1]))
        axes.grid(alpha=0.3)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "zoo"}):
        figure.savefig(figures.with_suffix(".svg"), metadata={"Date": None, "Source": sha256(figures)})
