"""The forms in which callers hand over photos for calibration or distillation."""

import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.errors import ZooError

from .folders import find_photos, find_split
from .images import resize
from .photos import Photos


@dataclass(frozen=True)
class Images:
    """Images of one size, and the name or number of each one's class where that is known."""

    source: Photos | np.ndarray
    classes: np.ndarray | None = None
    size: tuple[int, int] | None = None

    def __len__(self) -> int:
        return len(self.source)

    def sample(self, count: int) -> "Images":
        """Up to `count` of the images, in a fixed shuffled order."""
        chosen = np.random.default_rng(0).permutation(len(self))[:count]
        source = self.source[chosen] if isinstance(self.source, np.ndarray) else self.source.subset(chosen)
        return Images(source, None if self.classes is None else self.classes[chosen], self.size)

    def pixels(self, chosen: np.ndarray) -> np.ndarray:
        if isinstance(self.source, np.ndarray):
            return self.source[chosen].astype("float32")
        photos = self.source.pixels(chosen)
        if self.size and self.source.size != self.size:
            photos = np.stack([resize(photo, self.size) for photo in photos])
        return photos.astype("float32")


def as_images(data: Any, shape: tuple[int, ...], most: int | None = None) -> Images:
    """Take a folder, a set from `from_folder`, an array, or batches that may come with labels.

    Of a folder that is already split, only the training part is read. `shape` is one image's.
    """
    if len(shape) != 3 or None in shape:
        raise ZooError(f"expected a model that takes images of a fixed size, but its input is {shape}")
    size = (shape[0], shape[1])
    data = getattr(data, "photos", data)
    if isinstance(data, str | os.PathLike):
        folder = find_split(data)[0]
        paths = find_photos(folder)
        if not paths:
            raise ZooError(f"{data} has no photos")
        paths = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))[:most]]
        names, labels = np.unique([path.relative_to(folder).parts[0] for path in paths], return_inverse=True)
        data = Photos.read(paths, list(labels), [unicodedata.normalize("NFC", name) for name in names], size, skip=True)
    if isinstance(data, Photos):
        if shape[2:] != (3,):
            raise ZooError(f"photos are RGB, but the model takes {shape}: pass an array of its inputs instead")
        return Images(data, np.array(data.class_names)[data.labels], size)
    images, classes = (data, None) if isinstance(data, np.ndarray) else _collect(data, most)
    if not len(images) or images.shape[1:] != shape:
        raise ZooError(f"expected at least one image of shape {shape}, received an array of shape {images.shape}")
    return Images(images, classes)


def _collect(batches: Iterable[Any], most: int | None) -> tuple[np.ndarray, np.ndarray | None]:
    images, labels = [], []
    for batch in batches:
        x, y = batch[:2] if isinstance(batch, tuple) else (batch, None)
        images += [np.asarray(x)] if np.ndim(x) == 3 else list(np.asarray(x))
        labels += list(np.asarray(y)) if np.ndim(y) == 1 and np.ndim(x) == 4 else []
        if most and len(images) >= most:
            break
    return np.array(images), np.array(labels) if images and len(labels) == len(images) else None
