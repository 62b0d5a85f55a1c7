"""CIFAR in class folders under `train/` and `test/`, and its usual augmentation."""

from pathlib import Path

import numpy as np

import zoo_weights
from zoo.data.folders import find_classes
from zoo.data.photos import Photos
from zoo.data.splitting import read_classes

SET_ASIDE = 1000
LICENCE = "Trained from random weights. CIFAR-10 states no licence, and its author asks to be cited."


def read_part(folder: Path, labels: list[str], size: int) -> Photos:
    return read_classes([find_classes(folder)], labels, size)


def read_training(cifar10: Path, size: int) -> tuple[Photos, Photos]:
    """The images to train on, and the training images that are set aside to draw the curve."""
    photos = read_part(cifar10 / "train", zoo_weights.labels("cifar10"), size)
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
