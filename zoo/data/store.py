"""Rows of one shape on disk, so that memory does not grow with the number of photos."""

import tempfile
import threading
import weakref
from collections.abc import Iterable

import numpy as np


class RowStore:
    """An array that grows by `append` and lives in a temporary file."""

    def __init__(self, shape: tuple[int, ...], dtype: str) -> None:
        self.shape, self.dtype = shape, dtype
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(self, rows: np.ndarray) -> None:
        with self._lock:
            self._file.seek(0, 2)
            self._file.write(rows.astype(self.dtype).tobytes())

    def read(self, indices: Iterable[int]) -> np.ndarray:
        indices = list(indices)
        rows = np.empty((len(indices), *self.shape), self.dtype)
        with self._lock:
            for row, index in zip(rows, indices, strict=True):
                self._file.seek(int(index) * row.nbytes)
                self._file.readinto(row)
        return rows
