"""The HTML report of `zoo split`."""

import math
from typing import Any

from zoo.reports import accuracy_axis, render

_WIDTH, _HEIGHT = 620, 280


def verdict(summary: dict[str, Any]) -> str:
    """Whether splitting pays, in bytes and in time."""
    rival, speeds = summary["rival"], ", ".join(f"{megabits:g}" for megabits in summary["fastest_at"])
    accurate = "as accurate" if rival["accuracy"] >= summary["accuracy"] else "the most accurate tried"
    photo = f"{rival['bytes']:,.0f} bytes of {rival['format']}, which is {accurate}"
    size = f"Splitting sends {rival['bytes'] / summary['bytes']:.1f}x less than {photo}."
    time = f"It is the fastest way at {speeds} Mbit/s."
    if not summary["saves_bytes"]:
        size = f"Splitting does not pay in bytes: send {photo}."
    if not speeds:
        time = "It does not pay in time: at each link speed, the device or the server alone is faster."
    missed = "" if summary["budget_met"] else "No setting is within the budget, and this is the closest. "
    return f"{missed}{size} {time}"


def split_report(summary: dict[str, Any]) -> str:
    rows = [summary, *summary["rivals"]]
    sizes = [math.log2(row["bytes"]) for row in rows]
    low, high = math.floor(min(sizes) - 0.2), math.ceil(max(sizes) + 0.2)
    y, y_ticks = accuracy_axis([summary["original_accuracy"], *(row["accuracy"] for row in rows)], _HEIGHT)

    def x(power: float) -> float:
        return round(_WIDTH * (power - low) / (high - low), 1)

    ours, *points = ((x(size), y(row["accuracy"]), row) for size, row in zip(sizes, rows, strict=True))
    return render(
        "split.html",
        summary,
        verdict=verdict(summary),
        ours=ours,
        points=points,
        original_y=y(summary["original_accuracy"]),
        x_ticks=[(x(power), f"{2**power:,}") for power in range(low, high + 1)],
        y_ticks=y_ticks,
        width=_WIDTH,
        height=_HEIGHT,
    )
