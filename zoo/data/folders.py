"""Finding the photos and the classes in a folder."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from zoo.errors import ZooError
from zoo.files import PathLike

from .images import SUFFIXES

_LITTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
_TRAINING_NAMES = ("train", "training")
_VALIDATION_NAMES = ("val", "valid", "validation", "test", "testing")


def natural_order(name: str) -> tuple[list[int | str], str]:
    """A sort key that puts 2 before 10."""
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(re.split(r"(\d+)", name))], name


def find_photos(folder: PathLike) -> list[Path]:
    """Every photo in and below a folder, in a fixed order."""
    photos: list[Path] = []
    visited: set[Path] = set()

    def walk(place: Path) -> None:
        if place.resolve() not in visited:
            visited.add(place.resolve())
            for entry in _entries(place):
                if entry.is_dir():
                    walk(entry)
                elif SUFFIXES.fullmatch(entry.suffix):
                    photos.append(entry)

    walk(Path(folder))
    return photos


def expand_folders(paths: Sequence[Path]) -> list[Path]:
    """The files among `paths`, and the photos of the folders. There is at least one."""
    photos = [photo for path in paths for photo in (find_photos(path) if path.is_dir() else [path])]
    if not photos:
        raise ZooError(f"{paths[0]} has no photos")
    return photos


def find_classes(folder: PathLike) -> dict[str, list[Path]]:
    """The photos of each subfolder that has any, by label, in natural order."""
    classes: dict[str, list[Path]] = {}
    for entry in _entries(Path(folder)):
        if entry.is_dir() and (photos := find_photos(entry)):
            if re.search("[\n\r\ud800-\udfff]", entry.name):
                raise ZooError(f"rename the folder {str(entry)!r}: a label must be one line of UTF-8")
            # macOS stores accents apart from their letters.
            classes.setdefault(unicodedata.normalize("NFC", entry.name), []).extend(photos)
    if not classes:
        found = "has photos but no class folders" if find_photos(folder) else "has no photos"
        raise ZooError(f"{folder} {found}: expected one subfolder of photos for each class")
    return {label: classes[label] for label in sorted(classes, key=natural_order)}


def find_split(folder: PathLike) -> tuple[Path, Path | None]:
    """The folder's own training and validation parts, or (the folder, `None`) if it is not split."""
    parts = {entry.name.lower(): entry for entry in _entries(Path(folder)) if entry.is_dir()}
    train = next((parts[name] for name in _TRAINING_NAMES if name in parts), None)
    # Beside "car" and "bus", a folder "train" full of photos is a class.
    if train is None or not _holds_classes(train):
        return Path(folder), None
    held_out = [parts[name] for name in _VALIDATION_NAMES if name in parts]
    others = [part for part in parts.values() if part != train and part not in held_out and find_photos(part)]
    if others and not held_out:
        return Path(folder), None
    return train, next(filter(_holds_classes, held_out), None)


def _holds_classes(folder: Path) -> bool:
    return any(entry.is_dir() and find_photos(entry) for entry in _entries(folder))


def _entries(folder: Path) -> list[Path]:
    try:
        names = os.listdir(folder)
    except OSError as error:
        raise ZooError(f"cannot open the folder {folder}: {error.strerror}") from error
    return [folder / name for name in sorted(names) if not name.startswith(".") and name not in _LITTER]
