"""Progress bars."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], what: str, total: int | None = None) -> Iterable[T]:
    """Show a bar on standard error while `items` are used, if that is a terminal."""
    return tqdm(items, desc=what, total=total, leave=False, disable=None, unit="")
