"""What the commands share in printing their results."""

from collections.abc import Sequence
from typing import Any

Result = tuple[Any, str]
"""As data for `--json`, and as text."""


def table(rows: Sequence[Sequence[Any]]) -> str:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, map(str, row), widths)).rstrip() for row in rows)
