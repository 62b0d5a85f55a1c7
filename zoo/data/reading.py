"""Reading many photos, so that a broken one costs nothing but itself."""

import os
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from zoo.errors import SkippedPhoto, ZooError
from zoo.progress import progress

from .images import Size, read_image

_DECODED_AHEAD, _MOST_NAMED = 64, 10


def read_each(paths: Sequence[Path], size: Size, skip: bool, need_one: bool = True) -> Iterator[tuple[int, np.ndarray]]:
    """The number and the pixels of each photo.

    With `skip`, a warning names each that cannot be read. Without it, or if `need_one` and none can be read,
    an error at the end names them.
    """
    failures, any_read = [], False
    for index, result in enumerate(progress(_decode_all(paths, size), "reading photos", len(paths))):
        if isinstance(result, str):
            failures.append(result)
        else:
            any_read = True
            yield index, result
    if failures and not (skip and (any_read or not need_one)):
        more = [f"and {len(failures) - _MOST_NAMED} more"] * (len(failures) > _MOST_NAMED)
        raise ZooError("; ".join(failures[:_MOST_NAMED] + more))
    for failure in failures:
        warn_skipped(failure)


def warn_skipped(failure: object) -> None:
    warnings.warn(f"{failure}; going on without it", SkippedPhoto, stacklevel=2)


def readable(paths: Sequence[Path]) -> np.ndarray:
    """The numbers of the photos that can be read."""
    return np.array([index for index, _ in read_each(paths, 1, skip=True)], int)


def _decode_all(paths: Sequence[Path], size: Size) -> Iterator[np.ndarray | str]:
    def decode(path: Path) -> np.ndarray | str:
        try:
            return read_image(path, size)
        except ZooError as error:
            return str(error)

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        for start in range(0, len(paths), _DECODED_AHEAD):
            yield from pool.map(decode, paths[start : start + _DECODED_AHEAD])
