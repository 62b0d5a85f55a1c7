"""Building a gallery of known people, and searching it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo.errors import ZooError
from zoo.files import PathLike
from zoo.runtime import open_runner

from . import gallery_file
from .metrics import score_rows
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


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    """The indices of the highest scores, in order. The maxima of blocks rule out most, faster than a partition."""
    maxima = np.maximum.reduceat(scores, range(0, len(scores), _BLOCK))
    rows = np.flatnonzero(scores >= (np.sort(maxima)[-count] if count <= len(maxima) else -np.inf))
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]
