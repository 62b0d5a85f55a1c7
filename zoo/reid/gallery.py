"""Building a gallery of known people, and searching it."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo.errors import ZooError
from zoo.files import PathLike, check_writable
from zoo.progress import progress
from zoo.runtime import Runner, open_runner

from . import gallery_file
from .gallery_file import Entry
from .metrics import score_rows, stranger_threshold
from .people import NOBODY, find_people
from .vectors import embed, fingerprint

# Runtimes round differently, by about a hundredth of this.
_SAME_MODEL_DISTANCE = 1e-3
_BLOCK = 1024


@dataclass(frozen=True)
class Match:
    path: str
    identity: str | None
    score: float


@dataclass(frozen=True)
class Answer:
    known: bool | None
    """Whether the best match passes the threshold; `None` if there is no threshold."""
    identity: str | None
    """The best match's, if it passes."""
    matches: list[Match]

    @property
    def verdict(self) -> str:
        return "not judged" if self.known is None else (self.identity or "in the gallery") if self.known else "unknown"


@dataclass(frozen=True)
class Indexed:
    photos: int
    people: int
    embedded: int
    threshold: float | None


class Gallery:
    """A gallery file, opened with the `model` that made it: a zoo name, or a .keras, .tflite or .onnx file."""

    def __init__(self, model: PathLike, path: PathLike) -> None:
        self.path, self.stored = Path(path), gallery_file.read(Path(path))
        self.runner = open_runner(model)
        ours, theirs = fingerprint(self.runner), self.stored.fingerprint
        if ours.shape != theirs.shape or not np.linalg.norm(ours - theirs, axis=1).max() < _SAME_MODEL_DISTANCE:
            raise ZooError(
                f"{path} was made by another model, then named {self.stored.model}: use that, or index into a new file"
            )

    def search(self, photos: Sequence[PathLike], top: int = 5, threshold: float | None = None) -> list[Answer]:
        """The `top` matches for each photo. `threshold` replaces the gallery's own."""
        return self.search_vectors(embed(self.runner, [Path(photo) for photo in photos]), top, threshold)

    def search_vectors(self, vectors: np.ndarray, top: int = 5, threshold: float | None = None) -> list[Answer]:
        """As `search`, for the unit vectors that the model returns."""
        threshold = self.stored.threshold if threshold is None else threshold
        if top < 1 or not -1 <= (threshold or 0) <= 1:
            raise ZooError(f"expected top of at least 1 and a threshold from -1 to 1, received {top} and {threshold}")
        answers = []
        for scores in score_rows(np.asarray(vectors, "float32"), self.stored.vectors):
            matches = [self._match(row, float(scores[row])) for row in _highest(scores, top)]
            known = None if threshold is None else matches[0].score > threshold
            answers.append(Answer(known, matches[0].identity if known else None, matches))
        return answers

    def _match(self, row: int, score: float) -> Match:
        entry = self.stored.entry(row)
        return Match(os.path.normpath(self.path.parent.resolve() / entry.path), entry.identity or None, score)


def index(model: PathLike, photos: PathLike, path: PathLike, *, drop_missing: bool = False) -> Indexed:
    """Add the folder `photos` to the gallery file at `path`, or start one. Only new pictures are embedded.

    A picture that has moved takes its new path and identity. `drop_missing` forgets those whose files are gone.
    """
    path, people = Path(path), find_people(photos)
    check_writable(path)
    home, gallery = path.parent.resolve(), Gallery(model, path) if path.exists() else None
    runner: Runner = gallery.runner if gallery else open_runner(model)
    mark = gallery.stored.fingerprint if gallery else fingerprint(runner)
    old = [gallery.stored.entry(row) for row in range(len(gallery.stored.vectors))] if gallery else []
    vectors = dict(zip((entry.sha256 for entry in old), gallery.stored.vectors, strict=True)) if gallery else {}

    found: dict[str, Entry] = {}
    for photo, identity in zip(progress(people.paths, "looking for new photos"), people.identities, strict=True):
        place = os.path.relpath(photo.parent.resolve() / photo.name, home)
        entry = Entry(place, str(identity), hashlib.sha256(photo.read_bytes()).hexdigest())
        twin = found.setdefault(entry.sha256, entry)
        if twin.identity == NOBODY:
            found[entry.sha256] = entry
        elif entry.identity not in (twin.identity, NOBODY):
            raise ZooError(f"{photo} is also in the folder of {twin.identity}: a photo can be of one person only")
    if new := [entry for entry in found.values() if entry.sha256 not in vectors]:
        embedded = embed(runner, [Path(os.path.normpath(home / entry.path)) for entry in new])
        vectors.update(zip((entry.sha256 for entry in new), embedded, strict=True))

    places = {entry.path for entry in found.values()}
    kept = [entry for entry in old if entry.sha256 not in found and entry.path not in places]
    entries = [entry for entry in kept if not drop_missing or (home / entry.path).exists()] + list(found.values())
    rows, identities = np.array([vectors[e.sha256] for e in entries]), np.array([e.identity for e in entries])
    threshold = stranger_threshold(rows, identities)
    gallery_file.write(path, Path(model).name, threshold, mark, rows, entries)
    return Indexed(len(entries), len(set(identities) - {NOBODY}), len(new), threshold)


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    """The indices of the highest scores, in order. The maxima of blocks rule out most, faster than a partition."""
    maxima = np.maximum.reduceat(scores, range(0, len(scores), _BLOCK))
    rows = np.flatnonzero(scores >= (np.sort(maxima)[-count] if count <= len(maxima) else -np.inf))
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]
