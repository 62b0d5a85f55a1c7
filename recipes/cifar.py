"""CIFAR in class folders under `train/` and `test/`, and its usual augmentation."""

from pathlib import Path

import numpy as np

from zoo.data.folders import find_classes
from zoo.data.photos import Photos
from zoo.data.splitting import read_classes


def read_part(folder: Path, labels: list[str], size: int) -> Photos:
    return read_classes([find_classes(folder)], labels, size)


def augmented(photos: Photos, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One epoch of images and labels: shuffled, mirrored, and moved by up to an eighth of the side."""
    order, side = rng.permutation(len(photos)), photos.size[0]
    pixels, margin = photos.pixels(order), side // 8
    for image, (y, x) in zip(pixels, rng.integers(2 * margin + 1, size=(len(order), 2)), strict=True):
        padded = np.pad(image, [(margin, margin), (margin, margin), (0, 0)], "reflect")
        image[:] = padded[y : y + side, x : x + side][:, :: 1 - 2 * rng.integers(2)]
    return pixels, photos.labels[order]
