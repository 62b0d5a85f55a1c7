"""Who is in each photo of a folder, and which camera took it."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo.data.folders import find_photos, find_split
from zoo.data.reading import readable
from zoo.errors import ZooError
from zoo.files import PathLike

NOBODY, NO_CAMERA = "", -1
SIZE = (256, 128)
"""The usual height and width of a person's photo."""
_MARKET_NAME = re.compile(r"(-1|\d+)_c(\d{1,4})(?!\d)(s\d+_\d{6})?", re.IGNORECASE)
_MARKET_JUNK, _MARKET_DISTRACTOR = "-1", "0000"
_TRAIN, _QUERY, _GALLERY = "bounding_box_train", "query", "bounding_box_test"
_HELD_OUT_SHARE, _FEWEST_PEOPLE = 0.2, 4


@dataclass(frozen=True)
class People:
    paths: np.ndarray
    identities: np.ndarray
    """A name for each photo, or `NOBODY`."""
    cameras: np.ndarray

    def __len__(self) -> int:
        return len(self.paths)

    def subset(self, chosen: np.ndarray) -> "People":
        return People(self.paths[chosen], self.identities[chosen], self.cameras[chosen])

    def readable(self) -> "People":
        return self.subset(readable(list(self.paths)))

    def named(self) -> "People":
        return self.subset(self.identities != NOBODY)


def find_people(folder: PathLike) -> People:
    """The identity is the name of a photo's subfolder, or the number in a name of the form `0002_c1...`."""
    rows = []
    for path in find_photos(folder):
        parts, market = path.relative_to(folder).parts, _MARKET_NAME.match(path.name)
        if market and market[1] == _MARKET_JUNK:
            continue
        # In `alice/0002_c1.jpg` the number counts photos, so only a whole Market-1501 name outranks the folder.
        own_folder = len(parts) > 1 and parts[0] not in (_TRAIN, _QUERY, _GALLERY) and not (market and market[3])
        numbered = market[1] if market and market[1] != _MARKET_DISTRACTOR else NOBODY
        identity = unicodedata.normalize("NFC", parts[0]) if own_folder else numbered
        rows.append((path, identity, int(market[2]) if market else NO_CAMERA))
    if not rows:
        raise ZooError(f"{folder} has no photos")
    return People(*map(np.array, zip(*rows, strict=True)))


def find_test(folder: PathLike) -> tuple[People, People | None]:
    """The queries and the gallery. Outside the Market-1501 layout there is none: the queries search each other."""
    if Path(folder, _QUERY).is_dir() and Path(folder, _GALLERY).is_dir():
        return _find_named(Path(folder, _QUERY)), find_people(Path(folder, _GALLERY)).readable()
    train, val = find_split(folder)
    return _find_named(val or train), None


def split_people(folder: PathLike, seed: int) -> tuple[People, People, People | None]:
    """The photos to train on, the queries and the gallery. A folder with no test part gives a fifth of its people."""
    train, val = find_split(folder)
    if Path(folder, _TRAIN).is_dir():
        train, val = Path(folder, _TRAIN), Path(folder) if Path(folder, _QUERY).is_dir() else None
    people = _find_named(train)
    if val:
        return people, *find_test(folder)
    names, counts = np.unique(people.identities, return_counts=True)
    names = np.random.default_rng(seed).permutation(names[counts > 1])
    if len(names) < _FEWEST_PEOPLE:
        raise ZooError(f"{train} has {len(names)} people with two photos or more: expected at least {_FEWEST_PEOPLE}")
    held = np.isin(people.identities, names[: max(2, round(_HELD_OUT_SHARE * len(names)))])
    return people.subset(~held), people.subset(held), None


def _find_named(folder: Path) -> People:
    people = find_people(folder).named()
    if not len(people):
        raise ZooError(
            f"{folder} names nobody: expected one subfolder for each person, or file names like 0002_c1s1_000451_03.jpg"
        )
    return people.readable()
