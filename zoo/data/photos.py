"""A set of labelled photos, decoded once at one size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from zoo.progress import progress

from .images import Size, height_and_width
from .reading import read_each
from .store import RowStore

_SKETCH_SIDE = 16


@dataclass(frozen=True)
class Photos:
    class_names: list[str]
    paths: np.ndarray
    labels: np.ndarray
    sketches: np.ndarray
    """Each photo at 16 px, for finding copies."""
    _rows: np.ndarray
    _store: RowStore

    @classmethod
    def read(
        cls, paths: Sequence[Path], labels: Sequence[int], class_names: list[str], size: Size, skip: bool = False
    ) -> "Photos":
        """Decode every photo. One that cannot be read is an error, or with `skip` a warning."""
        store = RowStore((*height_and_width(size), 3), "uint8")
        sketches, kept = [], []
        for index, pixels in read_each(paths, size, skip):
            kept.append(index)
            store.append(pixels[None])
            sketches.append(np.asarray(Image.fromarray(pixels).resize((_SKETCH_SIDE,) * 2, Image.Resampling.BOX)))
        rows = np.arange(len(kept))
        return cls(class_names, np.array(paths)[kept], np.array(labels)[kept], np.array(sketches), rows, store)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def size(self) -> tuple[int, int]:
        return self._store.shape[0], self._store.shape[1]

    def subset(self, chosen: np.ndarray | slice) -> "Photos":
        fields = ("paths", "labels", "sketches", "_rows")
        return replace(self, **{name: getattr(self, name)[chosen] for name in fields})

    def sample(self, count: int) -> "Photos":
        """Up to `count` photos in a fixed shuffled order."""
        return self.subset(np.random.default_rng(0).permutation(len(self))[:count])

    def relabelled(self, class_names: list[str]) -> "Photos":
        """The same photos, with their classes numbered as in `class_names`."""
        numbers = np.array([class_names.index(name) for name in self.class_names])
        return replace(self, class_names=class_names, labels=numbers[self.labels])

    def at_size(self, size: tuple[int, int]) -> "Photos":
        """The same photos as a model of another input size sees them."""
        return self if size == self.size else self.read(list(self.paths), list(self.labels), self.class_names, size)

    def pixels(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self._store.read(self._rows[chosen])

    def batches(self, size: int, what: str) -> Iterator[np.ndarray]:
        """The pixels in order, under a progress bar that says `what`."""
        for start in progress(range(0, len(self), size), what):
            yield self.pixels(slice(start, start + size))
