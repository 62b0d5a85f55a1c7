"""Dividing photos into training and validation sets, with no photo on both sides."""

import hashlib
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from zoo.errors import ZooError
from zoo.files import PathLike

from .folders import find_classes, find_split
from .images import Size
from .photos import Photos

# Saving a photo again, smaller or in another format, moves its sketch less than this: in the
# brightness of any one pixel, and in colour on average.
_BRIGHTNESS_TOLERANCE, _COLOUR_TOLERANCE = 12, 6
# More look-alikes than this are no copies but a series from a fixed camera.
_MOST_COPIES = 8
TUNING_SHARE, _MOST_TUNING_PHOTOS = 0.1, 500


def read_classes(folders: list[dict[str, list[Path]]], class_names: list[str], size: Size) -> Photos:
    pairs = [(path, class_names.index(name)) for found in folders for name, paths in found.items() for path in paths]
    photos = Photos.read([path for path, _ in pairs], [label for _, label in pairs], class_names, size, skip=True)
    if lost := [name for name in folders[0] if class_names.index(name) not in photos.labels]:
        raise ZooError(f"no photo of {', '.join(lost)} can be read")
    return photos


def split_folder(folder: PathLike, size: Size, validation: float = 0.2, seed: int = 0) -> tuple[Photos, Photos]:
    """The folder's own split if it has one, or else a stratified one."""
    if not 0 < validation < 1:
        raise ZooError(f"expected a validation share between 0 and 1, received {validation}")
    train_folder, val_folder = find_split(folder)
    classes = find_classes(train_folder)
    names = list(classes)
    if len(names) < 2:
        raise ZooError(f"{train_folder} has only one class, {names[0]!r}: a classifier needs at least two subfolders")
    if val_folder is None:
        photos = read_classes([classes], names, size)
        held = hold_out(photos, validation, seed)
        if not held.any():
            raise ZooError(f"{train_folder} has too few photos: some class needs at least two different ones")
        return photos.subset(~held), photos.subset(held)

    val_classes = find_classes(val_folder)
    if unknown := [name for name in val_classes if name not in classes]:
        raise ZooError(f"{val_folder} has classes that {train_folder} lacks: {', '.join(unknown)}")
    photos = read_classes([classes, val_classes], names, size)
    held = np.array([path.is_relative_to(val_folder) for path in photos.paths])
    if not held.any():
        raise ZooError(f"no photo of {val_folder} can be read")
    originals = find_copies(photos)
    train = photos.subset(~np.isin(originals, originals[held]))
    if emptied := [name for label, name in enumerate(names) if label not in train.labels]:
        raise ZooError(f"every training photo of {', '.join(emptied)} is unreadable or also in {val_folder}")
    return train, photos.subset(held)


def hold_out(photos: Photos, share: float, seed: int) -> np.ndarray:
    """A mask of about `share` of each class. Copies stay together, and every class keeps a training photo.

    The choice follows a hash of the pictures, so most stay on their side when others are added.
    """
    originals = find_copies(photos)
    keys = [hashlib.sha256(f"{seed} ".encode() + sketch.tobytes()).digest() for sketch in photos.sketches]
    totals = np.bincount(photos.labels)
    wanted, taken = np.maximum(1, np.round(totals * share)), np.zeros_like(totals)
    families: dict[int, list[int]] = {}
    for index in sorted(range(len(photos)), key=keys.__getitem__):
        families.setdefault(originals[index], []).append(index)
    held = np.zeros(len(photos), bool)
    for members in families.values():
        labels, counts = np.unique(photos.labels[members], return_counts=True)
        if (taken[labels] < wanted[labels]).all() and (taken[labels] + counts < totals[labels]).all():
            taken[labels] += counts
            held[members] = True
    return held


def find_copies(photos: Photos) -> np.ndarray:
    """A number for each photo, which it shares with its copies."""
    sketches, inverse = np.unique(photos.sketches.reshape(len(photos), -1), axis=0, return_inverse=True)
    count, side = len(sketches), photos.sketches.shape[1] // 2
    quarters = sketches.reshape(count, 2, side, 2, side, 3).mean(axis=(2, 4)).reshape(count, -1)
    _, near = KDTree(quarters).query(quarters, _MOST_COPIES + 1, p=np.inf, distance_upper_bound=_COLOUR_TOLERANCE)
    first, second = np.nonzero(near < count)[0], near[near < count]
    same = [_look_alike(sketches[a], sketches[b]) for a, b in zip(first, second, strict=True)]
    links = coo_array((np.ones(sum(same)), (first[same], second[same])), shape=(count, count))
    families = connected_components(links, directed=False)[1]
    return np.where(np.bincount(families)[families] > _MOST_COPIES, count + np.arange(count), families)[inverse]


def _look_alike(sketch: np.ndarray, other: np.ndarray) -> bool:
    difference = (sketch.astype(int) - other).reshape(-1, 3)
    brightness = difference @ [0.299, 0.587, 0.114]
    return np.abs(brightness).max() <= _BRIGHTNESS_TOLERANCE and np.abs(difference).mean() <= _COLOUR_TOLERANCE


def hold_out_tuning(train: Photos, seed: int) -> np.ndarray:
    """Which training photos a run makes its choices on. One seed gives the same ones in training and compression."""
    return hold_out(train, min(TUNING_SHARE, _MOST_TUNING_PHOTOS / len(train)), seed + 1)
