"""CIFAR in class folders under `train/` and `test/`, and its usual augmentation."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import zoo_weights
from zoo.data.folders import find_classes
from zoo.data.photos import Photos
from zoo.data.splitting import read_classes

BATCH, SET_ASIDE = 64, 1000
LICENCE = "Trained from random weights. CIFAR-10 states no licence, and its author asks to be cited."


def read_part(folder: Path, labels: list[str], size: int) -> Photos:
    return read_classes([find_classes(folder)], labels, size)


def read_training(cifar: Path, size: int, labels: list[str] | None = None) -> tuple[Photos, Photos]:
    """The images to train on, and the training images that are set aside to draw the curve."""
    photos = read_part(cifar / "train", labels or zoo_weights.labels("cifar10"), size)
    photos = photos.sample(len(photos))
    return photos.subset(slice(SET_ASIDE, None)), photos.subset(slice(SET_ASIDE))


def augmented(photos: Photos, rng: np.random.Generator, margin: int) -> tuple[np.ndarray, np.ndarray]:
    """One epoch of images and labels: shuffled, mirrored, and moved by up to `margin` pixels."""
    order, side = rng.permutation(len(photos)), photos.size[0]
    pixels = photos.pixels(order)
    for image, (y, x) in zip(pixels, rng.integers(2 * margin + 1, size=(len(order), 2)), strict=True):
        padded = np.pad(image, [(margin, margin), (margin, margin), (0, 0)], "reflect")
        image[:] = padded[y : y + side, x : x + side][:, :: 1 - 2 * rng.integers(2)]
    return pixels, photos.labels[order]


def labelled_batches(
    photos: Photos, margin: int, smoothing: float, start: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Augmented images and their target probabilities, for each step from `start` on."""
    count, classes = len(photos) // BATCH, len(photos.class_names)
    targets = (np.eye(classes) * (1 - smoothing) + smoothing / classes).astype("float32")
    for epoch in itertools.count(start // count):
        images, labels = augmented(photos, np.random.default_rng(epoch), margin)
        for index in range(max(0, start - epoch * count), count):
            rows = slice(index * BATCH, (index + 1) * BATCH)
            yield images[rows], targets[labels[rows]]
