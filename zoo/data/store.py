"""Rows of one shape on disk, so that memory does not grow with the number of photos."""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator

import numpy as np

_BLOCK = 512


class RowStore:
    """An array that grows by `append`. Its file has no name, so no other run sees it and no kill leaves it behind."""

    def __init__(self, shape: tuple[int, ...], dtype: str) -> None:
        self.shape, self.dtype, self._count = shape, dtype, 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.raw.close)

    def __len__(self) -> int:
        return self._count

    def append(self, rows: np.ndarray) -> None:
        with self._lock:
            try:
                self._file.seek(0, 2)
                self._file.write(rows.astype(self.dtype).tobytes())
                self._file.flush()
            except OSError as error:
                place = f"cannot write to {tempfile.gettempdir()}, which TMPDIR can move"
                raise OSError(f"{place}: {error.strerror}") from error
            self._count += len(rows)

    def read(self, indices: Iterable[int]) -> np.ndarray:
        indices = list(indices)
        rows = np.empty((len(indices), *self.shape), self.dtype)
        for row, index in zip(rows, indices, strict=True):
            self._fill(row, int(index) * row.nbytes)
        return rows

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """All the rows in order, a few hundred at a time, each block with its place."""
        for start in range(0, len(self), _BLOCK):
            rows = np.empty((min(_BLOCK, len(self) - start), *self.shape), self.dtype)
            self._fill(rows, start * rows[0].nbytes)
            yield slice(start, start + len(rows)), rows

    def _fill(self, array: np.ndarray, offset: int) -> None:
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(array.data)
