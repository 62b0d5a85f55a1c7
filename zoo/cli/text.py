"""What the commands share in printing their results."""

from collections.abc import Sequence
from typing import Any

Result = tuple[Any, str]
"""As data for `--json`, and as text."""


def printable(text: object) -> str:
    """One line, in which no file name or label can act as a terminal command."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def table(rows: Sequence[Sequence[Any]]) -> str:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
