"""The HTML report of `zoo compress`."""

from typing import Any

from zoo.reports import accuracy_axis, render

_WIDTH, _HEIGHT = 620, 280


def compression_report(summary: dict[str, Any]) -> str:
    tried = summary["tried"]
    slowest = 1.1 * max(row["milliseconds"] for row in tried)
    y, y_ticks = accuracy_axis([row["accuracy"] for row in tried], _HEIGHT)

    def x(milliseconds: float) -> float:
        return round(_WIDTH * milliseconds / slowest, 1)

    return render(
        "compression.html",
        summary,
        points=[(x(row["milliseconds"]), y(row["accuracy"]), row) for row in tried],
        x_ticks=[(x(slowest * part / 5), f"{slowest * part / 5:.2g}") for part in range(6)],
        y_ticks=y_ticks,
        target_x=x(tried[0]["milliseconds"] / summary["target"]),
        width=_WIDTH,
        height=_HEIGHT,
    )
