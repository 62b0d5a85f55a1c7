"""The HTML report of `zoo compress`."""

import math
from typing import Any

from .page import render

_WIDTH, _HEIGHT = 620, 280


def compression_report(summary: dict[str, Any]) -> str:
    tried = summary["tried"]
    slowest = 1.1 * max(row["milliseconds"] for row in tried)
    accuracies = [100 * row["accuracy"] for row in tried]
    step = math.ceil((max(accuracies) - min(accuracies) + 1) / 5)
    low, high = math.floor(min(accuracies) / step - 0.1) * step, math.ceil(max(accuracies) / step + 0.1) * step

    def x(milliseconds: float) -> float:
        return round(_WIDTH * milliseconds / slowest, 1)

    def y(points: float) -> float:
        return round(_HEIGHT * (high - points) / (high - low), 1)

    return render(
        "compression.html",
        summary,
        points=[(x(row["milliseconds"]), y(100 * row["accuracy"]), row) for row in tried],
        x_ticks=[(x(slowest * part / 5), f"{slowest * part / 5:.2g}") for part in range(6)],
        y_ticks=[(y(points), f"{points}%") for points in range(max(0, low), min(100, high) + 1, step)],
        target_x=x(tried[0]["milliseconds"] / summary["target"]),
        width=_WIDTH,
        height=_HEIGHT,
    )
